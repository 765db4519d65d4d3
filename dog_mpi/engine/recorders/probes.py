"""The nodes' disagreement and the constants of the paper's bound, measured in a few rounds by masked sums."""

import math
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array, rows_at
from dog_mpi.comm.sums.masked import COMPACT, PIECE_VALUES, Tally
from dog_mpi.comm.sums.reducer import NEVER, Reducer
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.recorders.curve import row_stride
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.kernels import squared_norms
from dog_mpi.results.findings import Columns, Findings

FIRST_GAP = 8  # The mean models of rounds close together would give away the samples between them.
# A node's term is 1, whether it had a sample, and the squares behind Probe's last four fields; then its model.
SCALARS = 6
PENDING_VALUES = 2_000_000  # Once a rank keeps more than this many, they are summed at the end of the block.


class Probe(NamedTuple):
    """Root mean squares over the honest nodes, in one round."""

    round: int
    disagreement: float  # Distance from the mean model.
    model: float
    gradient: float
    noise: float  # From the change in each node's gradient since the last probe.
    sample: float


class Probes(Recorder):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        config, self._loop = run.config, run.loop
        self._nodes, self._rounds, self._stride = run.honest.count, config.rounds, row_stride(config.rounds)
        self._width = SCALARS + run.family.parameters
        # Only the bound needs the gradients' noise, and only a convex model has a bound.
        self._last_gradient = np.zeros((len(run.hosting.nodes), run.family.parameters * run.family.is_convex))
        self._upcoming = 0
        self._pending: dict[int, Array] = {}  # For each probed round, a few rows that add up to this rank's terms.
        self._records: list[Probe] = []  # On rank 0.

    def _next_after(self, done: int) -> int:
        """Round 1, then 8, 16, 24, 32, 48, 64, ... times the stride of rounds.csv, and the last round."""
        if self.run.config.shields_samples:  # A probe is of one round's samples.
            return NEVER
        if not self._loop.models.are_cheap_to_read:  # A probe then costs as much as thousands of rounds.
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
        if chunk.end != self._upcoming:
            return False
        models = self.run.honest.zeroed(self._loop.models.current())
        self._squares, few = squared_norms(models), _as_few_rows(models)
        self._pending[chunk.end] = np.hstack([np.empty((len(few), SCALARS)), few])
        return True

    def after(self, chunk: Chunk) -> None:
        if chunk.end != self._upcoming:
            return
        samples, gradient, active = chunk.samples, self._loop.scorer.gradient, chunk.samples.counts > 0
        (changes, sizes), nodes = np.zeros((2, len(active))), np.flatnonzero(active)
        if self._last_gradient.size:
            self._last_gradient -= gradient
            changes = active * squared_norms(self._last_gradient) / 2 * (chunk.end > 1)
            self._last_gradient[:] = gradient
        if len(nodes):
            rows = rows_at(samples.features, nodes, samples.firsts[nodes])
            sizes[nodes] = squared_norms(self.run.family.inputs_of(rows))
        scalars = np.column_stack(
            [np.ones(len(active)), active, self._squares, squared_norms(gradient), changes, sizes]
        )
        scalars = self.run.honest.zeroed(scalars)
        if (scalars < COMPACT.limit).all():
            self._pending[chunk.end][:, :SCALARS] = _as_few_rows(scalars)
        else:
            self._pending[chunk.end][:] = 0  # Rank 0 will miss these nodes, and leave the round out.

    def end_block(self, reducer: Reducer) -> None:
        most_rows = min(COMPACT.digits, math.ceil(self.run.config.nodes / self.run.team.size))  # Alike on all ranks.
        if len(self._pending) * most_rows * self._width > PENDING_VALUES:
            self.flush()

    def flush(self) -> None:
        """Sum what is pending over the ranks. Deferred, because it is a global step."""
        while rounds := list(self._pending)[: max(1, PIECE_VALUES // self._width)]:
            with self.run.team.counting("evaluation"):
                terms = list(map(self._pending.pop, rounds))
                totals = self.run.masked.rows_on_root(np.hstack(terms) if len(terms) > 1 else terms.pop(), COMPACT)
            for round, total in zip(rounds, totals.reshape(len(rounds), -1), strict=True):
                if len(total) and total[0] == self._nodes:
                    self._records.append(self._probe(round, total))

    def _probe(self, round: int, total: Array) -> Probe:
        mean, square = total[SCALARS:], total[2] / self._nodes
        mean /= self._nodes  # In place, since a model may be large.
        spread = square - mean @ mean
        spread *= spread > 1e-14 * square + 4 * COMPACT.precision  # Below that, it is rounding.
        others = np.sqrt(total[3:6] / max(total[1], 1)).tolist()
        return Probe(round, math.sqrt(abs(spread)), math.sqrt(square), *others)

    def save(self, snapshot: Snapshot) -> None:
        snapshot.nodes["probed_gradient"], snapshot.root["probes"] = self._last_gradient, self._records

    def restore(self, snapshot: Snapshot) -> None:
        self._last_gradient[:] = snapshot.nodes.get("probed_gradient", 0)
        self._records = [Probe(*record) for record in snapshot.root.get("probes", [])]

    def root_values(self) -> Columns:
        """Each field of Probe, for all probed rounds."""
        columns = np.reshape(self._records, (-1, len(Probe._fields))).T
        return {f"probed_{name}": column for name, column in zip(Probe._fields, columns, strict=True)}

    def findings(self, values: Columns) -> Findings:
        found = {probe.round: probe.disagreement for probe in self._records}
        disagreements = [found.get(round, math.nan) for round in values["round"].tolist()]
        return Findings(rounds={"disagreement": np.array(disagreements)})


def _as_few_rows(terms: Array) -> Array:
    """Rows with the same masked sum, of which there are no more than it has digits."""
    return terms if len(terms) <= COMPACT.digits else Tally(terms.shape[1], COMPACT).add(terms).as_terms()
