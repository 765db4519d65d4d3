"""Tries a model that declares itself convex. A convex loss lies above each of its tangents."""

from contextlib import suppress
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError
from dog_mpi.learning.domains import Domain
from dog_mpi.learning.losses import Loss
from dog_mpi.learning.models.base import ModelFamily

TOLERANCE = 1e-5  # Relative. The user's code may compute in single precision.
DISTANCES = (0.1, 1.0, 10.0)  # Of the trial points from the start.
DIRECTIONS = 4


class Tangent(NamedTuple):
    point: Array
    loss: float
    gradient: Array


def check_tangents(tangents: list[Tangent]) -> None:
    for tangent, other in permutations(tangents, 2):
        rise = float(tangent.gradient @ (other.point - tangent.point))
        slack = TOLERANCE * (abs(tangent.loss) + abs(other.loss) + abs(rise)) + 1e-12
        if np.isfinite(slack) and other.loss < tangent.loss + rise - slack:
            raise InputError(
                "the model sets is_convex, but its loss lies below one of its own tangents; either the loss is not "
                "convex in the parameters, or `pullback` or the loss's `slope` is wrong"
            )


def try_on_samples(family: ModelFamily, loss: Loss, domain: Domain | None, features: Array, labels: Array) -> None:
    """On real ones, (samples, features), since a model need not be convex for rows that no run would give it."""
    directions = np.random.default_rng(0).normal(0, family.parameters**-0.5, (DIRECTIONS, family.parameters))
    rows, counts, tangents = features[None], np.array([len(labels)]), []
    for distance, direction, sign in product(DISTANCES, directions, (1, -1)):
        with suppress(Exception), np.errstate(all="ignore"):  # It may be defined only near where it learns.
            point = family.start() + sign * distance * direction
            point = domain.nearest(point) if domain else point
            scores = family.scores_of_nodes(point, rows, counts)
            gradient = family.gradients_of_nodes(point, rows, counts, loss.slope(scores, labels[None]))[0]
            tangents.append(Tangent(point, float(loss.value(scores, labels[None]).sum()), gradient))
    with np.errstate(all="ignore"):
        check_tangents(tangents)
