"""Samples as the rest of the package sees them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dog_mpi.arrays import Array

TILE_VALUES = 1 << 17  # A megabyte, which stays in cache.
NARROW = 128  # Up to this width, tiles are always dense Blocks.


@dataclass
class Block:
    """The same stretch of several nodes' streams. Each node's first `counts` samples are real; the rest is padding."""

    features: Array  # (nodes, samples, width)
    labels: Array  # (nodes, samples)
    counts: Array  # (nodes,)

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


class Tile(Protocol):
    """What a pass over the data needs of a Block; sparse data provides it without becoming dense."""

    labels: Array
    counts: Array

    @property
    def real(self) -> Array: ...
    def scores(self, model: Array) -> Array: ...
    def weighted_sums(self, weights: Array) -> Array: ...
    def squares(self) -> Array: ...
    def moments(self, centre: Array) -> Array: ...


class Stream:
    """The samples of the nodes that one rank hosts."""

    nodes: Array
    width: int
    replayable = True
    has_sparse_tiles = False

    def read(self, first: int, count: int, rows: slice = slice(None)) -> Block:
        """Samples `first` to `first + count - 1` of the hosted nodes in `rows`."""
        raise NotImplementedError

    def cheap_length(self, values: int) -> int:
        """How many samples of every hosted node can be read at once, with room for so many values."""
        return values // (len(self.nodes) * self.width)

    def available(self, first: int, count: int) -> int:
        """How many of these samples the longest hosted stream has. Asked only where that is not known beforehand."""
        return count

    def tile(self, first: int, count: int, rows: slice) -> Tile:
        return self.read(first, count, rows)

    def groups(self, length: int, term_size: int) -> Iterator[Iterator[tuple[int, Tile]]]:
        """One pass over each node's first `length` samples: for each group of nodes, its tiles and their starts.

        Tiles are cut in the same places on any layout, so a node's sum never depends on it.
        """
        fits = 1 << 14 if self.has_sparse_tiles else TILE_VALUES // self.width
        span = min(length, max(1, fits))
        size = 1 if self.has_sparse_tiles else max(1, TILE_VALUES // max(span * self.width, term_size))
        for start in range(0, len(self.nodes), size):
            yield self._tiles(length, span, slice(start, start + size))

    def _tiles(self, length: int, span: int, rows: slice) -> Iterator[tuple[int, Tile]]:
        for first in range(0, length, span):
            tile = self.tile(first, min(span, length - first), rows)
            yield first, tile
            if not tile.counts.any():
                return
