from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.kernels import reweight
from dog_mpi.learning.algorithms.base import Algorithm


class MirrorDescent(Algorithm):
    """Decentralized mirror descent, after Shahrampour and Jadbabaie. Anywhere but on the simplex it is `dog`.

        x <- (W x) exp(-eta g), rescaled to sum 1

    Try: python -m dog_mpi nodes=64 algorithm.name=mirror-descent domain.name=simplex
    """

    sound_with = frozenset(
        {
            "changing graph",
            "skipped rounds",
            "repeated gossip",
            "delay",
            "link failure",
            "one-way loss",
            "domain",
            "privacy",
            "mixing rule",
        }
    )

    def __init__(self, models: Array, gossip: Gossip) -> None:
        super().__init__(models, gossip)
        self.is_on_simplex = self.context.domain == "simplex"

    def share(self) -> None:
        self.gossip.send(self.models)

    def learn(self, gradient: Array, step: float) -> None:
        if self.is_on_simplex:
            self.gossip.mix(self.models)
            reweight(self.models, gradient, step)
        else:
            self.gossip.mix(self.models, gradient, step)
