"""A stream that goes through its rows several times."""

import copy

import numpy as np

from dog_mpi.arrays import Array, joined_ranges
from dog_mpi.data.streams.node_rows import Located, NodeRows
from dog_mpi.data.streams.stored import StoredStream
from dog_mpi.kernels.threefry import Purpose


class MultiPassStream(StoredStream):
    """All nodes begin a pass in the same round. A node's last batch may be partial, and it then waits for the others.

    The first pass has the stored order, and each later one a keyed shuffle. Only one order is kept for each node.
    """

    pass_rounds: int

    def __init__(self, once: StoredStream, pass_rounds: int, passes: int, seed: int) -> None:
        """`once` goes through the rows a single time."""
        listed = NodeRows.from_list(once._rows.joined(), once.lengths)
        super().__init__(once.shards, once.nodes, listed, once._labels, once._scaling, once.batch, once.may_lack_labels)
        self.pass_rounds, self._passes, self._seed, self._stored = pass_rounds, passes, seed, once._rows
        self._listed_passes = np.zeros_like(once.lengths)  # For each node, the pass whose order is listed.

    def follower(self) -> "MultiPassStream":
        """With an order of its own, since it may be in another pass."""
        other = copy.copy(self)
        other._rows, other._listed_passes = copy.deepcopy((self._rows, self._listed_passes))
        return other

    def _rows_until(self, rounds: Array, rows: slice) -> Array:
        passes, within = np.divmod(np.minimum(rounds, self._passes * self.pass_rounds), self.pass_rounds)
        return passes * self.lengths[rows, None] + super()._rows_until(within, rows)

    def _locate_rows(self, first: int, count: int, rows: slice) -> Located:
        """There are always bounds: they choose the scorer's kernel, which must not depend on a rank's other nodes."""
        starts, lengths = self.starts[rows], self.lengths[rows]
        played = self._rows_until(np.arange(first, first + count + 1), rows)
        bounds = played - played[:, :1]
        counts = bounds[:, -1].copy()
        found, filled = np.empty(counts.sum(), dtype=np.int64), counts.cumsum() - counts
        for number in range(first // self.pass_rounds, min((first + count - 1) // self.pass_rounds + 1, self._passes)):
            self._list_pass(number, rows)
            begin, end = (np.minimum(np.maximum(played[:, edge] - number * lengths, 0), lengths) for edge in (0, -1))
            found[joined_ranges(filled, end - begin)] = self._rows.at(joined_ranges(starts + begin, end - begin))
            filled += end - begin
        return Located(NodeRows.from_list(found, counts), bounds, (len(counts), self._padded_length(count, counts)))

    def _list_pass(self, number: int, rows: slice) -> None:
        stale = np.flatnonzero(self._listed_passes[rows] != number) + (rows.start or 0)
        if len(stale) and (listed := self._rows.listed) is not None:
            stored = self._stored.of(stale)
            order = (
                stored.shuffled(self.nodes[stale], self._seed, Purpose.PASSES, number) if number else stored.joined()
            )
            listed[joined_ranges(self.starts[stale], stored.lengths)] = order
            self._listed_passes[stale] = number
