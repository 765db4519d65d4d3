"""A stream whose rounds are ticks of a clock, so that a node has any number of rows in a round."""

from collections.abc import Iterator

import numpy as np

from dog_mpi.arrays import Array, isolating_slices
from dog_mpi.data.columns.timeline import Timeline, ticks_of
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.streams.base import BURST_FACTOR
from dog_mpi.data.streams.node_rows import Located, NodeRows
from dog_mpi.data.streams.stored import StoredStream


class RowTicks:
    """The tick of each row of the hosted nodes, node by node. Within a node they never fall."""

    def __init__(self, shards: Shards, places: Array, tick: float) -> None:
        hosted = NodeRows.whole(shards, places)
        self.offsets, self.rows = np.append(0, hosted.lengths.cumsum()), hosted.joined()
        self.times = shards.times[self.rows]
        self.ticks = ticks_of(self.times, tick)

    def batch_sizes(self) -> Array:
        """The number of rows in each tick in which a node has any."""
        changes = np.flatnonzero(np.diff(self.ticks)) + 1
        return np.diff(np.union1d(changes, self.offsets))


class TimedStream(StoredStream):
    def __init__(self, plain: StoredStream, rows: RowTicks, timeline: Timeline, scored_from: int | None = None) -> None:
        """`plain` has the same rows, in the usual batch. Those from before the timeline are in the first round.

        Rows from before the tick `scored_from` count as unlabelled.
        """
        unlabelled = plain.may_lack_labels or scored_from is not None
        super().__init__(plain.shards, plain.nodes, plain._rows, plain._labels, plain._scaling, plain.batch, unlabelled)
        rounds = np.maximum(rows.ticks - timeline.first, 0)
        self._timeline, self._scored_from = timeline, scored_from
        # One ascending key for all hosted rows, so that one search finds every node's bounds.
        self._end, self._offsets = int(rounds.max(initial=0)) + 1, rows.offsets
        self._bases = np.arange(len(self.nodes)) * self._end
        self._keys = np.repeat(self._bases, self.lengths) + rounds
        self._sorted_rounds = np.sort(rounds)

    def spans(self, first: int, count: int, rows: slice) -> tuple[Array, Array, Array | None]:
        played = self._rows_until(np.arange(first, first + count + 1), rows)
        bounds = played - played[:, :1]
        return self.starts[rows] + played[:, 0], bounds[:, -1].copy(), bounds

    def _rows_until(self, rounds: Array, rows: slice) -> Array:
        edges = np.searchsorted(self._keys, self._bases[rows, None] + np.minimum(rounds, self._end))
        return edges - self._offsets[:-1][rows, None]

    def _locate_chunk(self, first: int, count: int) -> Located:
        """The round loop gets them packed."""
        starts, counts, bounds = self.spans(first, count, slice(None))
        return Located(NodeRows(starts, counts), bounds, (1, max(1, int(counts.sum()))))

    def _are_samples(self, found: Array) -> Array:
        flags, first = super()._are_samples(found), self._scored_from
        return flags if first is None else flags & (ticks_of(self.shards.times[found], self._timeline.tick) >= first)

    def sources(self, first: int, count: int) -> dict[str, Array]:
        times = self.shards.times[self._locate_chunk(first, count).rows.joined()]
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
