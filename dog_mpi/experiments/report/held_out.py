"""What the final models scored on held-out rows, and how the methods compare by that."""

from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from dog_mpi.experiments.report.samples import same_held_out_rows, scored_equally_late
from dog_mpi.experiments.report.statistics import Estimate, estimate, final_values, paired_runs
from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.results.curves import MEASURES, Measure
from dog_mpi.results.reading import Result, summary_value

HELD_OUT = [name for name, measure in MEASURES.items() if measure.is_held_out]


class HeldOutComparison(NamedTuple):
    group: Group
    baseline: Group
    score: float  # Both scores are means over the runs that could be paired.
    baseline_score: float
    gain: Estimate  # Above 0 if the group did better.


def leading_measure(study: Study) -> str | None:
    """The first held-out measure that the user chose, or else the first of those that the most methods have."""
    counts = {name: sum(bool(final_values(one, MEASURES[name])) for one in study.groups) for name in HELD_OUT}
    usual = sorted((name for name in study.usual_measures if name in counts), key=lambda name: -counts[name])
    return next((name for name in [*study.options.measure, *usual] if counts.get(name)), None)


def comparisons(study: Study, measure: Measure) -> list[HeldOutComparison]:
    """Each method against the baseline that does best by this measure, which may also be the average loss."""
    found = []
    for group in study.contenders():
        if group not in (baselines := study.baselines(group)):
            own = [one for baseline in baselines if (one := _compared(group, baseline, measure))]
            found += sorted(own, key=lambda one: (one.gain.mean, one.baseline.method))[:1]
    return found


def _compared(group: Group, baseline: Group, measure: Measure) -> HeldOutComparison | None:
    pairs = [
        [summary_value(run.summary, measure.in_summary or "") for run in pair]
        for pair in paired_runs(group, baseline)
        if not measure.is_held_out or (same_held_out_rows(*pair) and scored_equally_late(pair, measure))
    ]
    if not pairs or any(None in pair for pair in pairs):
        return None
    score, baseline_score = map(fmean, zip(*pairs, strict=True))
    gain = estimate(measure.gain(ours, theirs) for ours, theirs in pairs)
    return HeldOutComparison(group, baseline, score, baseline_score, gain)


def share_their_rows(runs: Iterable[Result]) -> bool:
    """Whether those that have held-out scores have them from the same rows."""
    scored = [run for run in runs if run.summary["test"]]
    return all(same_held_out_rows(run, scored[0]) for run in scored)


def on_rows(runs: Iterable[Result]) -> str:
    """Such as " on the test rows". Those of a user's own loop are not known."""
    scored = [run for run in runs if run.summary["test"] and not run.is_own_loop]
    sources = {"test" if run.config.data.test else "validation" for run in scored}
    return f" on the {' and '.join(sorted(sources))} rows" * bool(sources)


def scored_models(study: Study) -> str:
    return "last scored models" if study.is_own_loop else "final models"
