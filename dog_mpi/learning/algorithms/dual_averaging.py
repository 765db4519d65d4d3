import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.kernels import combine
from dog_mpi.learning.algorithms.base import Algorithm
from dog_mpi.learning.soundness import IRREGULAR_GOSSIP


class DualAveraging(Algorithm):
    """Dual averaging, after Duchi, Agarwal and Wainwright. With no domain and a constant step it is `dog`.

        z <- W z + g
        x <- P(x_1 - eta z)

    Try: python -m dog_mpi nodes=64 algorithm.name=dual-averaging domain.name=ball domain.radius=3
    """

    state = ("models", "sums", "first_models")
    step_scales_sum = True
    state_assumes = ("step", "domain.name", "domain.radius", "domain.options")
    model_copies = 2
    sends = "gradient sums"
    sound_with = IRREGULAR_GOSSIP | {"domain", "privacy", "mixing rule"}

    def __init__(self, models: Array, gossip: Gossip) -> None:
        super().__init__(models, gossip)
        self.sums, self.first_models = np.zeros_like(models), models.copy()

    def share(self) -> None:
        self.gossip.send(self.sums)

    def learn(self, gradient: Array, step: float) -> None:
        self.gossip.mix(self.sums, gradient, -1.0)
        combine(self.models, 1, self.first_models, -step, self.sums)
