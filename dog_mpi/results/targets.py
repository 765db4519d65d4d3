"""A target loss or accuracy, and the round in which a run reaches it."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError, listing
from dog_mpi.results.curves import LEARNING_MEASURES, MEASURES, Measure, curve

ROUNDING = 1e-12  # A mean of accuracies that is 85% exactly may be stored just below 0.85.


class Target(NamedTuple):
    measure: Measure
    value: float

    def __str__(self) -> str:
        value = f"{100 * self.value:.10g}%" if self.measure.is_accuracy else f"{self.value:.10g}"
        return f"{'an' if self.measure.title.startswith('a') else 'a'} {self.measure.title} of {value}"

    def is_recorded(self, rounds: Mapping[str, Array]) -> bool:
        return bool(np.isfinite(curve(rounds, self.measure)).any())

    def row_reached(self, rounds: Mapping[str, Array]) -> int | None:
        """The first row of a run's rounds that meets the target; None if the run never reaches it.

        An average may meet it by luck while it covers few samples, so it must also meet it in all later rows.
        """
        values = curve(rounds, self.measure)
        rows = np.flatnonzero(~np.isnan(values))
        shortfall = (self.value - values[rows]) * (1 if self.measure.higher_is_better else -1)
        meets = shortfall <= ROUNDING * abs(self.value)
        if self.measure.kind == "average":
            meets = np.logical_and.accumulate(meets[::-1])[::-1]
        return int(rows[meets][0]) if meets.any() else None


def target_value(text: str) -> float:
    """85% is the very same number as 0.85."""
    try:
        value = float(Decimal(text.strip().removesuffix("%")) / (100 if _is_percentage(text) else 1))
    except (InvalidOperation, OverflowError):
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"the target must be one number, such as 0.3, 0.85 or 85%, not {text!r}")
    return value


def read_target(text: str, chosen: Sequence[str], usual: str) -> Target:
    """It is for the first of the `chosen` measures that suits it, or for the `usual` one if none was chosen."""
    value, is_percentage = target_value(text), _is_percentage(text)
    suitable = [name for name, one in LEARNING_MEASURES.items() if one.is_accuracy or not is_percentage]
    names = [name for name in chosen or [usual, *suitable] if name in suitable]
    if not names:
        raise InputError(f"the target {text} needs one of the measures {listing(suitable)}, not {listing(chosen)}")
    measure = MEASURES[names[0]]
    if measure.is_accuracy and not 0 < value <= 1:
        raise InputError(f"a target for the {measure.title} is above 0 and at most 1, as in 0.85 or 85%, not {text}")
    return Target(measure, value)


def _is_percentage(text: str) -> bool:
    return text.strip().endswith("%")
