"""The measures that can be drawn over the course of a run, and what they can be drawn against."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError, listing, suggestion


class Measure(NamedTuple):
    column: str  # Of rounds.csv.
    in_summary: str | None  # Where summary.json holds its value for the whole run.
    title: str
    kind: Literal["average", "total", "current"]  # Whether a row covers all rounds so far, and how, or only its own.
    needs: str  # What makes a run record it.

    def axis_title(self, window: int | None) -> str:
        if window is None:
            return f"{self.title} so far" if self.kind == "average" else self.title
        return f"{self.title}{' per round' * (self.kind == 'total')}, last {window:,} rounds"


class XAxis(NamedTuple):
    column: str
    title: str


GLOBAL, DRIFT = "regret.global_loss=true", "data.source=drift"
MEASURES = {
    "loss": Measure("average_loss", "average_loss", "average loss", "average", "privacy.report_losses=true"),
    "static-regret": Measure("static_regret", "regret.static", "static regret", "total", "regret.static=true"),
    "dynamic-regret": Measure("dynamic_regret", "regret.dynamic", "dynamic regret", "total", "regret.path_budget"),
    "global-regret": Measure("global_regret_worst", "regret.global_worst", "worst global regret", "total", GLOBAL),
    "mean-global-regret": Measure("global_regret_mean", "regret.global_mean", "mean global regret", "total", GLOBAL),
    "true-path-regret": Measure("true_path_regret", "regret.true_path", "true-path regret", "total", DRIFT),
    "given-regret": Measure("given_regret", "regret.given", "given-comparator regret", "total", "regret.comparator"),
    "tracking-error": Measure("tracking_error", "regret.tracking_error", "tracking error", "current", DRIFT),
    "disagreement": Measure("disagreement", None, "disagreement", "current", "more than one node"),
}
X_AXES = {
    "rounds": XAxis("round", "round"),
    "bytes": XAxis("model_bytes", "bytes sent"),
    "seconds": XAxis("seconds", "wall time (s)"),
}
SYNONYMS = {"regret": "static-regret", "average-loss": "loss", "round": "rounds"}


def chosen(word: str, choices: Mapping[str, object], what: str) -> str:
    """The name of a measure or an x axis, in its own spelling."""
    name = str(word).strip().lower().replace("_", "-")
    if (name := SYNONYMS.get(name, name)) not in choices:
        raise InputError(f"{what} must be one of {listing(choices, 20)}, not {word!r}{suggestion(name, choices)}")
    return name


def curve(rounds: Mapping[str, Array], measure: Measure, window: int | None = None) -> Array:
    """The measure for each row of a run's rounds, and NaN where it was not recorded.

    With a window, a row covers only that many rounds before it. Where the table is thinned, the window reaches back
    to the nearest row that was kept.
    """
    numbers = rounds["round"]
    values = np.asarray(rounds.get(measure.column, np.full(len(numbers), np.nan)), dtype=float)
    if window is None:
        return values
    known = np.isfinite(values)
    if measure.kind == "current":
        totals, counts = np.cumsum(values[known]), np.arange(1, known.sum() + 1)
    elif measure.kind == "average":
        totals, counts = (values * rounds["samples"])[known], rounds["samples"][known]
    else:
        totals, counts = values[known], numbers[known]
    before = np.searchsorted(numbers[known], numbers[known] - window, side="right")
    covered = counts - np.append(0, counts)[before]
    rolled = np.full(len(values), np.nan)
    rolled[known] = (totals - np.append(0, totals)[before]) / np.where(covered > 0, covered, np.nan)
    return rolled
