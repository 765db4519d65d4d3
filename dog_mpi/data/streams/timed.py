"""A stream whose rounds are ticks of a clock, so that a node has any number of rows in a round."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.timeline import Timeline, ticks_of
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.streams.stored import StoredStream


class RowTicks:
    """The tick of each row of the hosted nodes, node by node. Within a node they never fall."""

    def __init__(self, shards: Shards, places: Array, tick: float) -> None:
        self.offsets = np.concatenate([[0], np.cumsum(shards.offsets[places + 1] - shards.offsets[places])])
        self.rows = shards.rows_of(places)
        self.times = shards.times[self.rows]
        self.ticks = ticks_of(self.times, tick)

    def batch_sizes(self) -> Array:
        """The number of rows in each tick in which a node has any."""
        changes = np.flatnonzero(np.diff(self.ticks)) + 1
        return np.diff(np.union1d(changes, self.offsets))


class TimedStream(StoredStream):
    def __init__(
        self,
        shards: Shards,
        nodes: Array,
        places: Array,
        labels: Labels,
        scaling: Scaling,
        usual_batch: int,
        rows: RowTicks,
        timeline: Timeline,
    ) -> None:
        """Rows from before the timeline's first tick are in the first round."""
        super().__init__(shards, nodes, places, labels, scaling, usual_batch)
        rounds = np.maximum(rows.ticks - timeline.first, 0)
        self._timeline = timeline
        # One ascending key for all hosted rows, so that one search finds every node's bounds.
        self._end, self._offsets = int(rounds.max(initial=0)) + 1, rows.offsets
        self._bases = np.arange(len(nodes)) * self._end
        self._keys = np.repeat(self._bases, self.lengths) + rounds
        self._largest_batch = int(rows.batch_sizes().max(initial=1))

    def spans(self, first: int, count: int, rows: slice) -> tuple[Array, Array, Array | None]:
        rounds = np.minimum(np.arange(first, first + count + 1), self._end)
        edges = np.searchsorted(self._keys, self._bases[rows, None] + rounds)
        bounds = edges - edges[:, :1]
        return self.starts[rows] + edges[:, 0] - self._offsets[:-1][rows], bounds[:, -1].copy(), bounds

    def sources(self, first: int, count: int) -> dict[str, Array]:
        times = self.shards.times[self._locate(first, count, slice(None))[3]]
        return super().sources(first, count) | {"time": self._timeline.as_shown(times)}

    def cheap_rounds(self, values: int) -> int:
        return max(1, values // (len(self.nodes) * self.width * self._largest_batch))
