import math
import sys
from typing import Annotated

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.config.options import Option
from dog_mpi.config.schema import AlgorithmKeys
from dog_mpi.errors import InputError
from dog_mpi.kernels import combine
from dog_mpi.learning.algorithms.base import Algorithm

HeldRounds = Annotated[int | None, Option("the rounds for which a model is held; the theory's by default", at_least=1)]


def _theory_block(nodes: int, rho: float) -> int:
    return math.ceil(math.log(14 * nodes) / (2 - math.sqrt(2)) / math.sqrt(1 - (1 + rho) / 2))


def block_doubt(keys: AlgorithmKeys, nodes: int, rounds: int | None, rho: float | None) -> str | None:
    """Why the default block does not fit a run from scratch, if it does not. The models first move after two blocks."""
    has_default = keys.name == "ad-ftgl" and keys.options.get("block") is None
    if not has_default or rounds is None or rho is None or rho >= 1:
        return None
    if rounds > 2 * (block := _theory_block(nodes, rho)):
        return None
    return (
        f"ad-ftgl would play its first model in all {rounds:,} rounds, since it learns only after two blocks "
        f"and its default block on this graph has {block:,} rounds; set a shorter algorithm.options.block"
    )


class AdFtgl(Algorithm):
    """Accelerated decentralized follow-the-generalized-leader, after Wan et al., 2024.

    It holds x for a block of L rounds, and sums d = sum (g - gamma x). Meanwhile it spreads the earlier blocks' sum z
    by accelerated gossip. At the end of block b, d is added to z and z_old, after

        z, z_old <- (1 + theta) (I + W) / 2 z - theta z_old, z     in each round from block 2 on
        x <- P((x_1 / eta - z) / ((b - 1) L gamma + 1 / eta))

    Try: python -m dog_mpi nodes=64 algorithm.name=ad-ftgl algorithm.options.block=10 step.size=0.03
    """

    state = ("models", "first_models", "sums", "old_sums", "block_sums", "rounds")
    step_scales_sum = True
    state_assumes = ("step", "domain.name", "domain.radius", "domain.options", "loss.l2", "algorithm.options")
    model_copies = 5
    sends = "gradient sums"
    sound_with = frozenset({"domain", "privacy"})

    def __init__(self, models: Array, gossip: Gossip, block: HeldRounds = None) -> None:
        super().__init__(models, gossip)
        if self.context.rho is None or self.context.rho >= 1:
            raise InputError("ad-ftgl tunes its gossip to rho, so it needs a graph whose rho is known and below 1")
        s = (1 + self.context.rho) / 2
        self.theta = 1 / (1 + math.sqrt(1 - s * s))
        self.block = block or _theory_block(self.context.node_count, self.context.rho)
        self.rounds, self.first_models = 0, models.copy()
        self.sums, self.old_sums, self.block_sums, self.mixed = np.zeros((4, *models.shape), models.dtype)

    def share(self) -> None:
        if self.rounds >= self.block:
            self.gossip.send(self.sums)

    def learn(self, gradient: Array, step: float) -> None:
        z, half, gamma = self.sums, (1 + self.theta) / 2, self.context.l2
        if self.rounds >= self.block:
            self.gossip.mix(self.mixed)
            combine(self.old_sums, half, z, half, self.mixed, -self.theta, self.old_sums)
            self.sums, self.old_sums = self.old_sums, z
        combine(self.block_sums, 1, self.block_sums, 1, gradient, -gamma, self.models)
        self.rounds += 1
        if self.rounds % self.block == 0:
            step = step or sys.float_info.min  # A user's schedule may give 0.
            divisor = (self.rounds - self.block) * gamma + 1 / step
            combine(self.models, 1 / (step * divisor), self.first_models, -1 / divisor, self.sums)
            self.sums += self.block_sums
            self.old_sums += self.block_sums
            self.block_sums[:] = 0
