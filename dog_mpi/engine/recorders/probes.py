"""The nodes' disagreement and the constants of the paper's bound, measured in a few rounds by masked sums."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import COMPACT, MaskedSum, Tally
from dog_mpi.comm.sums.reducer import NEVER, Reducer
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.data.streams.base import SparseBlock
from dog_mpi.engine.recorders.base import Chunk, Columns, Findings, Recorder
from dog_mpi.engine.recorders.curve import row_stride
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.kernels import squared_norms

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


class Probes(Recorder):
    def __init__(
        self, team: Team, masked: MaskedSum, config: Config, loop: RoundLoop, rows: Callable[[], Array]
    ) -> None:
        """`rows` gives the rounds that rounds.csv holds."""
        self._team, self._masked, self._loop, self._rows = team, masked, loop, rows
        self._nodes, self._rounds, self._stride = config.nodes or 1, config.rounds, row_stride(config.rounds)
        self._last_gradient = np.zeros(loop.models.shape)
        self._terms = np.zeros((len(loop.models), SCALARS + loop.models.shape[1]))
        self._upcoming = 0
        self.records: list[Probe] = []  # On rank 0.
        self._pending: dict[int, Tally] = {}
        self._tallies = Tally.supply(self._terms.shape[1], COMPACT)

    def _next_after(self, done: int) -> int:
        """Round 1, then 8, 16, 24, 32, 48, 64, ... times the stride of rounds.csv, and the last round."""
        if self._loop.has_scaled_models:  # A probe costs as much as thousands of sparse rounds.
            return self._rounds or NEVER
        if done == 0:
            return 1
        rows = done // self._stride
        gap = max(FIRST_GAP, 1 << max(rows.bit_length() - 2, 0))
        upcoming = (rows // gap + 1) * gap * self._stride
        return self._rounds if self._rounds and upcoming > self._rounds - FIRST_GAP else upcoming

    def chunk_end(self, done: int) -> int:
        """A probed round is a chunk of its own."""
        if self._upcoming <= done:
            self._upcoming = self._next_after(done)
        return max(self._upcoming - 1, done + 1)

    def before(self, chunk: Chunk) -> bool:
        if chunk.end == self._upcoming:
            models = self._loop.current_models()
            self._terms[:, SCALARS:], self._terms[:, 2] = models, squared_norms(models)
        return chunk.end == self._upcoming

    def after(self, chunk: Chunk) -> None:
        if chunk.end != self._upcoming:
            return
        block, gradient, active = chunk.block, self._loop.scorer.gradient, chunk.block.counts > 0
        self._last_gradient -= gradient
        changes = active * squared_norms(self._last_gradient) / 2 * (chunk.end > 1)
        self._last_gradient[:] = gradient
        nodes = np.arange(len(active))
        first = block.features.dense(nodes, 0 * nodes) if isinstance(block, SparseBlock) else block.features[:, 0]
        samples = active * squared_norms(np.ascontiguousarray(first))
        for column, values in {0: 1, 1: active, 3: squared_norms(gradient), 4: changes, 5: samples}.items():
            self._terms[:, column] = values
        self._pending[chunk.end] = next(self._tallies).add(self._terms)

    def end_block(self, reducer: Reducer) -> None:
        if len(self._pending) * self._terms.shape[1] > PENDING_VALUES:
            self.flush()

    def flush(self) -> None:
        """Sum what is pending over the ranks. Deferred, because it is a global step."""
        if not self._pending:
            return
        with self._team.counting("evaluation"):
            totals = self._masked.on_root(Tally.joined(list(self._pending.values())))
        for round, row in zip(self._pending, totals.reshape(len(self._pending), -1), strict=True):
            if len(row) and row[0] == self._nodes:  # Otherwise some node's terms were out of range.
                mean, square = row[SCALARS:] / self._nodes, row[2] / self._nodes
                spread = square - mean @ mean
                spread *= spread > 1e-14 * square + 4 * COMPACT.precision  # Below that, it is rounding.
                others = np.sqrt(row[3:6] / max(row[1], 1)).tolist()
                self.records.append(Probe(round, math.sqrt(abs(spread)), math.sqrt(square), *others))
        self._pending = {}

    def save(self, snapshot: Snapshot) -> None:
        snapshot.nodes["probed_gradient"], snapshot.root["probes"] = self._last_gradient, self.records

    def restore(self, snapshot: Snapshot) -> None:
        self._last_gradient[:] = snapshot.nodes.get("probed_gradient", 0)
        self.records = [Probe(*record) for record in snapshot.root.get("probes", [])]

    def section(self, values: Columns) -> Findings:
        found = {probe.round: probe.disagreement for probe in self.records}
        return Findings(
            rounds={"disagreement": np.array([found.get(round, math.nan) for round in self._rows().tolist()])}
        )
