"""What each site finds in its own rows: the wild values of each column, and how large the others are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.survey.cells import Cells, feature_cells, label_cells
from dog_mpi.data.survey.weather import are_episodes
from dog_mpi.data.survey.wild_values import FEWEST_VALUES, are_nines, few_of, has_wild_zeros, wild_values


class Survey(NamedTuple):
    """An entry for each site and numeric column with enough values. The label's column comes after all features."""

    sites: Array  # Their numbers within the shards.
    columns: Array
    has_wild: Array
    has_code: Array  # Whether the wild values are many, as a code for a missing value is.
    # Without the wild values:
    non_zeros: Array  # How many values other than 0 it has.
    varies: Array  # Whether two of those differ. A flag or a constant has no unit to speak of.
    is_episode: Array  # Whether they may all be those of one spell of weather.
    low: Array
    high: Array
    mean: Array
    deviation: Array
    level: Array  # The mean logarithm of their sizes. Unlike their mean square, it is steady under a heavy tail.
    level_error: Array

    def of(self, chosen: Array | int) -> "Survey":
        return Survey(*(part[chosen] for part in self))


def survey_sites(shards: Shards, labels: Labels, spared: Sequence[int] = ()) -> Survey:
    """In the `spared` columns, only nines can be wild."""
    nothing = Survey(*(np.empty(0, kind) for kind in (int, int, bool, bool, int, bool, bool, *[float] * 6)))
    with np.errstate(all="ignore"):
        parts = [_survey(cells, spared, not shards.manifest.sparse) for cells in feature_cells(shards)]
        parts += [_survey(label_cells(shards), spared)] if labels.are_measured else []
    return Survey(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def _survey(cells: Cells, spared: Sequence[int] = (), stores_zeros: bool = True) -> Survey:
    """A 0 that is not stored cannot be replaced, and so is never wild."""
    rest = cells = cells.without_zeros(FEWEST_VALUES)
    is_spared = np.isin(cells.columns, spared)
    while (is_wild := wild_values(rest)).any():  # The wildest may hide others.
        is_wild &= ~rest.each(is_spared) | are_nines(rest.values)
        if not is_wild.any():
            break
        rest = rest.only(~is_wild)
    zeros_are_wild = has_wild_zeros(rest) & ~is_spared & stores_zeros
    rest = rest._replace(zeros=rest.zeros * ~zeros_are_wild)
    wild, low, high = cells.lengths - rest.lengths, rest.min(rest.values), rest.max(rest.values)
    unit = np.maximum(-low, high)  # So that no square overflows.
    mean, deviation = _moments(rest, rest.values / rest.each(unit), rest.zeros)
    logs = rest._replace(values=np.log(np.abs(rest.values)))
    level, log_deviation = _moments(rest, logs.values, 0)
    bounds = np.where(rest.zeros, [np.minimum(low, 0), np.maximum(high, 0)], [low, high])
    kinds = (
        (wild > 0) | zeros_are_wild,
        wild > few_of(cells),
        rest.lengths,
        low < high,
        are_episodes(logs, log_deviation),
    )
    sizes = bounds[0], bounds[1], unit * mean, unit * deviation, level, log_deviation / np.sqrt(rest.lengths)
    return Survey(rest.sites, rest.columns, *kinds, *sizes)


def _moments(cells: Cells, values: Array, zeros: Array | int) -> tuple[Array, Array]:
    """Each group's mean and deviation, with so many zeros besides."""
    mean = cells.sum(values) / (count := cells.lengths + zeros)
    return mean, np.sqrt((cells.sum((values - cells.each(mean)) ** 2) + zeros * mean**2) / count)
