"""Means with 95% confidence intervals."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import stats

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data
from dog_mpi.experiments.report.study import Group, setting_of
from dog_mpi.results.reading import Result

STRETCHES = 10


class Estimate(NamedTuple):
    mean: float
    margin: float | None  # Half the interval; None where nothing varies to show it.
    basis: str = ""

    @property
    def sign(self) -> int:
        """0 unless the interval excludes 0."""
        return 0 if self.margin is None or abs(self.mean) <= self.margin else int(np.sign(self.mean))

    def __str__(self) -> str:
        return f"{self.mean:.4g}" + ("" if self.margin is None else f" ± {self.margin:.2g}")


def margins(samples: Array) -> Array:
    """Student's t, over the first axis."""
    if len(samples) < 2:
        return np.zeros(samples.shape[1:])
    return stats.t.ppf(0.975, len(samples) - 1) * samples.std(axis=0, ddof=1) / np.sqrt(len(samples))


def estimate(values: Iterable[float], basis: str = "seeds") -> Estimate:
    samples = np.array(list(values), dtype=float)
    varies = np.ptp(samples) > 1e-11 * np.abs(samples).max()
    return Estimate(float(samples.mean()), float(margins(samples)) if varies else None, f"{len(samples)} {basis}")


def average_loss(group: Group) -> Estimate:
    return estimate(run.average_loss for run in group.by_seed().values())


def paired_runs(first: Group, second: Group) -> list[tuple[Result, Result]]:
    """The runs that saw the same samples."""
    others = second.by_seed()
    pairs = [(run, others[seed]) for seed, run in first.by_seed().items() if seed in others]
    return [(ours, theirs) for ours, theirs in pairs if setting_of(ours) == setting_of(theirs)]


def loss_saved(group: Group, reference: Group) -> Estimate | None:
    """The reference's average loss minus the group's, on the same samples.

    The interval is over seeds if both methods' samples vary with them. Otherwise, as on a file in time order, it is
    over stretches of the rounds (batch means), which treats those as independent.
    """
    if not (pairs := paired_runs(group, reference)):
        return None
    over_seeds = estimate(theirs.average_loss - ours.average_loss for ours, theirs in pairs)
    if over_seeds.margin is not None and _samples_vary(pairs[0][0].config.data, group, reference):
        return over_seeds
    rounds = [(ours.rounds, theirs.rounds) for ours, theirs in pairs]
    if len({len(table["round"]) for pair in rounds for table in pair}) > 1 or len(rounds[0][0]["round"]) < STRETCHES:
        return over_seeds
    samples = rounds[0][0]["samples"]
    saved = np.mean([theirs["average_loss"] - ours["average_loss"] for ours, theirs in rounds], axis=0) * samples
    ends = np.unique(np.searchsorted(samples, samples[-1] * np.arange(1, STRETCHES + 1) / STRETCHES))
    stretches = np.diff(saved[ends], prepend=0) / np.diff(samples[ends], prepend=0)
    return estimate(stretches, "stretches of rounds")._replace(mean=over_seeds.mean)


def _samples_vary(data: Data, *groups: Group) -> bool:
    if data.source == "python":  # Only its results show whether a stream uses the seed.
        return all(average_loss(group).margin is not None for group in groups)
    return data.source == "synthetic" or (data.source == "file" and data.split not in ("round-robin", "column"))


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
