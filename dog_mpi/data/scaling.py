"""Standardising, filling in missing values and the intercept: applied as samples are read, never stored."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data
from dog_mpi.data.stream import Stream

# Sums, over all nodes, terms that come as one row for each node, a group of nodes at a time.
SumOverNodes = Callable[[Iterator[Array], int], Array]


class Scaling(NamedTuple):
    """feature = (value - centre) / scale, where a missing value is `fill`. None leaves a step out."""

    intercept: bool = False
    centre: Array | None = None
    scale: Array | None = None
    fill: Array | None = None

    @property
    def changes_nothing(self) -> bool:
        return not self.intercept and self.centre is None and self.fill is None

    def apply(self, values: Array) -> Array:
        if self.fill is not None:
            values = np.where(np.isnan(values), self.fill, values)
        if self.centre is not None and self.scale is not None:
            values = (values - self.centre) / self.scale
        if self.intercept:
            values = np.concatenate([values, np.ones((*values.shape[:-1], 1))], axis=-1)
        return values


def fit_scaling(raw: Stream, length: int, options: Data, may_miss: bool, total: SumOverNodes) -> Scaling:
    """Means and deviations (ddof=1) over all rows of all nodes, in two passes so that nothing cancels."""
    if not options.standardize and not may_miss:
        return Scaling(options.intercept)

    def moments(centre: Array) -> Array:
        size = 3 * raw.width
        terms = (np.asarray(sum(tile.moments(centre) for _, tile in tiles)) for tiles in raw.groups(length, size))
        return total(terms, size).reshape(3, -1)

    counts, sums, _ = moments(np.zeros(raw.width))
    rough = sums / np.maximum(counts, 1)
    _, sums, squares = moments(rough)
    correction = sums / np.maximum(counts, 1)
    mean = rough + correction
    deviation = np.sqrt(np.maximum(squares - sums * correction, 0) / np.maximum(counts - 1, 1))
    fill = mean if may_miss else None
    if not options.standardize:
        return Scaling(options.intercept, fill=fill)
    is_constant = deviation <= 1e-15 * np.abs(mean) + 1e-20
    return Scaling(options.intercept, mean, np.where(is_constant, 1.0, deviation), fill)
