"""On per-site data, losses stay on their ranks until the rounds are over. Only then is it known which may be told."""

import math

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.samples import round_bounds
from dog_mpi.engine.recorders.base import Chunk
from dog_mpi.engine.recorders.curve import row_stride
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot

MARK_BITS = 7  # Every one of the first 128 rows of rounds.csv is a mark, and then 64 in each doubling.
NAME = "marked_totals"


def masked_totals(run: Run, losses: Array, samples: Array) -> Array:
    """Of all ranks' rows. They are summed apart, since one loss beyond the sum's range voids all that is with it."""
    return np.array([run.masked.rows_on_root(rows) for rows in (losses, samples)])


class Marks:
    """Each hosted node's total loss and samples up to some rounds, which do not depend on when the run ends."""

    def __init__(self, run: Run) -> None:
        self._run, self._stride = run, row_stride(run.config.rounds)
        self._next = self._stride
        self._rounds: list[int] = []
        self._totals: list[Array] = []  # (nodes, 2) for each.

    def _append(self, totals: Array) -> None:
        self._rounds.append(self._next)
        self._totals.append(totals)
        self._next += self._stride << max(0, (self._next // self._stride).bit_length() - MARK_BITS)

    def add(self, chunk: Chunk, losses: Array, samples: Array) -> None:
        """Given the nodes' totals before the chunk."""
        if self._next > chunk.end:
            return
        bounds = round_bounds(chunk.samples, chunk.rounds, self._run.config.data.batch)
        running = np.stack([losses + chunk.losses.cumsum(axis=0), samples + bounds.T[1:]], axis=-1)
        while self._next <= chunk.end:
            self._append(running[self._next - chunk.done - 1].copy())

    def save(self, snapshot: Snapshot) -> None:
        snapshot.nodes[NAME] = np.reshape(self._totals, (-1, len(self._run.samples), 2)).swapaxes(0, 1)

    def restore(self, snapshot: Snapshot) -> None:
        """A job that told every round kept no marks."""
        saved, unknown = snapshot.nodes.get(NAME), np.full((len(self._run.samples), 2), math.nan)
        while self._next <= snapshot.round:
            self._append(unknown if saved is None else saved[:, len(self._rounds)])

    def tell(self, losses: Array, finished: bool) -> tuple[Array, Array]:
        """Some rounds and, on rank 0, the total loss and samples up to each. All ranks call it together."""
        run = self._run
        marks = dict(zip(self._rounds, self._totals, strict=True)) | {run.done: np.column_stack([losses, run.samples])}
        rounds = np.array([round for round, totals in marks.items() if not math.isnan(totals[0, 1])])
        totals = np.stack([marks[round] for round in rounds.tolist()], axis=1)
        totals[~(run.covered if finished else run.honest).flags] = 0
        with run.team.counting("reports"):
            cuts = run.coverage.cuts(totals[..., 1].astype(np.int64), finished)
            return rounds[cuts], masked_totals(run, totals[:, cuts, 0], totals[:, cuts, 1])
