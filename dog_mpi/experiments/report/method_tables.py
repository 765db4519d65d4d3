"""The tables that compare methods, and the one that says where the runs came from."""

from collections.abc import Callable, Iterable, Iterator
from statistics import geometric_mean, mean, median
from typing import Any

from dog_mpi.experiments.report.answer import findings
from dog_mpi.experiments.report.held_out import HELD_OUT, leading_measure, on_rows, scored_models, share_their_rows
from dog_mpi.experiments.report.phrases import if_fair
from dog_mpi.experiments.report.samples import (
    counted_equally_many,
    met_same_liars,
    same_samples,
    sample_keys,
    scored_equally_late,
)
from dog_mpi.experiments.report.statistics import (
    Estimate,
    against_best,
    against_centralized,
    final_estimate,
    model_bytes,
    simulated_seconds,
)
from dog_mpi.experiments.report.study import Group, Setting, Study, short
from dog_mpi.experiments.report.table import Row, Table
from dog_mpi.results.curves import MEASURES, Measure

SUMMED_UP: dict[str, Callable[[list[float]], float]] = {"geometric mean": geometric_mean, "largest": max}
OWN_COMPARATOR = MEASURES["final-mean-regret"]  # A worse final model lowers it, so it ranks nothing.


def is_fair_contest(groups: Iterable[Group], measure: Measure) -> bool:
    """Whether all saw the same data."""
    tuned = {run: group.tuned for group in groups for run in group.by_seed().values()}
    runs = list(tuned)
    one_of_seed = {run.config.seed: run for run in runs}
    keys = [sample_keys(run) | {"rounds": None} for run in runs]  # A split's length may depend on the seed.
    is_paired = all(same_samples(run, one_of_seed[run.config.seed]) for run in runs)
    is_fair = is_paired and all(own == keys[0] for own in keys) and counted_equally_many(runs)
    is_fair = is_fair and met_same_liars(tuned)
    return is_fair and (not measure.is_held_out or (share_their_rows(runs) and scored_equally_late(runs, measure)))


def _best(setting: Setting, measure: Measure) -> list[Group]:
    """The methods with the best mean, of those that never diverged."""
    values = {group: value.mean for group in setting.groups if (value := final_estimate(group, measure))}
    if len(values) < 2 or measure == OWN_COMPARATOR or measure.is_of_algorithm or not is_fair_contest(values, measure):
        return []
    values = {group: own for group, own in values.items() if not group.diverged_seeds}
    best = (max if measure.higher_is_better else min)(values.values(), default=None)
    return [group for group, own in values.items() if own == best]


def _best_cells(study: Study, measures: list[Measure]) -> frozenset[tuple[int, str]]:
    """In a table with a row for each method in each setting, and a column for each measure."""
    best = {(group, one.title) for setting in study.settings for one in measures for group in _best(setting, one)}
    places = {group: place for place, group in enumerate(study.outcomes)}
    return frozenset((places[group], title) for group, title in best)


def row_names(group: Group) -> Row:
    return {**{short(axis): label for axis, label in group.setting.labels.items()}, "method": group.method}


def row_keys(study: Study) -> tuple[str, ...]:
    """The columns that `row_names` fills."""
    return tuple(row_names(study.groups[0]))


def held_out_tables(study: Study) -> Iterator[Table]:
    """What each method reached on the held-out rows, and what it sent for that."""
    if leading_measure(study) is None:
        return
    chosen, usual = (
        [name for name in own if name in HELD_OUT] for own in (study.options.measure, study.usual_measures)
    )
    measures = [MEASURES[name] for name in chosen or usual]
    rows: list[Row] = [
        {
            **row_names(group),
            **{measure.title: final_estimate(group, measure) for measure in measures},
            "model bytes": model_bytes(group) if group.runs else None,
            "simulated seconds": simulated_seconds(group) if group.runs else None,
            "remark": group.divergence,
        }
        for group in study.outcomes
    ]
    others = "the worst node" + " or for the mean of their models" * any(one.is_of_mean_model for one in measures)
    caption = (
        f"The scores of the nodes' own {scored_models(study)}{on_rows(study.runs)}: the nodes' mean, unless a column "
        f"is for {others}. They are means over the seeds, with 95% intervals where seeds differ. The best in a "
        f"setting is bold, {if_fair(study)}."
    )
    yield Table("held-out", caption, rows, _best_cells(study, measures), row_keys(study))


def results_table(study: Study) -> Table:
    usual = [name for name, one in study.usual_measures.items() if one.in_summary]
    measures = [one for name, one in study.measures.items() if name in (*usual, *study.options.measure)]
    rows = [_results_row(study, group, measures) for group in study.outcomes]
    pairing = "between runs of one seed" if study.is_own_loop else "paired on the same samples"
    caption = (
        f"Means with 95% intervals. The best in a setting is bold, {if_fair(study)}. Differences are {pairing}. "
        "Learning seconds are medians."
    )
    caption += _comparator_remark(study, measures)
    return Table("results", caption, rows, _best_cells(study, measures), row_keys(study))


def _comparator_remark(study: Study, measures: list[Measure]) -> str:
    if OWN_COMPARATOR in measures and any(final_estimate(group, OWN_COMPARATOR) for group in study.groups):
        return f" The {OWN_COMPARATOR.title} has another comparator in each run, so it does not rank the methods."
    return ""


def _results_row(study: Study, group: Group, measures: list[Measure]) -> Row:
    names = {**row_names(group), "remark": group.divergence}
    if not group.runs:
        return names
    summaries = [run.summary for run in group.runs]
    silent = against_best(group, group.peers("silent"))
    chosen = against_best(group, study.baselines(group)) if study.options.baseline else None
    central = against_centralized(group)
    loss, *others = measures
    return {
        **names,
        loss.title: final_estimate(group, loss),
        "saved against silence": silent and silent.saved,
        "behind centralized": central and central.saved.times(-1),
        "differences over": next((one.saved.basis for one in (chosen, silent, central) if one), None),
        **{measure.title: final_estimate(group, measure) for measure in others},
        "step": _mean_if_known([one["step_size"] for one in summaries]),
        "optimizer": summaries[0].get("optimizer"),
        "rho": _mean_if_known([one["rho"] for one in summaries]),
        "model bytes": model_bytes(group),
        "simulated seconds": simulated_seconds(group),
        "learning seconds": median(one["seconds"]["learning"] for one in summaries),
        "runs": len(summaries),
        "baseline": next((one.baseline.method for one in (chosen, silent) if one), None),
        "saved against baseline": chosen and chosen.saved,
        "sends": summaries[0]["sends"],
        **{short(key): value for key, value in group.tuned.items() if key != "step.size"},
        "candidates tried": group.candidates,
    }


def _mean_if_known(values: list[Any]) -> float | None:
    return None if None in values else mean(values)


def measure_tables(study: Study) -> Iterator[Table]:
    """For each measure, a row for each method and a column for each setting, as in a paper."""
    for name in (study.options.measure or ["loss"]) if len(study.methods) > 1 and study.shows_learning else []:
        measure, methods = MEASURES[name], study.methods
        rows: list[dict[str, object]] = [{"method": method} for method in methods]
        bold = set()
        for setting in study.all_settings.values():
            column = setting.name or measure.title
            bold |= {(methods.index(group.method), column) for group in _best(setting, measure)}
            for group in setting.all_groups.values():
                # The mean of the seeds that did not diverge would flatter a method.
                rows[methods.index(group.method)][column] = group.divergence or final_estimate(group, measure)
        caption = (
            f"{measure.title.capitalize()}: means, with 95% intervals where seeds differ. The best in a column is "
            f"bold, {if_fair(study)}."
        )
        if any(final_estimate(group, measure) for group in study.groups):
            yield Table(name, caption + _comparator_remark(study, [measure]), rows, frozenset(bold))


def ratio_tables(study: Study) -> Iterator[Table]:
    """Ratios, unlike losses, can be summed up over unlike settings."""
    ratios: dict[str, dict[str, Estimate]] = {}
    for comparison in findings(study) if study.options.baseline else []:
        if comparison.baseline_loss > max(0, comparison.saved.mean):
            group, share = comparison.group, comparison.saved.times(-1 / comparison.baseline_loss)
            ratios.setdefault(group.method, {})[group.setting.name] = share._replace(mean=1 + share.mean)
    if not ratios or len(study.settings) < 2:
        return
    cells: dict[str, dict[str, object]] = {method: dict(own) for method, own in ratios.items()}
    for method, own in ratios.items():
        means = [one.mean for one in own.values()]
        cells[method] |= {name: summed_up(means) for name, summed_up in SUMMED_UP.items()}
    for group in study.outcomes:
        if group.divergence and group.method in cells:
            cells[group.method] |= {group.setting.name: group.divergence} | dict.fromkeys(SUMMED_UP, "diverged")
    rows: list[Row] = [
        {"setting": name, **{method: own.get(name) for method, own in cells.items()}}
        for name in [*(setting.name for setting in study.settings), *SUMMED_UP]
    ]
    caption = (
        "Each method's average loss, divided by that of the setting's best baseline. The last two rows cover only the "
        "settings in which a method has a ratio."
    )
    yield Table("ratios", caption, rows, keys=("setting",))


def provenance_table(study: Study) -> Table:
    facts = [
        {
            **one["provenance"]["versions"],
            "MPI library": one["provenance"]["mpi_library"],
            "kernels": one["kernels"],
            "hosts (ranks)": ", ".join(f"{host} ({ranks})" for host, ranks in one["provenance"]["hosts"].items()),
            "date": one["provenance"]["began"][:10],
        }
        for one in (run.summary for run in study.runs)
    ]
    return Table("provenance", "What the runs ran on.", list({repr(row): row for row in facts}.values()))
