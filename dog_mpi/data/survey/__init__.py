"""What each site finds in its own rows: the wild values of each column, and how large the others are."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.survey.cells import Cells, feature_cells, label_cells
from dog_mpi.data.survey.wild_values import FEWEST_VALUES, wild_values


class Survey(NamedTuple):
    """An entry for each site and numeric column with enough values. The label's column comes after all features."""

    sites: Array  # Their numbers within the shards.
    columns: Array
    has_wild: Array
    # Without the wild values:
    varies: Array  # Whether it has two values other than 0. A flag or a constant has no unit to speak of.
    mean: Array
    deviation: Array

    def of(self, chosen: Array) -> "Survey":
        return Survey(*(part[chosen] for part in self))


def survey_sites(shards: Shards, labels: Labels) -> Survey:
    def batches() -> Iterator[Cells]:
        yield from feature_cells(shards)
        if labels.kind == "numbers":
            yield label_cells(shards, labels)

    nothing = Survey(*(np.empty(0, kind) for kind in (int, int, bool, bool, float, float)))
    with np.errstate(all="ignore"):
        parts = [_survey(cells.without_zeros(FEWEST_VALUES)) for cells in batches()]
    return Survey(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def _survey(cells: Cells) -> Survey:
    rest = cells
    while (is_wild := wild_values(rest)).any():  # The wildest may hide others.
        rest = rest.only(~is_wild)
    has_wild = rest.lengths < cells.lengths
    low, high, count = rest.min(rest.values), rest.max(rest.values), rest.lengths + rest.zeros
    unit = np.maximum(-low, high)  # So that no square overflows.
    values = rest.values / rest.each(unit)
    mean = rest.sum(values) / count
    squares = rest.sum((values - rest.each(mean)) ** 2) + rest.zeros * mean**2
    return Survey(rest.sites, rest.columns, has_wild, low < high, unit * mean, unit * np.sqrt(squares / count))
