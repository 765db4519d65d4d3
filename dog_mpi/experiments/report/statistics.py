"""Means with 95% confidence intervals."""

import math
from collections.abc import Iterable
from functools import reduce
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import special

from dog_mpi.arrays import Array
from dog_mpi.experiments.report.models import model_name
from dog_mpi.experiments.report.samples import same_samples, samples_may_vary_with_seed
from dog_mpi.experiments.report.study import Group
from dog_mpi.results.costs import Quantity
from dog_mpi.results.curves import Measure, curve
from dog_mpi.results.reading import Result, summary_value

STRETCHES = 10
RUINOUS_RATIO = 10


class Estimate(NamedTuple):
    mean: float
    margin: float | None  # Half the interval; None where nothing varies to show it.
    basis: str = ""

    @property
    def sign(self) -> int:
        """0 unless the interval excludes 0."""
        return 0 if self.margin is None or abs(self.mean) <= self.margin else int(np.sign(self.mean))

    def times(self, factor: float) -> "Estimate":
        return Estimate(factor * self.mean, self.margin and abs(factor) * self.margin, self.basis)

    def over(self, other: "Estimate") -> "Estimate":
        """The ratio of two independent means above 0. Their relative margins add as errors do."""
        ratio = self.mean / other.mean
        if self.margin is None or other.margin is None:
            return Estimate(ratio, None, self.basis)
        return Estimate(ratio, ratio * math.hypot(self.margin / self.mean, other.margin / other.mean), self.basis)

    def __str__(self) -> str:
        """The margin has two digits, and the mean ends at the same place."""
        if self.margin is None:
            return f"{self.mean:,.0f}" if 999.95 <= abs(self.mean) < 1e15 else f"{self.mean:#.4g}"
        if not 1e-6 < self.margin < 1e12:
            return f"{self.mean:.4g} ± {self.margin:.2g}"
        decimals = max(0, 1 - math.floor(math.log10(self.margin)))
        return f"{self.mean:,.{decimals}f} ± {self.margin:,.{decimals}f}"


class Comparison(NamedTuple):
    group: Group
    baseline: Group
    baseline_loss: float  # Over the runs that could be paired.
    saved: Estimate  # The baseline's average loss minus the method's.

    @property
    def percent_saved(self) -> Estimate:
        return self.saved.times(100 / (abs(self.baseline_loss) or 1))

    @property
    def is_ruined(self) -> bool:
        return is_ruined(self.group, self.baseline_loss - self.saved.mean, self.baseline_loss)

    @property
    def sign(self) -> int:
        return -1 if self.is_ruined else self.saved.sign


def number_text(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def margins(samples: Array) -> Array:
    """Student's t, over the first axis."""
    if len(samples) < 2:
        return np.zeros(samples.shape[1:])
    powers = np.frexp(np.abs(samples).max(axis=0))[1]  # The squares of huge losses would overflow.
    spread = np.ldexp(np.ldexp(samples, -powers).std(axis=0, ddof=1), powers)
    return special.stdtrit(len(samples) - 1, 0.975) * spread / np.sqrt(len(samples))


def estimate(values: Iterable[float], one: str = "seed", several: str = "seeds") -> Estimate:
    """`one` and `several` name what the values are of."""
    samples = np.array(list(values), dtype=float)
    varies = np.ptp(samples) > 1e-11 * np.abs(samples).max()
    basis = f"{len(samples)} {one if len(samples) == 1 else several}"
    return Estimate(float(samples.mean()), float(margins(samples)) if varies else None, basis)


def final_values(group: Group, measure: Measure) -> list[float] | None:
    """By seed; None unless every run recorded the measure. One that the summary lacks is averaged over the rounds."""
    runs = group.by_seed().values()
    if measure.in_summary:
        values = [summary_value(run.summary, measure.in_summary) for run in runs]
    else:
        recorded = [own[np.isfinite(own)] for own in (curve(run.rounds, measure) for run in runs)]
        values = [float(own.mean()) if len(own) else None for own in recorded]
    return None if None in values else values


def final_estimate(group: Group, measure: Measure) -> Estimate | None:
    values = final_values(group, measure)
    return estimate(values) if values else None


def is_ruined(group: Group, loss: float, reference: float) -> bool:
    """Whether liars drove its loss far above another. Such losses differ so much that their interval says nothing."""
    return bool(group.runs[0].config.liars.nodes) and loss > RUINOUS_RATIO * reference > 0


def model_bytes(group: Group) -> float:
    return fmean(run.summary["communication"]["model_bytes"] for run in group.runs)


def run_estimate(group: Group, quantity: Quantity) -> Estimate | None:
    """Over all its runs, since times also vary between the repeats of a seed. None unless each has a value."""
    values = [quantity.of(run.summary) for run in group.runs]
    known = [value for value in values if value is not None]
    return estimate(known, "run", "runs").times(quantity.factor) if known and known == values else None


def simulated_seconds(group: Group) -> Estimate | None:
    """None unless every seed has a simulated time."""
    values = [run.summary["seconds"].get("simulated") for run in group.by_seed().values()]
    return None if None in values else estimate(values)


def paired_runs(first: Group, second: Group) -> list[tuple[Result, Result]]:
    """The runs that saw the same samples."""
    others = second.by_seed()
    pairs = [(run, others[seed]) for seed, run in first.by_seed().items() if seed in others]
    return [pair for pair in pairs if same_samples(*pair)]


def against_best(group: Group, baselines: list[Group]) -> Comparison | None:
    """The comparison with whichever baseline does best on the same samples. A baseline itself gets none."""
    found = [
        Comparison(group, baseline, fmean(theirs.average_loss for _, theirs in paired_runs(group, baseline)), saved)
        for baseline in baselines
        if group not in baselines and (saved := loss_saved(group, baseline))
    ]
    return min(found, key=lambda one: (one.saved.mean, one.baseline.method), default=None)


def against_centralized(group: Group) -> Comparison | None:
    return against_best(group, group.peers("centralized")) if group.role == "talks" else None


def loss_saved(group: Group, reference: Group) -> Estimate | None:
    """The reference's average loss minus the group's, on the same samples.

    The interval is over seeds if both methods' samples vary with them. Otherwise, as on a file in time order, it is
    over stretches of the rounds (batch means), which treats those as independent. The seed also draws a
    model that is not linear, and then the wider of the two intervals holds.
    """
    if not (group.has_loss and reference.has_loss and (pairs := paired_runs(group, reference))):
        return None
    over_seeds = estimate(theirs.average_loss - ours.average_loss for ours, theirs in pairs)
    # The stretches of an own loop's training curve are far from independent.
    if pairs[0][0].is_own_loop or (over_seeds.margin is not None and _samples_vary(pairs)):
        return over_seeds
    rounds = [(ours.rounds, theirs.rounds) for ours, theirs in pairs]
    if len({run.summary["rounds"] for pair in pairs for run in pair}) > 1 or len(rounds[0][0]["round"]) < STRETCHES:
        return over_seeds
    # A thinned table also has a row for each round of a held-out curve, and on per-site data most rows have no loss.
    common = reduce(np.intersect1d, (told_rounds(table) for pair in rounds for table in pair))

    def column(table: dict[str, Array], name: str) -> Array:
        return table[name][np.isin(table["round"], common)]

    samples = column(rounds[0][0], "samples")
    differences = [column(theirs, "average_loss") - column(ours, "average_loss") for ours, theirs in rounds]
    saved = np.mean(differences, axis=0) * samples
    ends = np.unique(np.searchsorted(samples, samples[-1] * np.arange(1, STRETCHES + 1) / STRETCHES))
    stretches = np.diff(saved[ends], prepend=0) / np.diff(samples[ends], prepend=0)
    over_stretches = estimate(stretches, "stretch of rounds", "stretches of rounds")._replace(mean=over_seeds.mean)
    is_drawn = any(model_name(run) != "linear" for run in pairs[0])
    return over_seeds if is_drawn and (over_seeds.margin or 0) > (over_stretches.margin or 0) else over_stretches


def told_rounds(table: dict[str, Array]) -> Array:
    """Those of a run's rounds up to which its loss is known."""
    return table["round"][np.isfinite(table["average_loss"])]


def _samples_vary(pairs: list[tuple[Result, Result]]) -> bool:
    data = pairs[0][0].config.data
    if data.source == "python":  # Only its results show whether the user's code uses the seed.
        return all(estimate(run.average_loss for run in runs).margin is not None for runs in zip(*pairs, strict=True))
    return samples_may_vary_with_seed(data)


def fit_lines(x: Array, ys: Array) -> tuple[Estimate, Estimate, float]:
    """y = a + b x for each seed's row of `ys`: a, b, and the mean row's R^2.

    Points are weighted by their inverse variance over the seeds, or the noisiest would decide the fit.
    """
    spread, mean = ys.std(axis=0), ys.mean(axis=0)
    weights = 1 / spread**2 if len(ys) > 2 and spread.min() > 1e-9 * np.abs(mean).max() else np.ones(len(x))
    slopes, intercepts = np.polyfit(x, ys.T, 1, w=np.sqrt(weights))
    unexplained = weights @ (mean - intercepts.mean() - slopes.mean() * x) ** 2
    total = weights @ (mean - np.average(mean, weights=weights)) ** 2
    return estimate(intercepts), estimate(slopes), float(1 - unexplained / max(total, 1e-300))
