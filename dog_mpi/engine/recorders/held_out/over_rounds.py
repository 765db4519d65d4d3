"""The nodes' mean and worst held-out scores, after every `output.test_every`-th round and after the last."""

import math
from typing import Self

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.data.dataset import HeldOut
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.recorders.held_out.fingerprints import own_fingerprints, shared_fingerprint
from dog_mpi.engine.recorders.held_out.scorer import HeldOutScorer, over_nodes, per_row
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.setup.node_sets import NodeSet
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.errors import InputError
from dog_mpi.results.findings import Columns, Findings

PENDING_SCORES = 1 << 18  # Once all nodes together keep more than this many, they are sent at the end of the block.


class HeldOutCurve(Recorder):
    @classmethod
    def for_run(cls, run: Run) -> Self | None:
        held_out, every = run.dataset.held_out, run.config.output.test_every
        return cls(run, held_out, every) if held_out and every else None

    def __init__(self, run: Run, held_out: HeldOut, every: int) -> None:
        super().__init__(run)
        self._every, self._scorer = every, HeldOutScorer(run, held_out)
        self._columns = [f"test_{name}{ending}" for name in self._scorer.names for ending in ("", "_worst")]
        # A resume may change data.test, which a curve must not.
        self._own_files = own_fingerprints(run.config.data, run.hosting.nodes)
        self._shared_file = shared_fingerprint(run.config.data) if run.team.is_root else None
        self._pending: dict[int, Array] = {}  # For each scored round, the hosted nodes' sums.
        self._points: dict[int, list[float]] = {}  # On rank 0: for each scored round, its value in each column.
        self._covered: NodeSet = run.honest
        self._skipped: set[int] = set()
        self._must_choose_rounds = run.config.shields_samples

    def _choose_rounds(self) -> None:
        """On per-site data, two scores of a model must not show what a few samples did to it."""
        run, last = self.run, self.run.config.rounds or 1
        rounds = np.append(np.arange(self._every, last, self._every), last)
        counts = run.dataset.stream.samples_until(rounds)
        self._covered = run.coverage.nodes(counts[:, -1])
        self._skipped = set(np.delete(rounds, run.coverage.cuts(self._covered.zeroed(counts))).tolist())
        self._must_choose_rounds = False

    def begin_block(self, done: int, rounds: int) -> None:
        if self._must_choose_rounds:
            self._choose_rounds()

    def chunk_end(self, done: int) -> int:
        return (done // self._every + 1) * self._every

    def after(self, chunk: Chunk) -> None:
        """The last round is left to the final scores."""
        if chunk.end % self._every == 0 and chunk.end != self.run.config.rounds and chunk.end not in self._skipped:
            with self.run.stopwatch.all_ranks_pause("test"):
                self._pending[chunk.end] = self._covered.zeroed(self._scorer.of_nodes())

    def end_block(self, reducer: Reducer) -> None:
        if len(self._pending) * self.run.config.nodes > PENDING_SCORES:
            with self.run.stopwatch.all_ranks_pause():
                self.flush()

    def flush(self) -> None:
        """Deferred, because it is a global step."""
        if not self._pending:
            return
        with self.run.team.counting("evaluation"):
            by_rank = self.run.team.gather(np.stack(list(self._pending.values())))
        for round, *parts in zip(self._pending, *by_rank, strict=True) if by_rank else ():
            sums = np.vstack(parts)
            self._points[round] = self._point(list(per_row(sums).T), sums[:, 2])
        self._pending = {}

    def _point(self, scores: list[Array], rows: Array) -> list[float]:
        named = zip(self._scorer.names, scores, strict=True)
        return [value for name, own in named for value in over_nodes(name, own, rows)]

    def save(self, snapshot: Snapshot) -> None:
        snapshot.nodes["held_out.files"], snapshot.root["held_out.file"] = self._own_files, self._shared_file
        snapshot.root["held_out.points"] = np.array([[round, *point] for round, point in self._points.items()])

    def restore(self, snapshot: Snapshot) -> None:
        own, shared = snapshot.nodes.get("held_out.files"), snapshot.root.get("held_out.file")
        if own is not None and ((own != self._own_files).any() or shared != self._shared_file):
            raise InputError(
                f"cannot resume {self.run.folder}: data.test has changed since the run began, and the curve of "
                "output.test_every must be on the same rows throughout"
            )
        self._points = {int(round): point for round, *point in snapshot.root.get("held_out.points", [])}

    def findings(self, values: Columns) -> Findings:
        last = self._point([values[f"test_{name}"] for name in self._scorer.names], values["test_rows"])
        points = self._points | ({self.run.done: last} if values["test_rows"].any() else {})
        blank = [math.nan] * len(self._columns)
        table = np.reshape([points.get(round, blank) for round in values["round"].tolist()], (-1, len(blank)))
        seconds = {"test": float(values["test_seconds"][0])}
        return Findings({"seconds": seconds}, dict(zip(self._columns, table.T, strict=True)))
