"""How far healthy values may move between hours, days and sites. docs/faulty-sites.md outlines it."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.survey.cells import Cells

WITHIN_A_DAY, BETWEEN_SITES, BETWEEN_DAYS = 100, 100, 300  # The largest factors.
STEADINESS = 30  # A column that hardly varies in a day, such as air pressure, cannot move far between days either.
FEWEST_INDEPENDENT, ENOUGH_INDEPENDENT = 25, 100  # Between them, a third of the values must be.
STRETCHES = 10


def reach(spread: Array, largest_factor: float) -> Array:
    """The logarithm of the factor by which weather may move values of this spread."""
    return np.minimum(STEADINESS * spread, np.log(largest_factor))


def are_episodes(cells: Cells, deviation: Array) -> Array:
    """For each group, whether it has too few independent values to show its usual size.

    The means of a time series' stretches vary about as much as its values do, however many of those it has.
    """
    firsts = cells.lengths[:, None] * np.arange(STRETCHES + 1) // STRETCHES
    starts = (cells.lengths.cumsum() - cells.lengths)[:, None] + firsts[:, :-1]
    means = np.add.reduceat(cells.values, starts.ravel()).reshape(starts.shape) / np.diff(firsts)
    independent = np.fmin(cells.lengths, STRETCHES * deviation**2 / means.var(axis=1, ddof=1))
    return independent < np.clip(cells.lengths / 3, FEWEST_INDEPENDENT, ENOUGH_INDEPENDENT)
