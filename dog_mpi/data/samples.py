"""Samples as the rest of the package sees them."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from dog_mpi.arrays import Array, Matrix, SparseRows, first_places


class _Layout:
    """Where several nodes' samples lie in arrays such as `labels`, which are either padded or packed.

    Padded, they have a row for each node, of which the first `counts` samples are real. Packed, they have one row,
    with one node's samples after another's. That suits rounds in which one node has far more samples than the others.
    """

    labels: Array
    counts: Array

    @property
    def is_packed(self) -> bool:
        return len(self.labels) != len(self.counts)

    @property
    def real(self) -> Array:
        return (
            np.arange(self.labels.shape[1])
            < (self.counts.sum(keepdims=True) if self.is_packed else self.counts)[:, None]
        )

    @property
    def firsts(self) -> Array:
        return first_places(self.labels, self.counts)

    def node_sums(self, values: Array) -> Array:
        """Each node's sum over its real samples, of values that are laid out as `labels`."""
        if not self.is_packed:
            return np.where(self.real, values, 0).sum(axis=1)
        return np.bincount(np.repeat(np.arange(len(self.counts)), self.counts), values[self.real], len(self.counts))

    def for_each_sample(self, values: Array) -> Array:
        """Given a value for each node: that of each sample's node, laid out to go with `labels`."""
        return np.resize(np.repeat(values, self.counts), self.labels.shape) if self.is_packed else values[:, None]


@dataclass
class Samples(_Layout):
    """The same stretch of several nodes' streams. Only the round loop is given packed ones, and those have `bounds`."""

    features: Array  # (nodes, samples, width)
    labels: Array  # (nodes, samples)
    counts: Array  # (nodes,)
    # Where rounds differ in size: (nodes, rounds + 1). In its k-th round, node i has its samples from bounds[i, k] up
    # to bounds[i, k + 1]. Without bounds, every round has the stream's batch.
    bounds: Array | None = None

    def squares(self) -> Array:
        """Each node's sum of squares of each feature."""
        return self.moments(np.zeros(1))[:, 2]

    def squared_lengths(self) -> Array:
        """Of each sample's features."""
        return np.einsum("nsj,nsj->ns", self.features, self.features)

    def moments(self, centre: Array) -> Array:
        """(nodes, 3, width): for each feature, the values present, and the sums of value - centre and its square.

        `centre` is (width,) for all nodes, or (nodes, 1, width).
        """
        deviations = np.subtract(self.features, centre, order="C")
        deviations[~self.real] = 0
        sums = _in_order_sums(deviations)
        counts = np.broadcast_to(self.real.sum(axis=1, keepdims=True), sums.shape)
        if np.isnan(sums).any():  # Looking for missing values takes most of the time, and most data has none.
            missing = self.real[:, :, None] & np.isnan(self.features)
            deviations[missing] = 0
            counts, sums = counts - missing.sum(axis=1), _in_order_sums(deviations)
        return np.stack([counts, sums, _in_order_sums(np.square(deviations, out=deviations))], axis=1)


@dataclass
class SparseSamples(_Layout):
    """Samples whose rows stay sparse, for the round loop."""

    features: SparseRows
    labels: Array
    counts: Array
    bounds: Array | None = None


class Unlabelled(NamedTuple):
    """The rows without a label in some rounds. They are predicted, but are no samples to score or learn."""

    flags: Array  # Marks them among all rows of those rounds, which come node by node.
    owners: Array  # For each, its node's place among the hosted ones,
    rounds: Array  # its round, counted from the first of those,
    features: Array  # and its features.


class InRounds(Protocol):
    """What says which of several nodes' samples fall in each round, as in `Samples`."""

    @property
    def counts(self) -> Array: ...
    @property
    def bounds(self) -> Array | None: ...


class Tile(Protocol):
    """What a pass over the data needs of some Samples. Sparse data provides it without becoming dense."""

    labels: Array
    counts: Array
    bounds: Array | None

    @property
    def features(self) -> Matrix:
        """(nodes, samples, width). It may be no array, but `@` multiplies it by one, on either side."""

    @property
    def real(self) -> Array: ...
    def squares(self) -> Array: ...
    def squared_lengths(self) -> Array: ...
    def moments(self, centre: Array) -> Array: ...


def _in_order_sums(values: Array) -> Array:
    """Over the samples. NumPy would add up a lone feature pairwise, and then the padding would change the rounding."""
    return values.sum(axis=1) if values.shape[2] > 1 else values.cumsum(axis=1)[:, -1]


def round_bounds(samples: InRounds, rounds: int, batch: int) -> Array:
    """Their `bounds`, also where the rounds are even."""
    return even_bounds(samples.counts, rounds, batch) if samples.bounds is None else samples.bounds


def places_in_bounds(bounds: Array, flags: Array) -> tuple[Array, Array]:
    """The node's place and the round of each flagged row. The flags go node by node, over the rows in the bounds."""
    sizes = np.diff(bounds)
    return np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel())[flags], sizes.shape[1])


def bounds_of_flagged(bounds: Array, flags: Array) -> Array:
    """The bounds once only the flagged rows are left."""
    counts = bounds[:, -1]
    so_far = np.append(0, flags.cumsum())[(counts.cumsum() - counts)[:, None] + bounds]
    return so_far - so_far[:, :1]


def even_bounds(counts: Array, rounds: int, batch: int) -> Array:
    return np.minimum(np.arange(rounds + 1) * batch, counts[:, None])


def sample_rounds(tile: Tile | SparseSamples, batch: int) -> Array:
    """Laid out as `labels`: each sample's round, counted from the tile's first. Padding counts as the first's."""
    if tile.bounds is None:
        return np.arange(tile.labels.shape[1]) // batch * tile.real
    rounds, sizes = np.zeros(tile.labels.shape, dtype=np.int64), np.diff(tile.bounds)
    rounds[tile.real] = np.repeat(np.tile(np.arange(sizes.shape[1]), len(sizes)), sizes.ravel())
    return rounds
