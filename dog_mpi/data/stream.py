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


def round_bounds(tile: Tile, rounds: int, batch: int) -> Array:
    """The tile's `bounds`, also where its rounds are even."""
    return np.minimum(np.arange(rounds + 1) * batch, tile.counts[:, None]) if tile.bounds is None else tile.bounds


def sample_rounds(tile: Tile, batch: int) -> Array:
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
    has_sparse_tiles = False

    def read_rounds(self, first: int, count: int, rows: slice = slice(None)) -> Block:
        """The samples of `count` rounds from `first` on, for the hosted nodes in `rows`."""
        raise NotImplementedError

    def tile(self, first: int, count: int, rows: slice) -> Tile:
        """Like `read_rounds`, but sparse data stays sparse."""
        return self.read_rounds(first, count, rows)

    def true_path(self, first: int, count: int) -> Array | None:
        """The best model of each of these rounds, (count, width), where the source knows it."""
        return None

    def cheap_rounds(self, values: int) -> int:
        """How many rounds of every hosted node can be read at once, with room for so many values."""
        return max(1, values // (len(self.nodes) * self.width * self.batch))

    def available(self, first: int, count: int) -> int:
        """How many of these rounds the longest hosted stream has. Asked only where that is not known beforehand."""
        return count

    def groups(self, rounds: int, term_size: int) -> Iterator[Iterator[tuple[int, Tile]]]:
        """One pass over the first `rounds`: for each group of nodes, its tiles and their first rounds.

        Tiles are cut in the same places on any layout, so a node's sum never depends on it.
        """
        samples = 1 << 14 if self.has_sparse_tiles else TILE_VALUES // self.width
        span = min(rounds, max(1, samples // self.batch))
        size = 1 if self.has_sparse_tiles else max(1, TILE_VALUES // max(span * self.batch * self.width, term_size))
        for start in range(0, len(self.nodes), size):
            yield self._tiles(rounds, span, slice(start, start + size))

    def _tiles(self, rounds: int, span: int, rows: slice) -> Iterator[tuple[int, Tile]]:
        for first in range(0, rounds, span):
            tile = self.tile(first, min(span, rounds - first), rows)
            yield first, tile
            if tile.bounds is None and not tile.counts.any():
                return
