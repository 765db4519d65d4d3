"""The sets that models may be confined to."""

import math
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import DomainKeys
from dog_mpi.kernels import project_on_ball, project_on_simplex


class Ball(NamedTuple):
    radius: float

    @property
    def squared_diameter(self) -> float:
        return 4 * self.radius**2

    def project(self, rows: Array) -> None:
        project_on_ball(rows, self.radius)

    def lowest(self, slope: Array) -> float:
        """The least value of slope . x in the domain."""
        return -self.radius * math.sqrt(slope @ slope)


class Simplex(NamedTuple):
    squared_diameter: float = 2.0

    def project(self, rows: Array) -> None:
        project_on_simplex(rows)

    def lowest(self, slope: Array) -> float:
        return float(np.min(slope))


Domain = Ball | Simplex


def make_domain(keys: DomainKeys) -> Domain | None:
    return {"none": None, "ball": Ball(keys.radius), "simplex": Simplex()}[keys.name]
