"""Standardising, filling in missing values and the intercept: applied as samples are read, never stored."""

from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.schema import Unscaled


class Statistics(NamedTuple):
    """Of each feature, over the values that are not missing."""

    counts: Array
    mean: Array
    deviation: Array  # It is 0 for a constant feature.

    @property
    def scale(self) -> Array:
        return np.where(self.deviation > 0, self.deviation, 1.0)

    def lack_at(self, feature: int) -> Unscaled | None:
        """Why the feature has no scale of its own, if so."""
        return None if self.deviation[feature] else "constant" if self.counts[feature] else "blank"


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
