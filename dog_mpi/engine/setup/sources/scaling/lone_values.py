"""If a site's column is constant but for one or two values, its mean and its variance give those away."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.samples import Samples, Tile
from dog_mpi.data.streams.base import Stream
from dog_mpi.data.streams.stored import RawStream, SparseTile
from dog_mpi.engine.setup.coverage import FEWEST_POOLED

FIRST_ROWS = 2 * FEWEST_POOLED - 1  # Most of so many have the constant.


class LoneValuesRounded(Stream):
    """For the pooled scaling: the distance of such a value from the constant is rounded to a power of 2."""

    def __init__(self, raw: RawStream) -> None:
        self._raw, self.nodes, self.width, self.batch = raw, raw.nodes, raw.width, raw.batch
        self.has_sparse_tiles, self.has_rounded = raw.has_sparse_tiles, False

    def tile(self, first: int, count: int, rows: slice) -> Tile:
        return self._raw.tile(first, count, rows)

    def _tiles(self, spans: list[range], rows: slice) -> Iterator[tuple[range, Tile]]:
        usual = _medians(self._raw.read_rounds(0, FIRST_ROWS, rows))
        alike, others = np.zeros((2, *usual.shape), dtype=np.int64)
        for _, tile in super()._tiles(spans, rows):
            own = _counts(tile, usual)
            alike, others = alike + own[0], others + own[1]
            if (others >= FEWEST_POOLED).all():
                break
        is_lone = (alike >= FEWEST_POOLED) & (others > 0) & (others < FEWEST_POOLED)
        for span, tile in super()._tiles(spans, rows):
            yield span, self._with_rounded(tile, usual, is_lone) if is_lone.any() else tile

    def _with_rounded(self, tile: Tile, usual: Array, is_lone: Array) -> Tile:
        if isinstance(tile, SparseTile):
            matrix, columns = tile.matrix.copy(), tile.matrix.indices
            matrix.data = self._rounded(matrix.data, usual[0, columns], is_lone[0, columns])
            return replace(tile, matrix=matrix)
        features = self._rounded(tile.features, usual[:, None], is_lone[:, None] & tile.real[..., None])
        return Samples(features, tile.labels, tile.counts)

    def _rounded(self, values: Array, usual: Array, is_lone: Array) -> Array:
        """A 0 stays, as it must in a sparse row. Flags of 0 and 1 do not change either."""
        is_lone = is_lone & (values != usual) & (values != 0) & ~np.isnan(values)
        with np.errstate(all="ignore"):
            fraction, exponent = np.frexp(values - usual)
            distance = np.ldexp(np.sign(fraction), exponent - (np.abs(fraction) < 0.5**0.5))
        rounded = np.where(is_lone, usual + distance, values)
        self.has_rounded |= bool((rounded != values)[is_lone].any())
        return rounded


def _medians(samples: Samples) -> Array:
    """(nodes, width): a middle one of the values that are present, or else 0."""
    values = np.sort(np.where(samples.real[..., None], samples.features, np.nan), axis=1)
    middle = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True) // 2
    return np.nan_to_num(np.take_along_axis(values, middle, axis=1)[:, 0])


def _counts(tile: Tile, usual: Array) -> tuple[Array, Array]:
    """For each node and column: the values that are the usual one, and the others that are present."""
    if isinstance(tile, SparseTile):
        (rows, width), values, columns = tile.matrix.shape, tile.matrix.data, tile.matrix.indices
        zeros = rows - np.bincount(columns, minlength=width)
        alike = np.bincount(columns[values == usual[0, columns]], minlength=width) + zeros * (usual == 0)
        return alike, rows - np.bincount(columns[np.isnan(values)], minlength=width) - alike
    real = tile.real[..., None]
    alike = np.count_nonzero(real & (tile.features == usual[:, None]), axis=1)
    return alike, np.count_nonzero(real & ~np.isnan(tile.features), axis=1) - alike
