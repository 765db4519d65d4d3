"""Tells another unit from an ordinary difference between sites. docs/faulty-sites.md has the rules."""

from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.survey.weather import BETWEEN_DAYS, BETWEEN_SITES, reach

LEAST_FACTOR = 2.5  # Fahrenheit's numbers are over 2.5 times Celsius's, up to 45 °C.
SURE_FACTOR = 100  # Between columns that are spread as widely as any can be.
DECIMAL_FACTOR = 8  # Most units differ by 10 or more, which a united crowd shows in any column.
BULK_FACTOR = 6  # The root mean square must then agree, or only the small values differ, as light does on a weekend.
ERRORS = 4  # The standard errors of a site's level by which it must differ.
LARGE_FACTOR = 10  # Sites may differ by less by nature, so a smaller factor needs a more united crowd.
SCALES = 4  # From the centre of a pooled scaling. Only a site with under a sixteenth of its rows can be so far.
FREEZING, DEGREES = 273.15, 45  # In Kelvin, and how far from that the weather goes.
KELVIN_SPREAD = 0.04
FAHRENHEIT_DEGREES, FAHRENHEIT_FACTOR = 3, 2  # By which a converted mean and deviation may miss the others'.
STRETCHED_SPREAD, STRETCHED_FACTOR = 0.9, 50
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

    @property
    def mean(self) -> Array:
        """Without its sign."""
        return np.exp(self.bulk) * np.sqrt(1 - self.spread**2)

    @property
    def deviation(self) -> Array:
        return np.exp(self.bulk) * self.spread

    @property
    def may_be_kelvin(self) -> Array:
        return (np.abs(self.mean - FREEZING) < DEGREES) & (self.spread < KELVIN_SPREAD)

    def are_beyond_weather(self, others: "Sizes", largest_factor: float) -> Array:
        """Whether they are too far apart for it, or are as temperatures in Kelvin and in Celsius would be."""
        is_far = np.abs(self.level - others.level) > reach(np.maximum(self.spread, others.spread), largest_factor)
        is_kelvin = (self.may_be_kelvin | others.may_be_kelvin) & (np.minimum(self.mean, others.mean) < DEGREES)
        return is_far | is_kelvin

    def are_fahrenheit_and_celsius(self, others: "Sizes") -> Array:
        return self._are_fahrenheit_of(others) | others._are_fahrenheit_of(self)

    def _are_fahrenheit_of(self, others: "Sizes") -> Array:
        fits_mean = np.abs(np.abs(self.mean - 32) / 1.8 - others.mean) < FAHRENHEIT_DEGREES
        low, high = np.sort([self.deviation / 1.8, others.deviation], axis=0)
        return fits_mean & (high < FAHRENHEIT_FACTOR * low) & (others.mean < DEGREES)

    def terms(self, is_episode: Array) -> Array:
        """Their sums over sites make a `Crowd`."""
        return np.array([np.ones_like(self.level), is_episode, self.may_be_kelvin, self.level**2, *self])


class Crowd:
    """Several sites' sizes in each column. Each site counts once, however many rows it has."""

    def __init__(self, sums: Array) -> None:
        self.count = sums[0]
        episodes, self._in_kelvin, squares, level, spread, bulk = sums[1:] / np.maximum(self.count, 1)
        self._shows_weather = episodes >= 1 / 2  # One site may then be in a plume or a shower that the others miss.
        self.sizes, self._deviation = Sizes(level, spread, bulk), np.sqrt(np.maximum(squares - level**2, 0))

    def outvotes(self, site: Sizes, error: Array) -> Array:
        """A crowd with a faulty site in it disagrees with itself, and so cannot outvote a healthy one."""
        distance = np.abs(site.level - self.sizes.level)
        differs = site.differ_from(self.sizes)
        is_apart = distance > np.where(differs & (distance > np.log(LARGE_FACTOR)), 2, 5) * self._deviation
        is_decimal = (distance > np.log(DECIMAL_FACTOR)) & (np.abs(site.bulk - self.sizes.bulk) > np.log(BULK_FACTOR))
        is_far = (differs | is_decimal) & (distance > ERRORS * error)
        is_fahrenheit = site.are_fahrenheit_and_celsius(self.sizes)
        is_no_weather = ~self._shows_weather | site.are_beyond_weather(self.sizes, BETWEEN_SITES) | is_fahrenheit
        return (self.count > 1) & is_apart & is_far & is_no_weather

    def is_divided(self) -> Array:
        """Whether its levels vary as those of two equal camps with different units would."""
        distance, spread = 2 * self._deviation, self.sizes.spread
        is_no_weather = ~self._shows_weather | (distance > reach(spread, BETWEEN_SITES)) | (self._in_kelvin > 0)
        return (distance > _least_distance(spread)) & is_no_weather

    def is_dwarfed_by(self, scaling: Sizes) -> Array:
        """As by a scaling that a wild value or a faulty site has stretched."""
        is_stretched = (scaling.spread > STRETCHED_SPREAD) & (
            scaling.deviation > STRETCHED_FACTOR * self.sizes.deviation
        )
        is_wider = (scaling.level > self.sizes.level) & self.sizes.are_beyond_weather(scaling, BETWEEN_DAYS)
        return self.sizes.differ_from(scaling) & (is_stretched | is_wider)


class Change(NamedTuple):
    """From an earlier scaling to a site's column."""

    mean: Array
    deviation: Array
    centre: Array
    scale: Array

    @property
    def _sizes(self) -> tuple[Sizes, Sizes]:
        return Sizes.of(self.mean, self.deviation), Sizes.of(self.centre, self.scale)

    def is_large(self) -> Array:
        return Sizes.differ_from(*self._sizes)

    def is_slight(self) -> Array:
        return (np.abs(self.mean - self.centre) < self.scale) & (np.abs(np.log2(self.deviation / self.scale)) < 1)

    def leaves_the_scaling(self) -> Array:
        """A healthy site lies within a pooled one even if a faulty site has stretched it."""
        return np.hypot(self.mean - self.centre, self.deviation) > SCALES * self.scale

    def is_fahrenheit(self) -> Array:
        return Sizes.are_fahrenheit_and_celsius(*self._sizes)

    def is_beyond_weather(self, are_amounts: Array) -> Array:
        """Amounts may be mostly 0, as rain is, so they go by their mean square over their mean, which no 0 moves."""

        def without_zeros(sizes: Sizes, mean: Array) -> Sizes:
            size = np.where(are_amounts & (self.centre > 0), mean, np.exp(sizes.bulk))
            return sizes._replace(level=2 * sizes.bulk - np.log(size))

        now, before = map(without_zeros, self._sizes, (self.mean, self.centre))
        return now.are_beyond_weather(before, BETWEEN_DAYS)


def _least_distance(spread: Array) -> Array:
    """Between the levels of two units. The wider the values are spread, the more their level varies by itself."""
    return np.maximum(np.log(LEAST_FACTOR), np.log(SURE_FACTOR) * spread)
