"""Standardising, filling in missing values and the intercept: applied as samples are read, never stored."""

from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.schema import Unscaled
from dog_mpi.kernels import read_rows
from dog_mpi.kernels.definitions.reading import Stretches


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

    def of(self, rows: slice | int) -> "Scaling":
        """Of nodes' own: that of the node in this row, or those of the nodes in these."""
        parts = self.centre, self.scale, self.fill
        return Scaling(self.intercept, *(part if part is None else part[rows] for part in parts))

    @property
    def changes_nothing(self) -> bool:
        return not self.intercept and self.centre is None and self.fill is None

    def apply(self, values: Array) -> Array:
        """To (rows, features) of one node."""
        values, count = np.ascontiguousarray(values, dtype=float), len(values)
        return self.read(values, np.zeros(count), (np.array([0]), np.array([count]), None), (1, count))[0][0]

    def read(self, features: Array, labels: Array, rows: Stretches, shape: tuple[int, int]) -> tuple[Array, Array]:
        """Some rows of each node: their features, scaled and padded or packed into this shape, and their labels."""
        scaled = np.empty((*shape, features.shape[1] + self.intercept))
        parts = (part if part is None else np.ascontiguousarray(part) for part in (self.fill, self.centre, self.scale))
        return scaled, read_rows(scaled, features, labels, rows, *parts)
