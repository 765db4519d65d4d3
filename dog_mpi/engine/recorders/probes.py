"""The nodes' disagreement and the constants of the paper's bound, measured in a few rounds by masked sums."""

import math
from typing import NamedTuple, Self

import numpy as np

from dog_mpi.arrays import Array, rows_at
from dog_mpi.comm.sums.masked import COMPACT, PIECE_VALUES, Tally
from dog_mpi.comm.sums.reducer import NEVER
from dog_mpi.data.samples import Samples, SparseSamples
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.recorders.curve import row_stride
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.kernels import squared_norms
from dog_mpi.results.findings import Columns, Findings

FIRST_GAP = 8  # The mean models of rounds close together would give away the samples between them.
# A node's term is 1, whether it had a sample, and the squares behind Probe's last four fields; then a narrow model.
SCALARS = 6
# The models wait to be summed until a checkpoint or the end. Those with more parameters than this would take too much
# memory and time. They are summed at once, and only in this round, in its multiples by powers of 4 and in the last one.
WIDE_PARAMETERS, FIRST_WIDE_SUM = 1 << 14, 64


class Probe(NamedTuple):
    """Root mean squares over the honest nodes, in one round."""

    round: int
    disagreement: float  # Distance from the mean model; NaN if the models were not summed.
    model: float
    gradient: float
    noise: float  # From the change in each node's gradient since the last probe.
    sample: float


class Probes(Recorder):
    @classmethod
    def for_run(cls, run: Run) -> Self | None:
        return cls(run) if run.config.output.probes else None

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        config, self._loop = run.config, run.loop
        self._nodes, self._rounds, self._stride = run.honest.count, config.rounds, row_stride(config.rounds)
        self._is_wide = run.family.parameters > WIDE_PARAMETERS
        self._width = SCALARS + (0 if self._is_wide else run.family.parameters)
        # Only the bound needs the gradients' noise, and only a convex model has a bound.
        self._last_gradient = np.zeros((len(run.hosting.nodes), run.family.parameters * run.family.is_convex))
        self._upcoming = 0
        self._pending: dict[int, Array] = {}  # For each probed round, a few rows that add up to this rank's terms.
        self._wide_means: dict[int, float] = {}  # The squared norm of the mean model, in pending rounds.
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
        self._squares, few = squared_norms(models), _as_few_rows(models[:, : self._width - SCALARS])
        self._pending[chunk.end] = np.hstack([np.empty((len(few), SCALARS)), few])
        if self._is_wide and self._sums_wide_models(chunk.end):
            self._wide_means[chunk.end] = self._square_of_mean(models)
        return True

    def _sums_wide_models(self, round: int) -> bool:
        return round == self._rounds or any(round == self._stride * FIRST_WIDE_SUM * 4**power for power in range(32))

    def _square_of_mean(self, models: Array) -> float:
        """On rank 0. It goes piece by piece, so that no rank holds another model."""
        run, square = self.run, 0.0
        with run.stopwatch.all_ranks_pause(), run.team.counting("evaluation"):
            for first in range(0, models.shape[1], PIECE_VALUES):
                mean = run.masked.rows_on_root(models[:, first : first + PIECE_VALUES], COMPACT) / self._nodes
                square += float(mean @ mean)
        return square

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
            sizes[nodes] = squared_norms(self.run.family.inputs_of(_first_samples(samples, nodes)))
        scalars = np.column_stack(
            [np.ones(len(active)), active, self._squares, squared_norms(gradient), changes, sizes]
        )
        scalars = self.run.honest.zeroed(scalars)
        if (scalars < COMPACT.limit).all():
            self._pending[chunk.end][:, :SCALARS] = _as_few_rows(scalars)
        else:
            self._pending[chunk.end][:] = 0  # Rank 0 will miss these nodes, and leave the round out.

    def flush(self) -> None:
        """Sum what is pending over the ranks. Deferred, because it is a global step."""
        while rounds := list(self._pending)[: PIECE_VALUES // self._width]:
            with self.run.team.counting("evaluation"):
                totals = self.run.masked.rows_on_root(np.hstack(list(map(self._pending.pop, rounds))), COMPACT)
            for round, total in zip(rounds, totals.reshape(len(rounds), -1), strict=True):
                if len(total) and total[0] == self._nodes:
                    self._records.append(self._probe(round, total))

    def _probe(self, round: int, total: Array) -> Probe:
        mean, square = total[SCALARS:] / self._nodes, total[2] / self._nodes
        spread = square - (self._wide_means.pop(round, math.nan) if self._is_wide else mean @ mean)
        spread *= spread > 1e-14 * square + 4 * COMPACT.precision  # Below that, it is rounding.
        others = np.sqrt(total[3:6] / max(total[1], 1)).tolist()
        return Probe(round, math.sqrt(abs(spread)), math.sqrt(square), *others)

    def save(self, snapshot: Snapshot) -> None:
        snapshot.nodes["probed_gradient"], snapshot.root["probes"] = self._last_gradient, self._table()

    def restore(self, snapshot: Snapshot) -> None:
        self._last_gradient[:] = snapshot.nodes.get("probed_gradient", 0)
        self._records = [Probe(int(round), *values) for round, *values in snapshot.root.get("probes", [])]

    def _table(self) -> Array:
        return np.reshape(self._records, (-1, len(Probe._fields)))

    def root_values(self) -> Columns:
        """Each field of Probe, for all probed rounds."""
        return {f"probed_{name}": column for name, column in zip(Probe._fields, self._table().T, strict=True)}

    def findings(self, values: Columns) -> Findings:
        found = {probe.round: probe.disagreement for probe in self._records}
        disagreements = [found.get(round, math.nan) for round in values["round"].tolist()]
        return Findings(rounds={"disagreement": np.array(disagreements)})


def _first_samples(samples: Samples | SparseSamples, nodes: Array) -> Array:
    """The features of one for each of these nodes. If there are no others, they are not copied."""
    features = samples.features
    if isinstance(features, np.ndarray) and features.size == len(nodes) * features.shape[-1]:
        return features.reshape(len(nodes), -1)
    return rows_at(features, nodes, samples.firsts[nodes])


def _as_few_rows(terms: Array) -> Array:
    """Rows with the same masked sum, of which there are no more than it has digits."""
    if len(terms) <= COMPACT.digits or not terms.size:
        return terms[: COMPACT.digits]
    return Tally(terms.shape[1], COMPACT).add(terms).as_terms()
