from dog_mpi.arrays import Array
from dog_mpi.learning.algorithms.base import Algorithm


class Cog(Algorithm):
    """Centralized online gradient, the paper's baseline: one shared model.

        x <- x - eta mean_i grad f[i](x)

    Try: python -m dog_mpi nodes=64 algorithm.name=cog
    """

    talks_to = "everyone"
    sends = "gradients"
    sound_with = frozenset({"domain", "privacy"})

    def learn(self, gradient: Array, step: float) -> None:
        self.models -= step * self.gossip.mean(gradient)
