"""A stream that goes through its rows several times."""

import copy

import numpy as np

from dog_mpi.arrays import Array, joined_ranges
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.samples import Located
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.streams.node_rows import NodeRows
from dog_mpi.data.streams.stored import StoredStream
from dog_mpi.kernels.threefry import Purpose


class MultiPassStream(StoredStream):
    """All nodes begin a pass in the same round. A node's last batch may be partial, and it then waits for the others.

    The first pass has the stored order, and each later one a keyed shuffle. Only one order is kept for each node.
    """

    pass_rounds: int

    def __init__(
        self,
        shards: Shards,
        nodes: Array,
        rows: NodeRows,
        labels: Labels,
        scaling: Scaling,
        batch: int,
        may_lack_labels: bool,
        pass_rounds: int,
        passes: int,
        seed: int,
    ) -> None:
        listed = NodeRows.from_list(rows.joined(), rows.lengths)
        super().__init__(shards, nodes, listed, labels, scaling, batch, may_lack_labels)
        self.pass_rounds, self._passes, self._seed, self._stored = pass_rounds, passes, seed, rows
        self._listed_passes = np.zeros(len(nodes), dtype=np.int64)  # For each node, the pass whose order is listed.

    def follower(self) -> "MultiPassStream":
        """With an order of its own, since it may be in another pass."""
        other = copy.copy(self)
        other._rows, other._listed_passes = copy.deepcopy((self._rows, self._listed_passes))
        return other

    def _rows_until(self, rounds: Array) -> Array:
        return self._played(rounds, self.lengths)

    def _played(self, rounds: Array, lengths: Array) -> Array:
        passes, within = np.divmod(np.minimum(rounds, self._passes * self.pass_rounds), self.pass_rounds)
        return passes * lengths[:, None] + np.minimum(within * self.batch, lengths[:, None])

    def _locate_rows(self, first: int, count: int, rows: slice) -> Located:
        """There are always bounds: they choose the scorer's kernel, which must not depend on a rank's other nodes."""
        starts, lengths = self.starts[rows], self.lengths[rows]
        played = self._played(np.arange(first, first + count + 1), lengths)
        bounds = played - played[:, :1]
        counts = bounds[:, -1].copy()
        found, filled = np.empty(counts.sum(), dtype=np.int64), counts.cumsum() - counts
        for number in range(first // self.pass_rounds, min((first + count - 1) // self.pass_rounds + 1, self._passes)):
            self._list_pass(number, rows)
            begin, end = (np.minimum(np.maximum(played[:, edge] - number * lengths, 0), lengths) for edge in (0, -1))
            found[joined_ranges(filled, end - begin)] = self._rows.at(joined_ranges(starts + begin, end - begin))
            filled += end - begin
        return Located(counts, bounds, np.arange(self._padded_length(count, counts)) < counts[:, None], found)

    def _list_pass(self, number: int, rows: slice) -> None:
        stale = np.flatnonzero(self._listed_passes[rows] != number) + (rows.start or 0)
        if len(stale) and (listed := self._rows.listed) is not None:
            stored = self._stored.of(stale)
            order = (
                stored.shuffled(self.nodes[stale], self._seed, Purpose.PASSES, number) if number else stored.joined()
            )
            listed[joined_ranges(self.starts[stale], stored.lengths)] = order
            self._listed_passes[stale] = number
