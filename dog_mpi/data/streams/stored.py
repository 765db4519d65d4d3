"""Streams that read shards."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dog_mpi.arrays import Array, Sparse, SparseRows, joined_ranges
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.samples import (
    Located,
    Samples,
    SparseSamples,
    Tile,
    Unlabelled,
    bounds_of_flagged,
    places_in_bounds,
    round_bounds,
)
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.streams.base import NARROW, TILE_VALUES, Stream
from dog_mpi.data.streams.node_rows import NodeRows


class StoredStream(Stream):
    """A row without a label keeps its place in its round, but is no sample."""

    def __init__(
        self,
        shards: Shards,
        nodes: Array,
        rows: NodeRows,
        labels: Labels,
        scaling: Scaling,
        batch: int = 1,
        may_lack_labels: bool = False,
    ) -> None:
        self.shards, self._rows, self._labels, self._scaling = shards, rows, labels, scaling
        self.nodes, self.width, self.batch = nodes, shards.manifest.schema.width + scaling.intercept, batch
        self.has_sparse_tiles = shards.manifest.sparse and self.width > NARROW
        self.has_sparse_samples = self.has_sparse_tiles and scaling.centre is None and scaling.fill is None
        self.starts, self.lengths = rows.starts, rows.lengths
        self.may_lack_labels = may_lack_labels
        self._is_contiguous = rows.listed is None and not may_lack_labels  # Whether a node's samples are one stretch.

    def spans(self, first: int, count: int, rows: slice) -> tuple[Array, Array, Array | None]:
        """For these rounds: each node's first position in its `NodeRows`, its number of rows, and their `bounds`."""
        skipped = first * self.batch
        return self.starts[rows] + skipped, np.clip(self.lengths[rows] - skipped, 0, count * self.batch), None

    def samples_until(self, rounds: Array) -> Array:
        if not self.may_lack_labels:
            return self._rows_until(rounds, slice(None))
        stretches = pairwise([0, *rounds.tolist()])
        return np.cumsum([self._locate(first, end - first, slice(None)).counts for first, end in stretches], axis=0).T

    def _rows_until(self, rounds: Array, rows: slice) -> Array:
        return np.minimum(rounds * self.batch, self.lengths[rows, None])

    @property
    def largest_round(self) -> int:
        return min(self.batch, self.shards.manifest.longest)

    def cheap_rounds(self, values: int) -> int:
        is_one_stretch = len(self.nodes) == 1 and self._is_contiguous
        is_view = is_one_stretch and not self.shards.manifest.sparse and self._scaling.changes_nothing
        return super().cheap_rounds(64 * values if is_view else values)  # A view takes room only once it is padded.

    def _padded_length(self, rounds: int, counts: Array) -> int:
        return rounds * self.largest_round

    def _locate_rows(self, first: int, count: int, rows: slice) -> Located:
        starts, counts, bounds = self.spans(first, count, rows)
        places = np.arange(self._padded_length(count, counts) if bounds is None else max(1, counts.max()))
        real = places < counts[:, None]
        found = starts[:, None] + places
        return Located(counts, bounds, real, self._rows.at(found.ravel() if real.all() else found[real]))

    def _locate_chunk(self, first: int, count: int) -> Located:
        return self._locate_rows(first, count, slice(None))

    def _locate(self, first: int, count: int, rows: slice) -> Located:
        return self._only_samples(self._locate_rows(first, count, rows), count)

    def _are_samples(self, found: Array) -> Array:
        return ~np.isnan(self.shards.labels[found])

    def _only_samples(self, rows: Located, rounds: int) -> Located:
        if not self.may_lack_labels:
            return rows
        flags = self._are_samples(rows.found)
        bounds = bounds_of_flagged(round_bounds(rows, rounds, self.batch), flags)
        counts = bounds[:, -1].copy()
        lengths = counts if len(rows.real) == len(counts) else counts.sum(keepdims=True)
        return Located(counts, bounds, np.arange(rows.real.shape[1]) < lengths[:, None], rows.found[flags])

    def read_rounds(self, first: int, count: int, rows: slice = slice(None)) -> Samples:
        return self._samples(rows, self._locate(first, count, rows))

    def read_chunk(self, first: int, count: int) -> Samples:
        return self._samples(slice(None), self._only_samples(self._locate_chunk(first, count), count))

    def unlabelled(self, first: int, count: int) -> Unlabelled:
        rows = self._locate_chunk(first, count)
        flags = ~self._are_samples(rows.found)
        owners, rounds = places_in_bounds(round_bounds(rows, count, self.batch), flags)
        counts = np.bincount(owners, minlength=len(self.nodes))
        return Unlabelled(flags, owners, rounds, self._features(slice(None), counts, rows.found[flags]))

    def _samples(self, rows: slice, located: Located) -> Samples:
        counts, bounds, real, found = located
        return Samples(_padded(self._features(rows, counts, found), real), self._targets(found, real), counts, bounds)

    def _features(self, rows: slice, counts: Array, found: Array) -> Array:
        if self.shards.manifest.sparse:
            values = self._sparse_rows(found).toarray()
        elif len(counts) == 1 and counts[0] and self._is_contiguous:
            values = self.shards.features[found[0] : found[-1] + 1]  # No copy.
        else:
            values = self.shards.features.take(found, axis=0)  # Much faster than an index, for short rows.
        return self._scaling_of(rows, counts).apply(values)

    def _scaling_of(self, rows: slice, counts: Array) -> Scaling:
        """For so many samples of each of these hosted nodes."""
        if not self._scaling.is_per_node:
            return self._scaling
        first = rows.start or 0
        return self._scaling.of(first if len(counts) == 1 else first + np.repeat(np.arange(len(counts)), counts))

    def _targets(self, found: Array, real: Array) -> Array:
        return _padded(self._labels.targets(self.shards.labels.take(found)), real)

    def tile(self, first: int, count: int, rows: slice) -> Tile:
        if not self.has_sparse_tiles:
            return self.read_rounds(first, count, rows)
        counts, bounds, _, found = self._locate(first, count, rows)
        labels = self._targets(found, np.ones((1, len(found)), dtype=bool))
        return SparseTile(self._sparse_rows(found), self._scaling_of(rows, counts), labels, counts, bounds)

    def read_sparse(self, first: int, count: int) -> SparseSamples:
        counts, bounds, real, found = self._only_samples(self._locate_chunk(first, count), count)
        if self._is_contiguous:
            csr, firsts = self.shards.csr, self.spans(first, count, slice(None))[0] * (counts > 0)
        else:
            csr, firsts = self._copied_csr(found), counts.cumsum() - counts
        if len(real) == len(counts):
            rows = firsts[:, None] + np.minimum(np.arange(real.shape[1] + 1), counts[:, None])
        else:  # They are packed.
            rows = np.resize(joined_ranges(firsts, counts + 1), real.size + len(counts))
        values, columns, starts = csr
        features = SparseRows(starts[rows].astype(np.int64), columns, values, self.width, self._scaling.intercept)
        return SparseSamples(features, self._targets(found, real), counts, bounds)

    def sources(self, first: int, count: int) -> dict[str, Array]:
        return self.shards.sources(self._locate_chunk(first, count).found)

    def _copied_csr(self, found: Array) -> tuple[Array, ...]:
        """Like the shards' `csr`, of only these rows."""
        values, indices, starts = self.shards.csr
        lengths = starts[found + 1] - starts[found]
        entries = joined_ranges(starts[found], lengths)
        return values[entries], indices[entries], np.concatenate([[0], np.cumsum(lengths)])

    def _sparse_rows(self, found: Array) -> Sparse:
        from scipy.sparse import csr_array

        return csr_array(self._copied_csr(found), shape=(len(found), self.shards.manifest.schema.width))


class RawStream(StoredStream):
    """For passes in which rounds mean nothing. A short node is not padded to the length of the longest one."""

    def _padded_length(self, rounds: int, counts: Array) -> int:
        return max(1, counts.max())

    def _targets(self, found: Array, real: Array) -> Array:
        """These passes are over the features of all rows, also of those without a label."""
        return np.ones(real.shape)

    def largest_value(self) -> tuple[float, int, int]:
        """The hosted value that is largest in size, its row in the shards, and its column."""
        largest, size = (0.0, 0, 0), max(1, 8 * TILE_VALUES // self.width)
        for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True):
            for first in range(start, start + length, size):
                rows = self._rows.at(np.arange(first, min(first + size, start + length)))
                values = self._features(slice(None), np.array([len(rows)]), rows)
                row, column = np.unravel_index(np.abs(np.nan_to_num(values)).argmax(), values.shape)
                if abs(values[row, column]) > abs(largest[0]):
                    largest = float(values[row, column]), int(rows[row]), int(column)
        return largest


def _padded(values: Array, real: Array) -> Array:
    shape = *real.shape, *values.shape[1:]
    if len(values) == real.size:
        return values.reshape(shape)
    padded = np.ones(shape)  # 1 is a valid target for every loss.
    padded[real] = values
    return padded


@dataclass
class ScaledRows:
    """Multiplies as the scaled rows, (1, samples, width), would. Centring them would fill the matrix."""

    matrix: Sparse
    centre: Array | float
    scale: Array | float
    intercept: bool

    __array_ufunc__ = None  # So that NumPy leaves `array @ rows` to this class.

    def __matmul__(self, columns: Array) -> Array:
        weights = columns.T[:, : self.matrix.shape[1]] / self.scale
        bias = columns[-1] * self.intercept - (weights * self.centre).sum(axis=1)
        return (self.matrix @ weights.T + bias)[None]

    def __rmatmul__(self, rows: Array) -> Array:
        weights = rows[0].T
        totals = weights.sum(axis=0)[:, None]
        sums = ((self.matrix.T @ weights).T - totals * self.centre) / self.scale
        return (np.hstack([sums, totals]) if self.intercept else sums)[None]


@dataclass
class SparseTile:
    """One node's real samples."""

    matrix: Sparse
    scaling: Scaling
    labels: Array
    counts: Array
    bounds: Array | None = None

    def __post_init__(self) -> None:
        matrix, (intercept, centre, scale, fill, _) = self.matrix, self.scaling
        if fill is not None:
            matrix.data = np.where(np.isnan(matrix.data), fill[matrix.indices], matrix.data)
        self.features = ScaledRows(matrix, 0 if centre is None else centre, 1 if scale is None else scale, intercept)

    @property
    def real(self) -> Array:
        return np.ones(self.labels.shape, dtype=bool)

    def squares(self) -> Array:
        squares = self.moments(self.features.centre + np.zeros(self.matrix.shape[1]))[0, 2] / self.features.scale**2
        return (np.append(squares, self.counts) if self.scaling.intercept else squares)[None]

    def squared_lengths(self) -> Array:
        matrix, zero = self.matrix, np.zeros(self.matrix.shape[1])
        centre, scale = self.features.centre + zero, self.features.scale + zero
        terms = matrix.copy()  # What each stored value adds to the squared length of a row of zeros.
        terms.data = matrix.data * (matrix.data - 2 * centre[matrix.indices]) / scale[matrix.indices] ** 2
        return np.maximum(terms.sum(axis=1) + ((centre / scale) ** 2).sum(), 0)[None] + self.scaling.intercept

    def moments(self, centre: Array) -> Array:
        (rows, width), columns, centre = self.matrix.shape, self.matrix.indices, centre.ravel()
        present = ~np.isnan(self.matrix.data)
        deviations = np.where(present, self.matrix.data - centre[columns], 0)
        zeros = rows - np.bincount(columns, minlength=width)
        stored = [np.bincount(columns, terms, width) for terms in (present, deviations, deviations**2)]
        return (np.array(stored) + zeros * (-centre) ** np.arange(3)[:, None])[None]
