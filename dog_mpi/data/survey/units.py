"""Tells another unit from an ordinary difference between sites. docs/faulty-sites.md has the rules."""

from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array

LEAST_FACTOR = 2.5  # Fahrenheit's numbers are over 2.5 times Celsius's, up to 45 °C.
SURE_FACTOR = 100  # Between columns that are spread as widely as any can be.
DECIMAL_FACTOR = 8  # Most units differ by 10 or more, which a united crowd shows in any column.
BULK_FACTOR = 6  # The root mean square must then agree, or only the small values differ, as light does on a weekend.
ERRORS = 4  # The standard errors of a site's level by which it must differ.
LARGE_FACTOR = 10  # Sites may differ by less by nature, so a smaller factor needs a more united crowd.
SCALES = 4  # From the centre of a pooled scaling. Only a site with under a sixteenth of its rows can be so far.
GRID = 256  # Figures are rounded to 1 / GRID, so that their sums are exact in any order.


class Sizes(NamedTuple):
    """How large the values of columns are. A change of unit moves the level, by the logarithm of its factor."""

    level: Array  # The logarithm of their usual size.
    spread: Array  # Their deviation as a share of their root mean square, from 0 to 1.
    bulk: Array  # The logarithm of their root mean square.

    @classmethod
    def of(cls, mean: Array, deviation: Array, level: Array | None = None) -> "Sizes":
        """Without a `level`, the root mean square is taken for the usual size."""
        size = np.hypot(mean, deviation)
        figures = np.log(size) if level is None else level, deviation / size, np.log(size)
        return cls(*np.round(np.array(figures) * GRID) / GRID)

    def differ_from(self, others: "Sizes") -> Array:
        return np.abs(self.level - others.level) > _least_distance((self.spread + others.spread) / 2)

    def terms(self) -> Array:
        """Their sums over sites make a `Crowd`."""
        return np.array([np.ones_like(self.level), self.level, self.level**2, self.spread, self.bulk])


class Crowd:
    """Several sites' sizes in each column. Each site counts once, however many rows it has."""

    def __init__(self, sums: Array) -> None:
        self.count = sums[0]
        level, squares, spread, bulk = sums[1:] / np.maximum(self.count, 1)
        self.sizes, self._deviation = Sizes(level, spread, bulk), np.sqrt(np.maximum(squares - level**2, 0))

    def outvotes(self, site: Sizes, error: Array) -> Array:
        """A crowd with a faulty site in it disagrees with itself, and so cannot outvote a healthy one."""
        distance = np.abs(site.level - self.sizes.level)
        differs = site.differ_from(self.sizes)
        is_apart = distance > np.where(differs & (distance > np.log(LARGE_FACTOR)), 2, 5) * self._deviation
        is_decimal = (distance > np.log(DECIMAL_FACTOR)) & (np.abs(site.bulk - self.sizes.bulk) > np.log(BULK_FACTOR))
        is_far = (differs | is_decimal) & (distance > ERRORS * error)
        return (self.count > 1) & is_apart & is_far

    def is_divided(self) -> Array:
        """Whether its levels vary as those of two equal camps with different units would."""
        return 2 * self._deviation > _least_distance(self.sizes.spread)


def lies_outside(mean: Array, deviation: Array, centre: Array, scale: Array) -> Array:
    """Of a scaling. A healthy site lies within a pooled one even if a faulty site has stretched it."""
    return np.hypot(mean - centre, deviation) > SCALES * scale


def _least_distance(spread: Array) -> Array:
    """Between the levels of two units. The wider the values are spread, the more their level varies by itself."""
    return np.maximum(np.log(LEAST_FACTOR), np.log(SURE_FACTOR) * spread)
