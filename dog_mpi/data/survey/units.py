"""Tells another unit from an ordinary difference between sites. docs/faulty-sites.md outlines it."""

from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.survey import Survey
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
SHAPE_FACTOR = 1.5  # Between two spreads. A unit's factor leaves the spread as it is, and a plume does not.
LOCAL_FACTOR, SLIGHT_FACTOR = 20, 1.5  # Weather does not move one site by the first, and most by under the second.
STRETCHED_SPREAD, STRETCHED_FACTOR = 0.9, 50
GRID = 256  # Figures are rounded to 1 / GRID, so that their sums are exact in any order.


class Sizes(NamedTuple):
    """How large the values of columns are. A change of unit moves the level, by the logarithm of its factor."""

    level: Array  # The logarithm of their usual size.
    spread: Array  # Their deviation as a share of their root mean square, from 0 to 1.
    bulk: Array  # The logarithm of their root mean square.
    sign: Array  # That of their mean.

    @classmethod
    def of(cls, mean: Array, deviation: Array, level: Array | None = None) -> "Sizes":
        """Without a `level`, the root mean square is taken for the usual size."""
        size = np.hypot(mean, deviation)
        figures = np.log(size) if level is None else level, deviation / size, np.log(size), np.sign(mean)
        return cls(*np.round(np.array(figures) * GRID) / GRID)

    def of_amounts(self, mean: Array, are_amounts: Array) -> "Sizes":
        """Amounts may be mostly 0, as rain is. So their level is that of mean square over mean, which no 0 moves."""
        return self._replace(level=2 * self.bulk - np.log(np.where(are_amounts, mean, np.exp(self.bulk))))

    def differ_from(self, others: "Sizes") -> Array:
        return np.abs(self.level - others.level) > _least_distance((self.spread + others.spread) / 2)

    @property
    def mean(self) -> Array:
        return self.sign * np.exp(self.bulk) * np.sqrt(1 - self.spread**2)

    @property
    def deviation(self) -> Array:
        return np.exp(self.bulk) * self.spread

    @property
    def may_be_kelvin(self) -> Array:
        return (np.abs(self.mean - FREEZING) < DEGREES) & (self.spread < KELVIN_SPREAD)

    def are_beyond_weather(self, others: "Sizes", largest_factor: float) -> Array:
        """Whether they are too far apart for it, or are as temperatures in Kelvin and in Celsius would be."""
        is_far = np.abs(self.level - others.level) > reach(np.maximum(self.spread, others.spread), largest_factor)
        is_kelvin = (self.may_be_kelvin | others.may_be_kelvin) & (np.abs(np.minimum(self.mean, others.mean)) < DEGREES)
        return is_far | is_kelvin

    def are_fahrenheit_and_celsius(self, others: "Sizes") -> Array:
        return self._are_fahrenheit_of(others) | others._are_fahrenheit_of(self)

    def _are_fahrenheit_of(self, others: "Sizes") -> Array:
        fits_mean = np.abs((self.mean - 32) / 1.8 - others.mean) < FAHRENHEIT_DEGREES
        fits_deviation = _are_within(self.deviation / 1.8, others.deviation, FAHRENHEIT_FACTOR)
        return fits_mean & fits_deviation & (others.mean < DEGREES)

    def terms(self, is_episode: Array) -> Array:
        """Their sums over sites make a `Crowd`."""
        return np.array([np.ones_like(self.level), is_episode, self.may_be_kelvin, self.level**2, *self])


class Crowd:
    """Several sites' sizes in each column. Each site counts once, however many rows it has."""

    def __init__(self, sums: Array) -> None:
        self.count = sums[0]
        episodes, self._in_kelvin, squares, level, *others = sums[1:] / np.maximum(self.count, 1)
        self._shows_weather = episodes >= 1 / 4  # One site may then be in a plume or a shower that the others miss.
        self.sizes, self._deviation = Sizes(level, *others), np.sqrt(np.maximum(squares - level**2, 0))

    def outvotes(self, site: Sizes, error: Array, is_episode: Array) -> Array:
        """A crowd with a faulty site in it disagrees with itself, and so cannot outvote a healthy one."""
        distance = np.abs(site.level - self.sizes.level)
        differs = site.differ_from(self.sizes)
        is_far_apart = distance > 5 * self._deviation
        is_apart = is_far_apart | (differs & (distance > np.log(LARGE_FACTOR)) & (distance > 2 * self._deviation))
        is_decimal = (distance > np.log(DECIMAL_FACTOR)) & (np.abs(site.bulk - self.sizes.bulk) > np.log(BULK_FACTOR))
        is_far = (differs | is_decimal) & (distance > ERRORS * error)
        is_fahrenheit = site.are_fahrenheit_and_celsius(self.sizes)
        is_multiple = is_decimal & is_far_apart & _are_within(site.spread, self.sizes.spread, SHAPE_FACTOR)
        is_no_weather = ~(self._shows_weather | is_episode) | site.are_beyond_weather(self.sizes, BETWEEN_SITES)
        is_no_weather |= is_fahrenheit | is_multiple
        return (self.count > 1) & is_apart & is_far & is_no_weather

    def is_divided(self, were_united: bool = False) -> Array:
        """Whether the sites have no common unit, as when two record Celsius and two Kelvin.

        Two equal camps lie two deviations of the levels apart, so that distance is judged like one between two sites.
        Sites that `were_united` are more likely parted by a front than by a new unit in half of them.
        """
        distance, spread = 2 * self._deviation, self.sizes.spread
        is_no_weather = (distance > reach(spread, BETWEEN_SITES)) | (self._in_kelvin > 0)
        is_no_weather |= ~(self._shows_weather | were_united)
        return (distance > _least_distance(spread)) & is_no_weather

    def is_dwarfed_by(self, scaling: Sizes) -> Array:
        """As by a scaling that a wild value or a faulty site has stretched."""
        is_stretched = scaling.deviation > STRETCHED_FACTOR * self.sizes.deviation
        is_stretched &= scaling.spread > STRETCHED_SPREAD
        is_wider = (scaling.level > self.sizes.level) & self.sizes.are_beyond_weather(scaling, BETWEEN_DAYS)
        return self.sizes.differ_from(scaling) & (is_stretched | is_wider)


class Change:
    """From an earlier scaling to a site's column, for each of a survey's entries."""

    def __init__(self, own: Survey, centre: Array, scale: Array) -> None:
        now, before = Sizes.of(own.mean, own.deviation), Sizes.of(centre, scale)
        self.is_large = now.differ_from(before)
        # A healthy site lies within a pooled scaling even if a faulty site has stretched it.
        self.leaves_the_scaling = np.hypot(own.mean - centre, own.deviation) > SCALES * scale
        are_amounts = (own.low >= 0) & (centre > 0)
        now, before = now.of_amounts(own.mean, are_amounts), before.of_amounts(centre, are_amounts)
        self.is_beyond_weather = now.are_beyond_weather(before, BETWEEN_DAYS)
        self.rise = now.level - before.level
        # Whether the weather could hardly do this at some sites alone.
        distance = np.minimum(np.abs(self.rise), np.abs(own.level - before.level))
        least = np.log(np.where(own.is_episode | (own.low == 0), LOCAL_FACTOR, DECIMAL_FACTOR))
        self.is_hardly_local = (distance > least) | now.are_fahrenheit_and_celsius(before)


def _are_within(first: Array, second: Array, factor: float) -> Array:
    return np.maximum(first, second) < factor * np.minimum(first, second)


def _least_distance(spread: Array) -> Array:
    """Between the levels of two units. The wider the values are spread, the more their level varies by itself."""
    return np.maximum(np.log(LEAST_FACTOR), np.log(SURE_FACTOR) * spread)
