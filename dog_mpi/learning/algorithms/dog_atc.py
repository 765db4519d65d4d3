from dog_mpi.kernels import descend
from dog_mpi.learning.algorithms.base import Algorithm, Gradient, takes_factored_gradient
from dog_mpi.learning.soundness import IRREGULAR_GOSSIP


class DogAtc(Algorithm):
    """Step, then mix ("adapt then combine"). On the complete graph it is `cog`. Its exchange overlaps nothing.

        x[i] <- sum_j W[i,j] (x[j] - eta grad f[j](x[j]))

    Try: python -m dog_mpi nodes=64 algorithm.name=dog-atc
    """

    sound_with = IRREGULAR_GOSSIP | {"one-way loss", "domain", "privacy", "mixing rule"}

    @takes_factored_gradient
    def learn(self, gradient: Gradient, step: float) -> None:
        descend(self.models, gradient, step)
        self.gossip.send(self.models)
        self.gossip.mix(self.models)
