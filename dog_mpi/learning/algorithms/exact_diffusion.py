import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.kernels import combine
from dog_mpi.learning.algorithms.base import Algorithm


class ExactDiffusion(Algorithm):
    """Exact diffusion, after Yuan, Ying, Zhao and Sayed: a correction removes the bias that unlike nodes cause.

        s <- x - eta g
        x <- (I + W) / 2 (s + x - s_old)

    Try: python -m dog_mpi nodes=64 algorithm.name=exact-diffusion step.size=0.1
    """

    state = ("models", "stepped")
    sound_with = frozenset({"repeated gossip", "privacy"})
    model_copies = 2

    def __init__(self, models: Array, gossip: Gossip) -> None:
        super().__init__(models, gossip)
        # These are always float64. The update keeps the mean of x - s, so an error in that would act in every round.
        self.stepped = models.astype(float)
        self.corrected, self.mixed = np.zeros((2, *models.shape))
        self._rounds_models = models.itemsize < self.stepped.itemsize  # Then s is moved by as much as x is.

    def learn(self, gradient: Array, step: float) -> None:
        x = self.models
        combine(self.corrected, 2, x, -step, gradient, -1, self.stepped)
        self.gossip.send(self.corrected)
        combine(self.stepped, 1, x, -step, gradient)
        self.gossip.mix(self.mixed)
        combine(x, 0.5, self.corrected, 0.5, self.mixed)
        if self._rounds_models:
            combine(self.stepped, 1, x, -0.5, self.corrected, -0.5, self.mixed, 1, self.stepped)
