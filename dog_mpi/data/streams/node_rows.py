"""Which rows of the shards each node of a stream has, and keyed shuffles of them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array, joined_ranges
from dog_mpi.data.shards.format import Shards
from dog_mpi.kernels import draw_pairs

SORTED_AT_ONCE = 1 << 14  # Short nodes are shuffled together, about so many rows at a time.


class NodeRows(NamedTuple):
    """Each node has a stretch of `listed`, which names rows of the shards. Without it, a stretch of the shards."""

    starts: Array
    lengths: Array
    listed: Array | None = None

    @classmethod
    def whole(cls, shards: Shards, places: Array) -> "NodeRows":
        """All rows of the nodes that have these numbers within the shards."""
        return cls(shards.offsets[places], shards.offsets[places + 1] - shards.offsets[places])

    @classmethod
    def from_list(cls, listed: Array, lengths: Array) -> "NodeRows":
        """From one node's rows after another's."""
        return cls.in_turn(lengths)._replace(listed=listed)

    @classmethod
    def in_turn(cls, lengths: Array) -> "NodeRows":
        """Within a table that has just one node's rows after another's."""
        return cls(lengths.cumsum() - lengths, lengths)

    def at(self, positions: Array) -> Array:
        """The rows of the shards at these positions, which count as `starts` do."""
        return positions if self.listed is None else self.listed[positions]

    def joined(self) -> Array:
        """One node's rows after another's."""
        return self.at(joined_ranges(self.starts, self.lengths))

    def of(self, chosen: Array | slice) -> "NodeRows":
        """Those of some of the nodes."""
        return NodeRows(self.starts[chosen], self.lengths[chosen], self.listed)

    def shuffled(self, nodes: Array, seed: int, purpose: int, time: int = 0) -> Array:
        """Like `joined`, with each node's rows sorted by a draw that is keyed by the node and the row's place.

        So a node's order depends neither on the other nodes, nor on what its rows hold, nor on NumPy's generators.
        """
        rows, firsts = self.joined(), self.lengths.cumsum() - self.lengths
        cuts = np.flatnonzero(np.diff(firsts // SORTED_AT_ONCE)) + 1
        for first, end in pairwise([0, *cuts.tolist(), len(nodes)]):
            lengths = self.lengths[first:end]
            owners, places = np.repeat(np.arange(end - first), lengths), joined_ranges(0 * lengths, lengths)
            draws = draw_pairs(nodes[first:end][owners].astype(np.int64), places, time, seed, purpose)
            own = rows[firsts[first] : firsts[first] + len(places)]
            own[:] = own[np.argsort(owners << 32 | (draws * 2.0**32).astype(np.int64), kind="stable")]
        return rows


class Located(NamedTuple):
    """Where the rows of some rounds are, before they are read."""

    rows: NodeRows
    bounds: Array | None  # As in Samples.
    shape: tuple[int, int]  # That of their labels, once they are padded or packed.

    @property
    def counts(self) -> Array:
        return self.rows.lengths
