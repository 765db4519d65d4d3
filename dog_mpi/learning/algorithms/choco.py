from typing import TYPE_CHECKING

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.learning.algorithms.base import Algorithm

if TYPE_CHECKING:
    from dog_mpi.comm.gossip import Gossip


class Choco(Algorithm):
    """CHOCO-SGD (Koloskova, Stich and Jaggi, 2019): send the compressed change from a public copy p of the model.

        x[i] <- x[i] - eta grad f[i](x[i])
        p[i] <- p[i] + Q(x[i] - p[i])
        x[i] <- x[i] + consensus sum_j W[i,j] (p[j] - p[i])

    Try: python -m dog_mpi nodes=64 algorithm.name=choco gossip.codec=top-k
    """

    state = ("models", "public", "pull")

    def __init__(self, models: Array, gossip: "Gossip", consensus: float) -> None:
        super().__init__(models, gossip)
        self.consensus = consensus
        self.public = np.zeros_like(models)
        self.pull = np.zeros_like(models)  # (W - I) p, so that no neighbour's copy need be kept.
        self._mixed = np.empty_like(models)

    def learn(self, gradient: Array, step: float) -> None:
        self.models -= step * gradient
        talks, change = self.gossip.talks, self.models - self.public
        compressed = self.gossip.send(change)
        self.gossip.mix(self._mixed)
        if talks:
            self.public += compressed
            self.pull += self._mixed - change
            self.models += self.consensus * self.pull
