from typing import Annotated

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.config.options import Option
from dog_mpi.kernels import combine
from dog_mpi.learning.algorithms.base import Algorithm

Penalty = Annotated[float, Option("the weight on disagreement with the neighbours", above=0)]


class Admm(Algorithm):
    """Linearised ADMM, after Ling, Shi, Wu and Ribeiro, with I - W as the Laplacian and y as the multipliers.

        r = penalty (I - W) x
        y <- y + r
        x <- x - eta (g + r + y)

    It is stable while eta times the penalty is below 2/3, on any graph.

    Try: python -m dog_mpi nodes=64 algorithm.name=admm step.size=0.1
    """

    state = ("models", "multipliers")
    sound_with = frozenset({"skipped rounds", "repeated gossip", "link failure", "domain", "privacy"})
    model_copies = 2

    def __init__(self, models: Array, gossip: Gossip, penalty: Penalty = 1.0) -> None:
        super().__init__(models, gossip)
        self.penalty = penalty
        # The residual is always float64: y would add up the rounding of W x, which is large beside (I - W) x.
        self.multipliers, self.residual = np.zeros_like(models), np.zeros(models.shape)

    def share(self) -> None:
        self.gossip.send(self.models)

    def learn(self, gradient: Array, step: float) -> None:
        x, y, r = self.models, self.multipliers, self.residual
        self.gossip.mix(r)
        combine(r, self.penalty, x, -self.penalty, r)
        combine(y, 1, y, 1, r)
        combine(x, 1, x, -step, gradient, -step, r, -step, y)
