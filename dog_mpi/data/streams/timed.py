"""A stream whose rounds are ticks of a clock, so that a node has any number of rows in a round."""

from collections.abc import Iterator

import numpy as np

from dog_mpi.arrays import Array, isolating_slices, joined_ranges
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.timeline import Timeline, ticks_of
from dog_mpi.data.samples import Samples, SparseSamples
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.streams.base import BURST_FACTOR
from dog_mpi.data.streams.node_rows import NodeRows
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
        super().__init__(shards, nodes, NodeRows.whole(shards, places), labels, scaling, usual_batch)
        rounds = np.maximum(rows.ticks - timeline.first, 0)
        self._timeline = timeline
        # One ascending key for all hosted rows, so that one search finds every node's bounds.
        self._end, self._offsets = int(rounds.max(initial=0)) + 1, rows.offsets
        self._bases = np.arange(len(nodes)) * self._end
        self._keys = np.repeat(self._bases, self.lengths) + rounds
        self._sorted_rounds = np.sort(rounds)

    def spans(self, first: int, count: int, rows: slice) -> tuple[Array, Array, Array | None]:
        rounds = np.minimum(np.arange(first, first + count + 1), self._end)
        edges = np.searchsorted(self._keys, self._bases[rows, None] + rounds)
        bounds = edges - edges[:, :1]
        return self.starts[rows] + edges[:, 0] - self._offsets[:-1][rows], bounds[:, -1].copy(), bounds

    def samples_until(self, rounds: Array) -> Array:
        edges = np.searchsorted(self._keys, self._bases[:, None] + np.minimum(rounds, self._end))
        return edges - self._offsets[:-1, None]

    def _locate_packed(self, first: int, count: int) -> tuple[Array, Array | None, Array, Array]:
        starts, counts, bounds = self.spans(first, count, slice(None))
        found = joined_ranges(starts, counts)
        return counts, bounds, np.arange(max(1, len(found)))[None] < len(found), found

    def read_chunk(self, first: int, count: int) -> Samples:
        return self._samples(slice(None), *self._locate_packed(first, count))

    def read_sparse(self, first: int, count: int) -> SparseSamples:
        starts, _, _ = self.spans(first, count, slice(None))
        counts, bounds, real, found = self._locate_packed(first, count)
        rows = np.resize(joined_ranges(starts, counts + 1), real.size + len(counts))
        return SparseSamples(self._sparse_features(self.shards.csr, rows), self._targets(found, real), counts, bounds)

    def _chunk_rows(self, first: int, count: int) -> Array:
        return self._locate_packed(first, count)[3]

    def sources(self, first: int, count: int) -> dict[str, Array]:
        times = self.shards.times[self._chunk_rows(first, count)]
        return super().sources(first, count) | {"time": self._timeline.as_shown(times)}

    def usual_rounds(self, first: int, count: int) -> int:
        rounds = self._sorted_rounds
        beyond = np.searchsorted(rounds, first) + BURST_FACTOR * count * self.batch * len(self.nodes)
        return count if beyond >= len(rounds) else min(count, max(1, int(rounds[beyond]) - first))

    def node_groups(self, spans: list[range], size: int) -> Iterator[slice]:
        """A node with a burst stands alone."""
        has_burst = np.zeros(len(self.nodes), dtype=bool)
        for span in spans if size > 1 else []:
            has_burst |= self.spans(span.start, len(span), slice(None))[1] > BURST_FACTOR * len(span) * self.batch
        return isolating_slices(has_burst, size)
