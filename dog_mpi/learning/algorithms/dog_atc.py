from dog_mpi.arrays import Array
from dog_mpi.learning.algorithms.base import Algorithm


class DogAtc(Algorithm):
    """Step, then mix ("adapt then combine"). On the complete graph it is `cog`. Its exchange overlaps nothing.

        x[i] <- sum_j W[i,j] (x[j] - eta grad f[j](x[j]))

    Try: python -m dog_mpi nodes=64 algorithm.name=dog-atc
    """

    def learn(self, gradient: Array, step: float) -> None:
        self.models -= step * gradient
        self.gossip.send(self.models)
        self.gossip.mix(self.models)
