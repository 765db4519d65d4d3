"""Samples as the rest of the package sees them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dog_mpi.arrays import Array, SparseRows

TILE_VALUES = 1 << 17  # A megabyte, which stays in cache.
NARROW = 128  # Up to this width, tiles are always dense Blocks.


@dataclass
class Block:
    """The same stretch of several nodes' streams. Each node's first `counts` samples are real; the rest is padding."""

    features: Array  # (nodes, samples, width)
    labels: Array  # (nodes, samples)
    counts: Array  # (nodes,)
    # Where rounds differ in size: (nodes, rounds + 1). In its k-th round, node i has the samples from bounds[i, k] up
    # to bounds[i, k + 1]. Without bounds, every round has the stream's batch.
    bounds: Array | None = None

    @property
    def real(self) -> Array:
        return np.arange(self.labels.shape[1]) < self.counts[:, None]

    def scores(self, model: Array) -> Array:
        """(nodes, samples, outputs), for a model of shape (outputs, width)."""
        return self.features @ model.T

    def weighted_sums(self, weights: Array) -> Array:
        """Each node's sums of its samples, (nodes, outputs, width), for weights like the scores."""
        return weights.mT @ self.features

    def squares(self) -> Array:
        """Each node's sum of squares of each feature."""
        return self.moments(np.zeros(1))[:, 2]

    def moments(self, centre: Array) -> Array:
        """(nodes, 3, width): for each feature, the values present, and the sums of value - centre and its square."""
        present = self.real[:, :, None] & ~np.isnan(self.features)
        deviations = np.where(present, self.features - centre, 0)
        return np.stack([present.sum(axis=1), deviations.sum(axis=1), (deviations**2).sum(axis=1)], axis=1)


@dataclass
class SparseBlock:
    """A Block whose rows stay sparse, for the loop."""

    features: SparseRows
    labels: Array
    counts: Array
    bounds: Array | None = None

    @property
    def real(self) -> Array:
        return np.arange(self.labels.shape[1]) < self.counts[:, None]


class Tile(Protocol):
    """What a pass over the data needs of a Block; sparse data provides it without becoming dense."""

    labels: Array
    counts: Array
    bounds: Array | None

    @property
    def real(self) -> Array: ...
    def scores(self, model: Array) -> Array: ...
    def weighted_sums(self, weights: Array) -> Array: ...
    def squares(self) -> Array: ...
    def moments(self, centre: Array) -> Array: ...


def round_bounds(tile: Tile | SparseBlock, rounds: int, batch: int) -> Array:
    """The tile's `bounds`, also where its rounds are even."""
    return np.minimum(np.arange(rounds + 1) * batch, tile.counts[:, None]) if tile.bounds is None else tile.bounds


def sample_rounds(tile: Tile | SparseBlock, batch: int) -> Array:
    """(nodes, samples): each sample's round, counted from the tile's first. Padding counts as the first round's."""
    if tile.bounds is None:
        return np.arange(tile.labels.shape[1]) // batch * tile.real
    rounds, sizes = np.zeros(tile.labels.shape, dtype=np.int64), np.diff(tile.bounds)
    rounds[tile.real] = np.repeat(np.tile(np.arange(sizes.shape[1]), len(sizes)), sizes.ravel())
    return rounds


class Stream:
    """The samples of the nodes that one rank hosts. Rounds count from 0 here."""

    nodes: Array
    width: int
    batch = 1  # A node's samples in a round. Where rounds differ in size, a usual number that all ranks agree on.
    replayable = True
    can_skip = True  # Whether its rounds can be read in any order.
    has_sparse_tiles = False
    has_sparse_blocks = False  # Whether `read_sparse` works.
    changed_node: int | None = None  # Of a replay: a node whose samples were not those that were played.

    def read_rounds(self, first: int, count: int, rows: slice = slice(None)) -> Block:
        """The samples of `count` rounds from `first` on, for the hosted nodes in `rows`."""
        raise NotImplementedError

    def tile(self, first: int, count: int, rows: slice) -> Tile:
        """Like `read_rounds`, but sparse data stays sparse."""
        return self.read_rounds(first, count, rows)

    def read_sparse(self, first: int, count: int) -> SparseBlock:
        raise NotImplementedError

    @property
    def largest_round(self) -> int:
        """The most samples that a hosted node has in one round, as far as that is known."""
        return self.batch

    def checksums(self) -> Array | None:
        """Of each node's samples so far, from a source that might give others when asked again."""
        return None

    def seek(self, done: int, checksums: Array | None) -> None:
        """Go on after so many rounds, whose samples had these checksums."""

    def replay(self) -> "Stream":
        """The rounds that were played, for further passes."""
        return self

    def true_path(self, first: int, count: int) -> Array | None:
        """The best model of each of these rounds, (count, width), where the source knows it."""
        return None

    def cheap_rounds(self, values: int) -> int:
        """How many rounds of every hosted node can be read at once, with room for so many values."""
        return max(1, values // (len(self.nodes) * self.width * self.batch))

    def available(self, first: int, count: int) -> int:
        """How many of these rounds the longest hosted stream has. Asked only where that is not known beforehand."""
        return count

    def groups(self, rounds: int, term_size: int, thinning: int = 1) -> Iterator[Iterator[tuple[range, Tile]]]:
        """One pass over the first `rounds`: for each group of nodes, its tiles and their rounds.

        Tiles are cut in the same places on any layout, so a node's sum never depends on it. With a `thinning`, only
        about one round in so many is read.
        """
        samples = 1 << 16 if self.has_sparse_tiles else TILE_VALUES // self.width
        stride = min(rounds, max(thinning, samples // self.batch))
        length = max(1, stride // thinning)
        spans = [range(first, min(first + length, rounds)) for first in range(0, rounds, stride)]
        size = 1 if self.has_sparse_tiles else max(1, TILE_VALUES // max(length * self.batch * self.width, term_size))
        for start in range(0, len(self.nodes), size):
            yield self._tiles(spans, slice(start, start + size))

    def _tiles(self, spans: list[range], rows: slice) -> Iterator[tuple[range, Tile]]:
        for span in spans:
            tile = self.tile(span.start, len(span), rows)
            yield span, tile
            if tile.bounds is None and not tile.counts.any():
                return
