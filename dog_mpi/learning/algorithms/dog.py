from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.learning.algorithms.base import Algorithm, Gradient, takes_factored_gradient
from dog_mpi.learning.soundness import IRREGULAR_GOSSIP


class Dog(Algorithm):
    """Decentralized online gradient (Zhao et al., arXiv 1901.10593).

        x[i] <- sum_j W[i,j] x[j] - eta grad f[i](x[i])

    Try: python -m dog_mpi nodes=64 algorithm.name=dog
    """

    sound_with = IRREGULAR_GOSSIP | {"one-way loss", "domain", "privacy", "mixing rule"}
    has_regret_bound = True

    def __init__(self, models: Array, gossip: Gossip) -> None:
        super().__init__(gossip.adopt(models), gossip)

    def share(self) -> None:
        self.gossip.send(self.models)

    @takes_factored_gradient
    def learn(self, gradient: Gradient, step: float) -> None:
        self.gossip.mix(self.models, gradient, step)
