from dog_mpi.kernels import descend
from dog_mpi.learning.algorithms.base import Algorithm, Gradient, takes_factored_gradient
from dog_mpi.learning.soundness import IRREGULAR_GOSSIP


class Local(Algorithm):
    """Online gradient descent with no talking.

        x[i] <- x[i] - eta grad f[i](x[i])

    Try: python -m dog_mpi nodes=64 algorithm.name=local
    """

    talks_to = "nobody"
    sound_with = IRREGULAR_GOSSIP | {"directed graph", "one-way loss", "domain", "privacy", "mixing rule"}

    @takes_factored_gradient
    def learn(self, gradient: Gradient, step: float) -> None:
        descend(self.models, gradient, step)
