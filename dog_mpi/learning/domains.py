"""The sets that models may be confined to."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.plugins import PluginKind, function
from dog_mpi.config.schema import DomainKeys
from dog_mpi.errors import ContractError, InputError
from dog_mpi.kernels import project_on_ball, project_on_simplex
from dog_mpi.support.plugins import explaining, is_plugin

TRIAL_SIZES = np.logspace(-3, 6, 19)  # The norms of the points on which a user's projection is tried.
TOLERANCE = 1e-6  # Relative. It admits a projection that is found by iteration, and points in single precision.
FAR_DIAMETERS = 10
WIDE_PARAMETERS = 4096  # Beyond so many, a call for each node costs no more than one for all.


class Domain:
    squared_diameter: float | None

    def project(self, rows: Array) -> None:
        raise NotImplementedError

    def nearest(self, point: Array) -> Array:
        self.project(rows := np.array([point]))
        return rows[0]

    def deepest_fall(self, point: Array, slope: Array) -> float:
        """No less than the largest `slope @ (point - x)` of any x in the domain. It needs a diameter."""
        raise NotImplementedError

    def is_convex(self, parameters: int) -> bool:
        """Whether the set is convex and `project` finds its nearest point, as the proof of a comparator assumes."""
        return True


class Ball(Domain):
    def __init__(self, radius: float) -> None:
        self.radius, self.squared_diameter = radius, 4 * radius**2

    def project(self, rows: Array) -> None:
        project_on_ball(rows, self.radius)

    def deepest_fall(self, point: Array, slope: Array) -> float:
        return float(slope @ point) + self.radius * math.sqrt(slope @ slope)


class Simplex(Domain):
    squared_diameter = 2.0

    def project(self, rows: Array) -> None:
        project_on_simplex(rows)

    def deepest_fall(self, point: Array, slope: Array) -> float:
        return float(slope @ point) - float(np.min(slope))


class OwnDomain(Domain):
    """A user's function of one model. It is given all rows at once only if a trial shows that no bit changes."""

    def __init__(self, name: str, projection: Callable[[Array], Array], diameter: float | None) -> None:
        self._name, self._projection, self._diameter = f"domain.name: {name}", projection, diameter
        self.squared_diameter = diameter and diameter**2
        self._takes_all_rows: bool | None = None

    def project(self, rows: Array) -> None:
        with explaining(self._name):
            if self._takes_all_rows is None:
                self._check(rows[0])
                self._takes_all_rows = len(rows) > 1 and self._keeps_rows_apart(rows)
            for part in [rows] if self._takes_all_rows else rows:
                part[...] = self._called(part)

    def _called(self, points: Array) -> Array:
        """Broadcasting would hide a wrong shape, and a NaN would pass for a step that is too long."""
        found = self._projection(points.copy())
        if np.shape(found) != points.shape:
            given = "None" if found is None else f"the shape {np.shape(found)}"
            raise ContractError(f"{self._name} must return a model of the shape {points.shape}, not {given}")
        if not np.isfinite(found).all() and np.abs(points).max() < np.finfo(points.dtype).max ** 0.25:
            raise ContractError(f"{self._name} turned a finite model into one that is not")
        return found

    def _tried(self, points: Array) -> Array:
        """NaN where it fails: a projection need not take a point that no run would give it."""
        found = np.full_like(points, np.nan)
        for point, out in zip(points, found, strict=True):
            with suppress(Exception), np.errstate(all="ignore"):
                out[:] = self._called(point)
        return found

    def _check(self, model: Array) -> None:
        far = _trial_points(len(model), TRIAL_SIZES[-1:]).astype(model.dtype)[0]
        first, again, opposite = self._tried(np.array([far, far, -far]))
        if not np.array_equal(first, again, equal_nan=True):
            raise InputError(f"{self._name} gave two results for one model, so the run would depend on the ranks")
        if self._diameter and (distance := np.linalg.norm(first - opposite)) > self._diameter * (1 + TOLERANCE):
            raise InputError(f"domain.diameter={self._diameter:g}, but two points of the domain lie {distance:g} apart")

    def _keeps_rows_apart(self, rows: Array) -> bool:
        if rows.shape[1] > WIDE_PARAMETERS:
            return False
        points = _trial_points(rows.shape[1], TRIAL_SIZES.repeat(3)).astype(rows.dtype)
        alone = self._tried(points)
        try:
            with np.errstate(all="ignore"):
                # A function of one model may tell a matrix from a vector by any rule, so the real shape is tried too.
                return all(
                    np.array_equal(self._called(points[places]).astype(rows.dtype), alone[places])
                    for places in (np.arange(len(points)), np.arange(-1, -1 - len(rows), -1) % len(points))
                )
        except Exception:
            return False

    def deepest_fall(self, point: Array, slope: Array) -> float:
        """If p is nearest to y, then (y - p) @ (x - p) <= 0 for every x in the domain. Here y lies far downhill."""
        if not (steepness := math.sqrt(slope @ slope)):
            return 0.0
        move = point - self.nearest(point - FAR_DIAMETERS * (self._diameter or 0) / steepness * slope)
        return float(slope @ move) + math.sqrt(move @ move) * steepness / FAR_DIAMETERS

    def is_convex(self, parameters: int) -> bool:
        """By trial. The middle of two of its points is in it, and no point near a projection is a better one."""
        points = _trial_points(parameters, TRIAL_SIZES.repeat(2))
        found = self._tried(points)
        sizes = _norms(found) + TOLERANCE * _norms(points)
        middles, errors = (found[1:] + found[:-1]) / 2, TOLERANCE * (sizes[1:] + sizes[:-1])
        if not (_norms(self._tried(middles) - middles) <= errors).all():
            return False
        for length in (1e-3, -1e-3, 0.1, -0.1):
            moves = self._tried(found + _trial_points(parameters, length * sizes, seed=1)) - found
            if not (np.vecdot(points - found, moves) <= TOLERANCE * sizes * (_norms(points - found) + sizes)).all():
                return False
        return True

    def contains(self, points: Array) -> Array:
        self.project(found := points.copy())
        return _norms(found - points) <= TOLERANCE * _norms(points)


def _norms(points: Array) -> Array:
    return np.linalg.norm(points, axis=-1)


def _trial_points(parameters: int, sizes: Array, seed: int = 0) -> Array:
    return np.random.default_rng(seed).normal(0, parameters**-0.5, (len(sizes), parameters)) * sizes[:, None]


DOMAINS = {"none": lambda keys: None, "ball": lambda keys: Ball(keys.radius), "simplex": lambda keys: Simplex()}
DOMAIN = PluginKind("domain.name", function("one model, which returns the domain's nearest point"), DOMAINS)


def make_domain(keys: DomainKeys) -> Domain | None:
    found, name = DOMAIN.find(keys.name), keys.name.rpartition(":")[2]
    if not is_plugin(keys.name):
        return found(keys)
    return OwnDomain(name, partial(found, **DOMAIN.options(found, name, keys.options, 1)), keys.diameter)
