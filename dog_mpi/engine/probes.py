"""Sparse looks at the nodes' disagreement and at the constants of the paper's bound, by masked sums."""

import math
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.masked import COMPACT, MaskedSum, Tally
from dog_mpi.data.stream import Block

FIRST_GAP = 8  # The mean models of rounds close together would give away the samples between them.
# A node's term is 1, whether it had a sample, and the squares behind Probe's last four fields; then its model.
SCALARS = 6
PENDING_VALUES = 2_000_000


class Probe(NamedTuple):
    """Root mean squares over the nodes, in one round."""

    round: int
    disagreement: float  # Distance from the mean model.
    model: float
    gradient: float
    noise: float  # From the change in each node's gradient since the last probe.
    sample: float


class Probes:
    def __init__(self, masked: MaskedSum, models: Array, nodes: int, stride: int, rounds: int | None) -> None:
        self._masked, self._models, self._nodes, self._stride, self._rounds = masked, models, nodes, stride, rounds
        self.last_gradient = np.zeros_like(models)
        self._terms = np.ones((len(models), SCALARS + models.shape[1]))
        self.records: list[Probe] = []  # On rank 0.
        self._pending: dict[int, Tally] = {}
        self._tallies = Tally.supply(self._terms.shape[1], COMPACT)

    def next_after(self, done: int) -> int:
        """Round 1, then 8, 16, 24, 32, 48, 64, ... times the stride of rounds.csv, and the last round."""
        if done == 0:
            return 1
        rows = done // self._stride
        gap = max(FIRST_GAP, 1 << max(rows.bit_length() - 2, 0))
        upcoming = (rows // gap + 1) * gap * self._stride
        return self._rounds if self._rounds and upcoming > self._rounds - FIRST_GAP else upcoming

    def before_round(self) -> None:
        self._terms[:, SCALARS:], self._terms[:, 2] = self._models, _squares(self._models)

    def after_round(self, round: int, gradient: Array, block: Block) -> None:
        active = block.counts > 0
        self.last_gradient -= gradient
        changes = active * _squares(self.last_gradient) / 2 if round > 1 else np.zeros(len(active))
        self.last_gradient[:] = gradient
        samples = active * _squares(block.features[:, 0])
        for column, values in {1: active, 3: _squares(gradient), 4: changes, 5: samples}.items():
            self._terms[:, column] = values
        self._pending[round] = next(self._tallies).add(self._terms)

    @property
    def is_full(self) -> bool:
        return len(self._pending) * self._models.shape[1] > PENDING_VALUES

    def flush(self) -> None:
        """Sum what is pending over the ranks. Deferred, because it is a global step."""
        if not self._pending:
            return
        totals = self._masked.on_root(Tally.joined(list(self._pending.values())))
        for round, row in zip(self._pending, totals.reshape(len(self._pending), -1), strict=True):
            if len(row) and row[0] == self._nodes:  # Otherwise some node's terms were out of range.
                mean, square = row[SCALARS:] / self._nodes, row[2] / self._nodes
                spread = square - mean @ mean
                spread *= spread > 1e-14 * square + 4 * COMPACT.precision  # Below that, it is rounding.
                others = np.sqrt(row[3:6] / max(row[1], 1)).tolist()
                self.records.append(Probe(round, math.sqrt(abs(spread)), math.sqrt(square), *others))
        self._pending = {}


def _squares(rows: Array) -> Array:
    return np.einsum("nj,nj->n", rows, rows)
