"""Streams that read shards."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dog_mpi.arrays import Array, Sparse, SparseRows, first_places, joined_ranges
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.samples import (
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
from dog_mpi.data.streams.node_rows import Located, NodeRows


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
        self._shortest = int(rows.lengths.min()) if len(nodes) else 0
        self.may_lack_labels = may_lack_labels
        self._is_contiguous = rows.listed is None and not may_lack_labels  # Whether a node's samples are one stretch.

    def spans(self, first: int, count: int, rows: slice) -> tuple[Array, Array, Array | None]:
        """For these rounds: each node's first position in its `NodeRows`, its number of rows, and their `bounds`."""
        skipped, wanted, lengths = first * self.batch, count * self.batch, self.lengths[rows]
        if skipped + wanted <= self._shortest:
            return self.starts[rows] + skipped, np.full(len(lengths), wanted), None
        return self.starts[rows] + skipped, (lengths - skipped).clip(0, wanted), None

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
        length = self._padded_length(count, counts) if bounds is None else max(1, counts.max())
        return Located(NodeRows(starts, counts, self._rows.listed), bounds, (len(counts), length))

    def _locate_chunk(self, first: int, count: int) -> Located:
        return self._locate_rows(first, count, slice(None))

    def _locate(self, first: int, count: int, rows: slice) -> Located:
        return self._only_samples(self._locate_rows(first, count, rows), count)

    def _are_samples(self, found: Array) -> Array:
        return ~np.isnan(self.shards.labels[found])

    def _only_samples(self, located: Located, rounds: int) -> Located:
        if not self.may_lack_labels:
            return located
        flags = self._are_samples(found := located.rows.joined())
        bounds = bounds_of_flagged(round_bounds(located, rounds, self.batch), flags)
        return Located(NodeRows.from_list(found[flags], bounds[:, -1].copy()), bounds, located.shape)

    def read_rounds(self, first: int, count: int, rows: slice = slice(None)) -> Samples:
        return self._samples(rows, self._locate(first, count, rows))

    def read_chunk(self, first: int, count: int) -> Samples:
        return self._samples(slice(None), self._only_samples(self._locate_chunk(first, count), count))

    def unlabelled(self, first: int, count: int) -> Unlabelled:
        located = self._locate_chunk(first, count)
        flags = ~self._are_samples(found := located.rows.joined())
        owners, rounds = places_in_bounds(round_bounds(located, count, self.batch), flags)
        own = NodeRows.from_list(found[flags], np.bincount(owners, minlength=len(self.nodes)))
        (features,), _ = self._read(slice(None), own, (1, len(owners)))
        return Unlabelled(flags, owners, rounds, features)

    def _samples(self, rows: slice, located: Located) -> Samples:
        own, bounds, shape = located
        features, labels = self._read(rows, own, shape)
        return Samples(features, self._targets(labels, own.lengths, shape), own.lengths, bounds)

    def _read(self, rows: slice, own: NodeRows, shape: tuple[int, int]) -> tuple[Array, Array]:
        """As `Scaling.read`, for the hosted nodes in `rows`."""
        shards, scaling = self.shards, self._scaling_of(rows)
        if shards.manifest.sparse:
            dense = self._sparse_rows(found := own.joined()).toarray()
            return scaling.read(dense, shards.labels[found], NodeRows.in_turn(own.lengths), shape)
        if len(own.lengths) == 1 and own.lengths[0] == shape[1] and own.listed is None and scaling.changes_nothing:
            stretch = slice(own.starts[0], own.starts[0] + shape[1])
            return shards.features[None, stretch], shards.labels[stretch]  # No copy.
        return scaling.read(shards.features, shards.labels, own, shape)

    def _scaling_of(self, rows: slice | int) -> Scaling:
        return self._scaling.of(rows) if self._scaling.is_per_node else self._scaling

    def _targets(self, labels: Array, counts: Array, shape: tuple[int, int]) -> Array:
        """Padded or packed into this shape, from one node's stored labels after another's."""
        targets = self._labels.targets(labels)
        if len(targets) == shape[0] * shape[1]:
            return targets.reshape(shape)
        padded = np.ones(shape)  # 1 is a valid target for every loss.
        padded.put(joined_ranges(first_places(padded, counts), counts), targets)
        return padded

    def tile(self, first: int, count: int, rows: slice) -> Tile:
        if not self.has_sparse_tiles:
            return self.read_rounds(first, count, rows)
        own, bounds, _ = self._locate(first, count, rows)
        labels = self._targets(self.shards.labels[found := own.joined()], own.lengths, (1, len(found)))
        return SparseTile(self._sparse_rows(found), self._scaling_of(rows.start or 0), labels, own.lengths, bounds)

    def read_sparse(self, first: int, count: int) -> SparseSamples:
        own, bounds, shape = self._only_samples(self._locate_chunk(first, count), count)
        counts, found = own.lengths, own.joined()
        if own.listed is None:
            csr, firsts = self.shards.csr, own.starts * (counts > 0)
        else:
            csr, firsts = self._copied_csr(found), counts.cumsum() - counts
        if shape[0] == len(counts):
            rows = firsts[:, None] + np.minimum(np.arange(shape[1] + 1), counts[:, None])
        else:  # They are packed.
            rows = np.resize(joined_ranges(firsts, counts + 1), shape[1] + len(counts))
        values, columns, starts = csr
        features = SparseRows(starts[rows].astype(np.int64), columns, values, self.width, self._scaling.intercept)
        return SparseSamples(features, self._targets(self.shards.labels[found], counts, shape), counts, bounds)

    def sources(self, first: int, count: int) -> dict[str, Array]:
        return self.shards.sources(self._locate_chunk(first, count).rows.joined())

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

    def _targets(self, labels: Array, counts: Array, shape: tuple[int, int]) -> Array:
        """These passes are over the features of all rows, also of those without a label."""
        return np.ones(shape)

    def largest_value(self) -> tuple[float, int, int]:
        """The hosted value that is largest in size, its row in the shards, and its column."""
        largest, size = (0.0, 0, 0), max(1, 8 * TILE_VALUES // self.width)
        for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True):
            for first in range(start, start + length, size):
                rows = self._rows.at(np.arange(first, min(first + size, start + length)))
                (values,), _ = self._read(slice(None), NodeRows.from_list(rows, np.array([len(rows)])), (1, len(rows)))
                row, column = np.unravel_index(np.abs(np.nan_to_num(values)).argmax(), values.shape)
                if abs(values[row, column]) > abs(largest[0]):
                    largest = float(values[row, column]), int(rows[row]), int(column)
        return largest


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
