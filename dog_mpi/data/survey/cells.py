"""The numeric cells of sites' shards, in groups of one site and one column, many groups at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.streams.base import TILE_VALUES


class Cells(NamedTuple):
    """No group is empty. The methods take arrays that are laid out as `values`, and give a result for each group."""

    values: Array  # One group's after another's.
    lengths: Array
    zeros: Array  # How many a group has besides.
    sites: Array
    columns: Array

    def sum(self, values: Array) -> Array:
        return self._reduced(np.add, values)

    def marked(self, marks: Array) -> Array:
        return self.sum(marks) if marks.any() else np.zeros_like(self.lengths)

    def min(self, values: Array, where: Array | None = None) -> Array:
        return self._reduced(np.minimum, values if where is None else np.where(where, values, np.inf))

    def max(self, values: Array, where: Array | None = None) -> Array:
        return self._reduced(np.maximum, values if where is None else np.where(where, values, -np.inf))

    def _reduced(self, operation: np.ufunc, values: Array) -> Array:
        return operation.reduceat(values, self.lengths.cumsum() - self.lengths)

    def each(self, of_groups: Array) -> Array:
        """For each value, that of its group."""
        return np.repeat(of_groups, self.lengths)

    def only(self, is_kept: Array) -> "Cells":
        """Groups that keep no value are left out."""
        if is_kept.all():
            return self
        lengths = self.marked(is_kept)
        return Cells(self.values[is_kept], *(part[lengths > 0] for part in (lengths, *self[2:])))

    def without_zeros(self, fewest: int) -> "Cells":
        """Zeros are only counted. Missing values are left out, and so are groups with fewer other values."""
        is_zero = self.values == 0
        rest = self._replace(zeros=self.zeros + self.marked(is_zero)).only(~(is_zero | np.isnan(self.values)))
        return rest.only(rest.each(rest.lengths >= fewest))


def feature_cells(shards: Shards) -> Iterator[Cells]:
    schema, offsets = shards.manifest.schema, shards.offsets
    numeric = schema.width if schema.indices else len(schema.numbers)
    earlier_values = shards.csr[2][offsets[:-1]] if shards.manifest.sparse else offsets[:-1] * numeric
    cuts = np.flatnonzero(np.diff(earlier_values // TILE_VALUES)) + 1
    for first, end in pairwise([0, *cuts.tolist(), shards.manifest.nodes]):
        sites, rows = np.arange(first, end), slice(offsets[first], offsets[end])
        if shards.manifest.sparse:
            yield _sparse_cells(shards, sites, rows, numeric)
            continue
        step = max(1, 4 * TILE_VALUES // max(1, rows.stop - rows.start))
        for column in range(0, numeric, step):
            yield _dense_cells(shards, sites, shards.features[rows, column : min(column + step, numeric)], column)


def label_cells(shards: Shards) -> Cells:
    return _dense_cells(shards, np.arange(shards.manifest.nodes), shards.labels[:, None], shards.manifest.schema.width)


def _dense_cells(shards: Shards, sites: Array, table: Array, first_column: int) -> Cells:
    lengths = shards.offsets[sites + 1] - shards.offsets[sites]
    columns, places = np.nonzero(np.tile(lengths, (table.shape[1], 1)))
    return Cells(table.T.ravel(), lengths[places], np.zeros_like(places), sites[places], first_column + columns)


def _sparse_cells(shards: Shards, sites: Array, rows: slice, numeric: int) -> Cells:
    (values, columns, starts), offsets = shards.csr, shards.offsets
    entries = slice(starts[rows.start], starts[rows.stop])
    owners = np.repeat(np.arange(len(sites)), starts[offsets[sites + 1]] - starts[offsets[sites]])
    keys = columns[entries].astype(np.int64) * len(sites) + owners
    order = np.argsort(keys, kind="stable")[: np.count_nonzero(columns[entries] < numeric)]
    groups, lengths = np.unique(keys[order], return_counts=True)
    found = sites[groups % len(sites)]
    return Cells(
        values[entries][order], lengths, offsets[found + 1] - offsets[found] - lengths, found, groups // len(sites)
    )
