"""Tells the wild values of a site's column from the tail of its other values. docs/faulty-sites.md has the rules."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.survey.cells import Cells

FEWEST_VALUES = 10  # Other than 0. Fewer tell too little about a column.
LEAST_FACTOR = 10
TAIL_GAPS = 6  # A power law's largest logarithms lie about tail / log(count) apart. This allows for so many such gaps.
COUNTS_TAIL = np.log(10)  # A run of ones does not show how large a count can get.
RANGES = 4


def wild_values(cells: Cells) -> Array:
    """For each value, whether it is wild. The cells hold no zeros."""
    return _if_exceptional(cells, _far_larger(cells)) | _if_exceptional(cells, _far_on_the_other_side(cells))


def _far_larger(cells: Cells) -> Array:
    """Those beyond a gap in size, which must be the wider the longer the tail below it is."""
    sizes = np.log(np.abs(cells.values))
    is_large = sizes > cells.each((cells.sum(sizes) / cells.lengths + cells.max(sizes)) / 2)
    top = cells.max(sizes, ~is_large)
    gap = cells.min(sizes, is_large) - top
    if not (gap > np.log(LEAST_FACTOR)).any():
        return np.zeros_like(is_large)
    count = cells.marked(~is_large)
    tail = top - np.log(cells.sum(np.abs(cells.values) * ~is_large) / count)
    tail = np.where(cells.min(sizes) == 0, np.maximum(tail, COUNTS_TAIL), tail)
    return is_large & cells.each(gap > np.log(LEAST_FACTOR) + TAIL_GAPS * tail / np.log(count))


def _far_on_the_other_side(cells: Cells) -> Array:
    """Of 0, where nearly all others have one sign. No tail reaches there, so a narrower gap is enough."""
    negatives = cells.marked(cells.values < 0)
    if not (opposite := np.minimum(negatives, cells.lengths - negatives)).any():
        return np.zeros(len(cells.values), dtype=bool)
    values = cells.values * cells.each(np.where(negatives == opposite, 1, -1))
    is_far = values < cells.each(np.minimum(cells.min(values), 0) / 2)
    low = np.minimum(cells.min(values, ~is_far), np.where(cells.zeros, 0, np.inf))
    stands_clear = low - cells.max(values, is_far) > RANGES * (cells.max(values) - low)
    return is_far & cells.each(stands_clear & (opposite - cells.marked(is_far) <= cells.lengths // 20))


def _if_exceptional(cells: Cells, is_marked: Array) -> Array:
    """Marked values must be few, or one code. And the others must vary, or else the column is a flag."""
    if not is_marked.any():
        return is_marked
    values, marked = cells.values, cells.marked(is_marked)
    is_one_code = cells.min(values, is_marked) == cells.max(values, is_marked)
    are_few = (marked <= np.maximum(3, cells.lengths // 100)) | is_one_code
    others_vary = (cells.min(values, ~is_marked) < cells.max(values, ~is_marked)) | (cells.zeros > 0)
    return is_marked & cells.each(are_few & others_vary & (cells.lengths - marked >= FEWEST_VALUES))
