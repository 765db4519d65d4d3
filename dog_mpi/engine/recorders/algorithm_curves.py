"""The curves that an algorithm declares: after each round, the honest nodes' mean of one of its attributes."""

import math
from typing import Self

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import WIDE, Tally
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.recorders.curve import Curve
from dog_mpi.engine.round.algorithm_state import curve_values
from dog_mpi.engine.round.stages import RoundCalls, Stage
from dog_mpi.engine.setup.assembly import BaseRun
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.results.curves import ALGORITHM_COLUMN
from dog_mpi.results.findings import Columns, Findings

HELD_VALUES = 1 << 16  # So many are summed at a time.


class _Sums(Stage):
    """Exact ones over the hosted honest nodes, so that the means do not depend on the ranks."""

    def __init__(self, run: BaseRun) -> None:
        self._algorithm, self._honest = run.loop.algorithm, run.honest
        self._limit = WIDE.limit / run.config.nodes
        self._held: list[Array] = []
        self._terms: list[Array] = []

    def around(self, calls: RoundCalls) -> RoundCalls:
        return calls.followed(self._read)

    def _read(self) -> None:
        self._held.append(values := curve_values(self._algorithm))
        if values.size * len(self._held) >= HELD_VALUES:
            self._add_up()

    def _add_up(self) -> None:
        """One value beyond the sum's range would void all that is with it. So such values are counted instead."""
        values, self._held = self._honest.zeroed(np.concatenate(self._held).T), []
        is_wild = ~(np.abs(values) < self._limit)
        terms = Tally(values.shape[1]).add(np.where(is_wild, 0, values)).as_terms()
        counts = np.zeros_like(terms)
        counts[0] = is_wild.sum(axis=0)
        self._terms.append(np.stack([terms, counts], axis=-1))

    def take(self) -> Array:
        """Rows that add up to this rank's sums and counts, for each round since the last call and each curve."""
        if self._held:
            self._add_up()
        terms, self._terms = np.concatenate(self._terms, axis=1), []
        return terms.reshape(len(terms), -1)


class AlgorithmCurves(Recorder[BaseRun]):
    needs_reported_losses = False  # Without them, it says why there is no curve.

    @classmethod
    def for_run(cls, run: BaseRun) -> Self | None:
        return cls(run) if run.loop.chosen.kind.curves else None

    def __init__(self, run: BaseRun) -> None:
        super().__init__(run)
        config, self._names = run.config, run.loop.chosen.kind.curves
        self._own = {name: Curve(f"curves.{name}", ("mean",), config.rounds, run.scored_every) for name in self._names}
        self._sums, self._why_none = _Sums(run), ""
        if not config.privacy.report_losses:
            self._why_none = "privacy.report_losses is false"
        elif config.shields_samples:
            self._why_none = "a single round's value could disclose a site's sample; see regret.allow_disclosure"
        else:
            run.loop.add_stage(self._sums)

    def begin_block(self, done: int, rounds: int) -> None:
        self._done = done

    def end_block(self, reducer: Reducer) -> None:
        run = self.run
        means = np.full((run.done - self._done, len(self._names)), math.nan)
        if not self._why_none:
            with run.stopwatch.all_ranks_pause(), run.team.counting("reports"):
                totals = run.masked.rows_on_root(self._sums.take())
            if run.team.is_root:
                sums, wild = totals.reshape(-1, 2).T
                means[:] = np.where(wild, math.nan, sums / run.honest.count).reshape(means.shape)
        for name, column in dict(zip(self._names, means.T, strict=True)).items() if run.team.is_root else ():
            self._own[name].extend(len(column), mean=column)

    def save(self, snapshot: Snapshot) -> None:
        for curve in self._own.values():
            curve.save(snapshot)

    def restore(self, snapshot: Snapshot) -> None:
        """A curve that was declared since the checkpoint is blank up to it."""
        for name, curve in self._own.items():
            if f"curves.{name}.rows" in snapshot.root:
                curve.restore(snapshot)
            elif snapshot.root:
                curve.extend(snapshot.round, mean=math.nan)

    def findings(self, values: Columns) -> Findings:
        if self._why_none:
            return Findings(notes=[f"the algorithm's curves are not recorded: {self._why_none}"])
        return Findings(
            {"curves": {name: curve["mean"] for name, curve in self._own.items()}},
            {ALGORITHM_COLUMN + name: curve.table()["mean"] for name, curve in self._own.items()},
        )
