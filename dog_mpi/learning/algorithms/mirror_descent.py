from dog_mpi.arrays import Array
from dog_mpi.kernels import reweight
from dog_mpi.learning.algorithms.base import Algorithm
from dog_mpi.learning.soundness import IRREGULAR_GOSSIP


class MirrorDescent(Algorithm):
    """Decentralized mirror descent, after Shahrampour and Jadbabaie. Anywhere but on the simplex it is `dog`.

        x <- (W x) exp(-eta g), rescaled to sum 1

    Try: python -m dog_mpi nodes=64 algorithm.name=mirror-descent domain.name=simplex
    """

    sound_with = IRREGULAR_GOSSIP | {"one-way loss", "domain", "privacy", "mixing rule"}

    def share(self) -> None:
        self.gossip.send(self.models)

    def learn(self, gradient: Array, step: float) -> None:
        if self.context.domain == "simplex":
            self.gossip.mix(self.models)
            reweight(self.models, gradient, step)
        else:
            self.gossip.mix(self.models, gradient, step)
