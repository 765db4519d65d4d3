import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.kernels import descend
from dog_mpi.learning.algorithms.base import Algorithm


class Cog(Algorithm):
    """Centralized online gradient, the paper's baseline: one shared model.

        x <- x - eta mean_i grad f[i](x)

    Try: python -m dog_mpi nodes=64 algorithm.name=cog
    """

    talks_to = "everyone"
    sends = "gradients"
    sound_with = frozenset({"domain", "privacy"})

    def __init__(self, models: Array, gossip: Gossip) -> None:
        super().__init__(models, gossip)
        self._mean = np.zeros(models.shape[1], models.dtype)
        self._mean_for_each = np.broadcast_to(self._mean, models.shape)

    def learn(self, gradient: Array, step: float) -> None:
        self.gossip.mean(gradient, self._mean)
        descend(self.models, self._mean_for_each, step)
