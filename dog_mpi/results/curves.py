"""The measures that can be drawn over the course of a run, and what they can be drawn against."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError, listing, suggestion
from dog_mpi.support.units import counted

ALGORITHM_COLUMN = "algorithm_"  # What the column of a curve that an algorithm declares begins with.


def is_held_out(column: str) -> bool:
    return column.startswith(("test_", "mean_model_test_"))


class Measure(NamedTuple):
    column: str  # Of rounds.csv.
    in_summary: str | None  # Where summary.json holds its value for the whole run.
    title: str
    kind: Literal["average", "total", "current"]  # Whether a row covers all rounds so far, and how, or only its own.
    needs: str  # What makes the engine record it.
    higher_is_better: bool = False
    call: str | None = None  # What records it in a user's own loop.

    @property
    def is_held_out(self) -> bool:
        return is_held_out(self.column)

    @property
    def is_of_algorithm(self) -> bool:
        """Nobody knows whether more of such a measure is better."""
        return self.column.startswith(ALGORITHM_COLUMN)

    @property
    def is_of_worst_node(self) -> bool:
        return self.column.endswith("_worst") and not self.is_of_algorithm

    @property
    def is_of_mean_model(self) -> bool:
        return self.column.startswith("mean_model_")

    @property
    def is_accuracy(self) -> bool:
        return self.is_held_out and "accuracy" in self.column

    def needs_in(self, is_own_loop: bool) -> str:
        return (self.call or "a run of the engine, and not your own loop") if is_own_loop else self.needs

    def gain(self, value: float, other: float) -> float:
        """By how much `value` is better than `other`."""
        return value - other if self.higher_is_better else other - value

    def axis_title(self, window: int | None) -> str:
        if window is None:
            return f"{self.title} so far" if self.kind == "average" else self.title
        return f"{self.title}{' per round' * (self.kind == 'total')}, last {counted(window, 'round')}"


class XAxis(NamedTuple):
    column: str
    title: str


def _held_out(score: str, word: str, labels: str = "") -> dict[str, Measure]:
    """The nodes' mean of a held-out score, the worst node's, and that of the mean of their models."""
    title, is_accuracy = f"held-out {word.replace('-', ' ')}", score == "accuracy"
    rows, call = f"{labels}data.test or data.validation", f"node.record(test_{score}=...)"
    needs = f"{rows} and, for a curve, output.test_every"
    mean = Measure(f"test_{score}", f"test.mean_of_nodes.{score}", title, "current", needs, is_accuracy, call)
    worst = mean._replace(column=f"test_{score}_worst", in_summary=f"test.worst_node.{score}", title=f"worst {title}")
    of_mean_model = mean._replace(
        column=f"mean_model_test_{score}",
        in_summary=f"test.mean_model.{score}",
        title=f"mean-model {title}",
        needs=f"{rows}, and has a curve only in your own loop",
        call=f"{call} within node.mean_model()",
    )
    return {f"test-{word}": mean, f"worst-test-{word}": worst, f"mean-model-test-{word}": of_mean_model}


class _Measures(dict[str, Measure]):
    """Beside those that it lists, it has algorithm-NAME for any curve that an algorithm may declare."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or bool(re.fullmatch(r"algorithm-[a-z][a-z0-9-]*", str(name)))

    def __missing__(self, name: str) -> Measure:
        if name not in self:
            raise KeyError(name)
        own = name.replace("-", "_").removeprefix(ALGORITHM_COLUMN)
        declared = f"an algorithm with {own!r} in its `curves`"
        needs = f"{declared}, privacy.report_losses=true and, on per-site data, regret.allow_disclosure=true"
        title = f"algorithm's {own.replace('_', ' ')}"
        return Measure(ALGORITHM_COLUMN + own, f"curves.{own}", title, "current", needs, call=declared)


def algorithm_measures(summary: Mapping[str, Any]) -> list[str]:
    """The names of those that a run has recorded."""
    return [(ALGORITHM_COLUMN + own).replace("_", "-") for own in summary.get("curves", ())]


GLOBAL, DRIFT = "regret.global_loss=true", "data.source=drift"
STATIC = "regret.static=true and, on per-site data, regret.allow_disclosure=true"
TOLD = "privacy.report_losses=true and, on per-site data, enough samples at a site"
DISCLOSED = "output.probes=true, more than one node and, on per-site data, regret.allow_disclosure=true"
_BUILT_IN = {
    "loss": Measure("average_loss", "average_loss", "average loss", "average", TOLD, call="node.record(loss=...)"),
    "static-regret": Measure("static_regret", "regret.static", "static regret", "total", STATIC),
    "dynamic-regret": Measure("dynamic_regret", "regret.dynamic", "dynamic regret", "total", "regret.path_budget"),
    "global-regret": Measure("global_regret_worst", "regret.global_worst", "worst global regret", "total", GLOBAL),
    "mean-global-regret": Measure("global_regret_mean", "regret.global_mean", "mean global regret", "total", GLOBAL),
    "true-path-regret": Measure("true_path_regret", "regret.true_path", "true-path regret", "total", DRIFT),
    "given-regret": Measure("given_regret", "regret.given", "given-comparator regret", "total", "regret.comparator"),
    "final-mean-regret": Measure(
        "final_mean_regret",
        "regret.against_final_mean",
        "regret against the mean final model",
        "total",
        "per-site data",
    ),
    "tracking-error": Measure("tracking_error", "regret.tracking_error", "tracking error", "current", DRIFT),
    "disagreement": Measure("disagreement", None, "disagreement", "current", DISCLOSED),
    **_held_out("accuracy", "accuracy", "classes as labels, "),
    **_held_out("mean_squared_error", "squared-error", "numbers as labels, "),
    **_held_out("loss", "loss"),
}
MEASURES = _Measures(_BUILT_IN)
# Those that say how well the nodes learn. They can have a target.
LEARNING_MEASURES = {name: measure for name, measure in MEASURES.items() if name == "loss" or measure.is_held_out}
SIMULATED_SECONDS = XAxis("simulated_seconds", "simulated time (s)")
NEEDS_NETWORK = "which needs a network key, such as network.latency=20ms"
X_AXES = {
    "rounds": XAxis("round", "round"),
    "bytes": XAxis("model_bytes", "bytes sent"),
    "seconds": XAxis("seconds", "wall time (s)"),
    "simulated-seconds": SIMULATED_SECONDS,
}
SYNONYMS = {"regret": "static-regret", "average-loss": "loss", "round": "rounds"}
SYNONYMS |= dict.fromkeys(("simulated", "simulated-time"), "simulated-seconds")
SYNONYMS |= {name.replace("squared", "mean-squared"): name for name in MEASURES if "squared" in name}


def chosen(word: str, choices: Mapping[str, object], what: str) -> str:
    """The name of a measure or an x axis, in its own spelling."""
    name = str(word).strip().lower().replace("_", "-")
    if (name := SYNONYMS.get(name, name)) not in choices:
        own = f"algorithm-{name}" in choices and f"; for an algorithm's own curve, write algorithm-{name}"
        hint = suggestion(name, choices) or own or ""
        raise InputError(f"{what} must be one of {listing(choices, 30)}, not {word!r}{hint}")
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
