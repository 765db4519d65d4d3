"""Tells the wild values of a site's column from the tail of its other values. docs/faulty-sites.md outlines it."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.survey.cells import Cells
from dog_mpi.data.survey.weather import WITHIN_A_DAY, reach

FEWEST_VALUES = 10  # Other than 0. Fewer tell too little about a column.
ENOUGH_FOR_BURSTS = 200  # Among fewer values, a burst may have none near it.
FULL_BYTE = 255
LEAST_FACTOR = 10
TAIL_GAPS = 6  # A power law's largest values lie about a factor of tail ** (1 / log(count)) apart: that is one gap.
COUNTS_TAIL = 10  # A run of ones does not show how large a count can get.
RANGES = 4
DISTANCE_FACTOR, DISTANCE_GAPS = 3, 7
LIGHT_TAIL = 0.38  # Times log(count): the largest distance from the mean over the usual one, in a light tail.


def few_of(cells: Cells) -> Array:
    return np.maximum(3, cells.lengths // 100)


def wild_values(cells: Cells) -> Array:
    """For each value, whether it is wild. The cells hold no zeros."""
    is_wild, few = np.zeros(len(cells.values), dtype=bool), few_of(cells)
    for is_far in (_far_larger(cells, few), _far_on_the_other_side(cells), _far_from_the_middle(cells, few)):
        if is_far is not None and is_far.any():
            is_wild |= is_far & cells.each(_are_exceptions(cells, is_far, few)) & ~_are_bursts(cells, is_far, few)
    return is_wild


def _far_larger(cells: Cells, few: Array) -> Array | None:
    """Those beyond a gap in size, which must be the wider the longer the tail below it is."""
    sizes = np.abs(cells.values)
    largest = cells.each(cells.max(sizes))
    if (cells.marked((sizes > largest / LEAST_FACTOR) & (sizes < largest)) > few).all():
        return None  # As for most data, and the rest takes longer.
    is_far = sizes > np.sqrt(largest) * cells.each(np.exp(cells.sum(np.log(sizes)) / cells.lengths / 2))
    top, others = cells.max(sizes, ~is_far), cells.marked(~is_far)
    tail = top / (cells.sum(sizes * ~is_far) / others)
    tail = np.where(cells.min(sizes) == 1, np.maximum(tail, COUNTS_TAIL), tail)
    return is_far & cells.each(cells.min(sizes, is_far) / top > LEAST_FACTOR * tail ** (TAIL_GAPS / np.log(others)))


def _far_on_the_other_side(cells: Cells) -> Array | None:
    """Of 0, where nearly all others have one sign. No tail reaches there, so a narrower gap is enough."""
    values = cells.values * cells.each(np.where(2 * cells.marked(cells.values < 0) > cells.lengths, -1.0, 1.0))
    lowest = cells.min(values)
    is_far = values < cells.each(np.minimum(lowest, 0) / 2)
    has_one_sign = cells.marked((values < 0) & ~is_far) <= cells.lengths // 20
    if not (has_one_sign & (lowest < 0)).any():
        return None
    low = np.minimum(cells.min(values, ~is_far), np.where(cells.zeros, 0, np.inf))
    return is_far & cells.each(has_one_sign & (low - cells.max(values, is_far) > RANGES * (cells.max(values) - low)))


def _far_from_the_middle(cells: Cells, few: Array) -> Array | None:
    """Like `_far_larger`, by the distance from the others' mean. That finds a 999 among values of 40 ± 10."""

    def distances_from_mean(is_counted: Array) -> tuple[Array, Array, Array]:
        """Each value's, that of 0, and the mean one."""
        count = cells.marked(is_counted) + cells.zeros
        mean = cells.sum(cells.values * is_counted) / count
        distances = np.abs(cells.values - cells.each(mean))
        return distances, np.abs(mean), (cells.sum(distances * is_counted) + cells.zeros * np.abs(mean)) / count

    distances, _, _ = distances_from_mean(np.ones(len(cells.values), dtype=bool))
    is_far = distances > cells.each(cells.max(distances) / 2)
    is_suspect = (cells.marked(is_far) <= few) & (cells.min(np.abs(cells.values)) != 1)  # Counts have long tails.
    if not is_suspect.any():
        return None
    distances, of_zero, usual = distances_from_mean(~is_far)
    top, others = np.maximum(cells.max(distances, ~is_far), of_zero * (cells.zeros > 0)), cells.marked(~is_far)
    return is_far & cells.each(is_suspect & (cells.min(distances, is_far) > _wild_distance(top, usual, others)))


def _wild_distance(top: Array, usual: Array, count: Array) -> Array:
    """From the mean of so many values, given their largest distance from it and their mean one."""
    tail = np.maximum(top / usual / (LIGHT_TAIL * np.log(count)), 1)
    return DISTANCE_FACTOR * top * tail ** (DISTANCE_GAPS / np.log(count))


def has_wild_zeros(cells: Cells) -> Array:
    """For each group, whether its zeros are few and far from the rest, as among pressures of 1013 ± 6."""
    is_suspect = (cells.zeros > 0) & (cells.zeros <= few_of(cells))
    if not is_suspect.any():
        return is_suspect
    mean = cells.sum(cells.values) / cells.lengths
    distances = np.abs(cells.values - cells.each(mean))
    least = _wild_distance(cells.max(distances), cells.sum(distances) / cells.lengths, cells.lengths)
    return is_suspect & (cells.min(cells.values) < cells.max(cells.values)) & (np.abs(mean) > least)


def are_nines(values: Array) -> Array:
    """As in 99, -999.9 or 9999, by which files mark a missing value."""
    return np.log10(np.abs(values)) % 1 > np.log10(9.89)


def _are_bursts(cells: Cells, is_far: Array, few: Array) -> Array:
    """For each value, whether it may be an hour of smoke or a cloudburst, in a short column of amounts."""
    values, others = cells.values, cells.marked(~is_far)
    mean = cells.sum(values * ~is_far) / others
    spread = np.sqrt(cells.sum((values / cells.each(mean) - 1) ** 2 * ~is_far) / others)
    is_short = (cells.lengths < ENOUGH_FOR_BURSTS) & (cells.marked(is_far) <= few) & (cells.min(values, ~is_far) > 0)
    nearest = np.clip(values, cells.each(cells.min(values, ~is_far)), cells.each(cells.max(values, ~is_far)))
    is_near = np.abs(np.log(values / nearest)) < cells.each(reach(spread, WITHIN_A_DAY))
    return cells.each(is_short) & is_near & ~are_nines(values) & (values != FULL_BYTE)


def _are_exceptions(cells: Cells, is_far: Array, few: Array) -> Array:
    """Far values must be few, or one code. And the others must vary, or else the column is a flag."""
    values, far = cells.values, cells.marked(is_far)
    is_one_code = cells.min(values, is_far) == cells.max(values, is_far)
    others_vary = (cells.min(values, ~is_far) < cells.max(values, ~is_far)) | (cells.zeros > 0)
    return ((far <= few) | is_one_code) & others_vary & (cells.lengths - far >= FEWEST_VALUES)
