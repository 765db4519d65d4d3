from dog_mpi.arrays import Array
from dog_mpi.learning.algorithms.base import Algorithm


class Dog(Algorithm):
    """Decentralized online gradient (Zhao et al., arXiv 1901.10593).

        x[i] <- sum_j W[i,j] x[j] - eta grad f[i](x[i])

    Try: python -m dog_mpi nodes=64 algorithm.name=dog
    """

    def share(self) -> None:
        self.gossip.send(self.models)

    def learn(self, gradient: Array, step: float) -> None:
        self.gossip.mix(self.models, gradient, step)
