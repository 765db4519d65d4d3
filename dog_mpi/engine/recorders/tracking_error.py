"""How far the played models are from the best model of each round, where the source knows it."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.data.streams.base import Stream
from dog_mpi.engine.recorders.base import Chunk, Columns, Findings, Recorder
from dog_mpi.engine.recorders.curve import Curve, row_stride
from dog_mpi.engine.storage.checkpoints import Snapshot


class TrackingError(Recorder):
    needs_played_models = True

    def __init__(self, stream: Stream, nodes: int, rounds: int | None) -> None:
        self._stream, self._nodes = stream, nodes
        self._curve = Curve("tracking", ("error", "total"), row_stride(rounds))
        self._distances: list[Array] = []

    def after(self, chunk: Chunk) -> None:
        best = self._stream.true_path(chunk.done, chunk.rounds)
        assert best is not None and chunk.played is not None
        self._distances.append(np.linalg.norm(chunk.played - best[:, None], axis=2).sum(axis=1))

    def end_block(self, reducer: Reducer) -> None:
        reducer.post_sum(np.concatenate(self._distances) / self._nodes, self._extend)
        self._distances = []

    def _extend(self, errors: Array) -> None:
        self._curve.extend(len(errors), error=errors, total=self._curve["total"] + errors.cumsum())

    def save(self, snapshot: Snapshot) -> None:
        self._curve.save(snapshot)

    def restore(self, snapshot: Snapshot) -> None:
        self._curve.restore(snapshot)

    def section(self, values: Columns) -> Findings:
        mean = self._curve["total"] / self._curve["round"]
        return Findings({"regret": {"tracking_error": mean}}, {"tracking_error": self._curve.table()["error"]})
