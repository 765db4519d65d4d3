"""How far the played models are from the best model of each round, where the source knows it."""

from typing import Self

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.learning.models.linear import Linear
from dog_mpi.results.findings import Columns, Findings


class TrackingError(Recorder):
    needs_played_models = True

    @classmethod
    def for_run(cls, run: Run) -> Self | None:
        return cls(run) if run.dataset.stream.has_true_path and isinstance(run.family, Linear) else None

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._curve = self.add_curve("tracking", "error", "total")
        self._distances: list[Array] = []

    def after(self, chunk: Chunk) -> None:
        best = self.run.dataset.stream.true_path(chunk.done, chunk.rounds)
        self._distances.append(
            np.linalg.norm(chunk.played[:, self.run.honest.rows] - best[:, None], axis=2).sum(axis=1)
        )

    def end_block(self, reducer: Reducer) -> None:
        reducer.post_sum(np.concatenate(self._distances) / self.run.honest.count, self._extend)
        self._distances = []

    def _extend(self, errors: Array) -> None:
        self._curve.extend(len(errors), error=errors, total=self._curve["total"] + errors.cumsum())

    def findings(self, values: Columns) -> Findings:
        mean = self._curve["total"] / self._curve["round"]
        return Findings({"regret": {"tracking_error": mean}}, {"tracking_error": self._curve.table()["error"]})
