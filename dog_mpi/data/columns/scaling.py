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
    """feature = (value - centre) / scale, where a missing value is `fill`. None leaves a step out.

    Where each node has a scaling of its own, the arrays have a row for each node.
    """

    intercept: bool = False
    centre: Array | None = None
    scale: Array | None = None
    fill: Array | None = None
    varied: Array | None = None  # Only of nodes' own: whether a feature has varied yet. A later run scales the others.

    @property
    def is_per_node(self) -> bool:
        return self.varied is not None

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: part for name, part in self._asdict().items() if isinstance(part, np.ndarray)}

    def of(self, rows: Array | int) -> "Scaling":
        """Of nodes' own: for the samples of the node in this row, or for one sample of the node in each of these."""
        parts = self.centre, self.scale, self.fill
        return Scaling(self.intercept, *(part if part is None else part.take(rows, axis=0) for part in parts))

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
