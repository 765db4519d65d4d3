import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.kernels import combine, descend
from dog_mpi.learning.algorithms.base import Algorithm, Consensus, Gradient, takes_factored_gradient


class Choco(Algorithm):
    """CHOCO-SGD (Koloskova, Stich and Jaggi, 2019): send the compressed change from a public copy p of the model.

        x[i] <- x[i] - eta grad f[i](x[i])
        p[i] <- p[i] + Q(x[i] - p[i])
        x[i] <- x[i] + consensus sum_j W[i,j] (p[j] - p[i])

    Try: python -m dog_mpi nodes=64 algorithm.name=choco gossip.codec=top-k
    """

    state = ("models", "public", "pull")
    sound_with = frozenset({"harsh codec", "skipped rounds", "delay", "domain", "privacy"})
    model_copies = 4

    def __init__(self, models: Array, gossip: Gossip, consensus: Consensus) -> None:
        super().__init__(models, gossip)
        self.consensus = consensus
        # `pull` is (W - I) p, so that no neighbour's copy need be kept.
        self.public, self.pull, self.change, self.mixed = np.zeros((4, *models.shape), models.dtype)
        self.public += self.context.start

    @takes_factored_gradient
    def learn(self, gradient: Gradient, step: float) -> None:
        x, change, gossip = self.models, self.change, self.gossip
        descend(x, gradient, step)
        if gossip.talks:
            combine(change, 1, x, -1, self.public)
            combine(self.public, 1, self.public, 1, gossip.send(change))
            gossip.mix(self.mixed)
            combine(self.pull, 1, self.mixed, -1, change, 1, self.pull)
            combine(x, 1, x, self.consensus, self.pull)
