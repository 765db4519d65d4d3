"""What the runs cost on the machine: the time of a round, the share spent waiting, and the bytes between hosts."""

from collections.abc import Iterator
from functools import partial

from dog_mpi.errors import listing
from dog_mpi.experiments.report.figures.overview import overview
from dog_mpi.experiments.report.figures.sizes import axis_of, size_figure
from dog_mpi.experiments.report.figures.style import ReportFigure
from dog_mpi.experiments.report.method_tables import row_keys, row_names
from dog_mpi.experiments.report.statistics import Estimate, run_estimate
from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.experiments.report.table import Row, Table
from dog_mpi.experiments.report.topics import scaling
from dog_mpi.results.costs import COSTS, ROUND_TIME, SIZES, Quantity
from dog_mpi.support.units import counted

FILE_NAMES = {"round-time-ranks": "scaling"}


def _values(study: Study, cost: Quantity) -> dict[Group, Estimate]:
    return {group: value for group in study.groups if (value := run_estimate(group, cost))}


def shown_costs(study: Study) -> dict[str, Quantity]:
    """On one host no byte goes between hosts, and a figure or column of zeros would suggest a measurement."""
    is_on_one_host = all(len(run.summary["provenance"]["hosts"]) == 1 for run in study.runs)
    return {name: COSTS[name] for name in study.costs if not (name == "bytes-between-hosts" and is_on_one_host)}


def _sizes(study: Study) -> list[str]:
    """Unless the user chose: for each axis of the study, the first size that changes along it."""
    by_axis: dict[str | None, str] = {}
    for name, size in SIZES.items():
        by_axis.setdefault(axis_of(study, size), name)
    return study.sizes or [name for axis, name in by_axis.items() if axis]


def opening(study: Study) -> list[str]:
    """The headline first. Empty unless the study is about costs."""
    if found := scaling.series_of(study):
        return [scaling.headline(found), *scaling.sentences(found)]
    ranges = [_range(cost, values) for cost in shown_costs(study).values() if (values := _values(study, cost))]
    if study.is_over_ranks:
        return ["No speed-up can be told, since no method has runs on two numbers of ranks.", *ranges]
    return ranges or ["These runs have none of the chosen costs."] * bool(study.costs)


def _range(cost: Quantity, values: dict[Group, Estimate]) -> str:
    texts = [
        f"{values[group]}{' ' * cost.unit.isalpha()}{cost.unit} ({group.title})"
        for group in sorted(values, key=lambda group: values[group].mean)
    ]
    return f"{cost.noun.capitalize()}: " + (f"from {texts[0]} to {texts[-1]}." if len(texts) > 1 else f"{texts[0]}.")


def warnings(study: Study) -> list[str]:
    if not study.costs:
        return []
    summaries, found = [run.summary for run in study.runs], []
    if study.ranks_left_out:
        found.append(f"No job was large enough for the grid's runs on {listing(study.ranks_left_out, 12)} ranks.")
    if len(shown_costs(study)) < len(study.costs):
        found.append("Every run was on one host, so no bytes went between hosts.")
    if any(len(group.runs) == 1 for group in study.groups):
        remedy = "runs with several seeds give" if study.is_own_loop else "`repeats` in a sweep gives"
        found.append(f"A time from a single run has no interval; {remedy} one.")
    if resumed := sum(summary["timing"]["from_round"] > 1 for summary in summaries):
        found.append(f"For {counted(resumed, 'resumed run')}, the times cover only the rounds of the last job.")
    builds = {
        repr([one["kernels"], *(one["provenance"][name] for name in ("versions", "mpi_library", "machine"))])
        for one in summaries
    }
    if len(builds) > 1:
        found.append("The runs differ in their software or architecture, which may explain differences in time.")
    return found


def cost_tables(study: Study) -> Iterator[Table]:
    """Each is narrow enough for a page."""
    if scaling.series_of(study):
        yield cost_table(study, "scaling", [ROUND_TIME], with_speed_up=True)
    if study.costs:
        yield cost_table(study, "costs", list(shown_costs(study).values()), with_speed_up=False)


def cost_table(study: Study, name: str, costs: list[Quantity], with_speed_up: bool) -> Table:
    found = scaling.series_of(study) if with_speed_up else []
    of_scaling, sizes = scaling.columns(found), [SIZES[x] for x in ["ranks", *_sizes(study)]]
    rows: list[Row] = [
        {
            "method": group.method,
            **row_names(group),
            **{size.title: _plain(run_estimate(group, size)) for size in sizes},
            "nodes": group.runs[0].summary["nodes"],
            **of_scaling.get(group, {}),
            **{cost.title: run_estimate(group, cost) for cost in costs},
            "remark": "shared cores" if group.has_shared_cores else None,
        }
        for group in _in_lines(study)
    ]
    fewest, most = (extreme(len(group.runs) for group in study.groups) for extreme in (min, max))
    runs = counted(most, "run") if fewest == most else f"{fewest:,} to {most:,} runs"
    caption = f"Means of {runs}{', with 95% intervals' * (most > 1)}. Times leave out bookkeeping and checkpoints"
    are_apart = all("bookkeeping" in run.summary["timing"]["mean_seconds"] for one in study.groups for run in one.runs)
    caption += "." if are_apart else ", except in the runs of earlier releases, which did not time those apart."
    caption = f"{scaling.kinds(found)}. {scaling.definitions(found)} {caption}" if found else caption
    return Table(name, caption, rows, keys=row_keys(study))


def _in_lines(study: Study) -> list[Group]:
    """Method by method, with the rows of one series together."""
    settings = [one for line in study.lines_along("ranks" if study.is_over_ranks else None).values() for one in line]
    return [group for method in study.methods for one in settings for group in one.groups if group.method == method]


def _plain(size: Estimate | None) -> float | None:
    return size and (int(size.mean) if size.mean.is_integer() else size.mean)


def cost_figures(study: Study) -> Iterator[ReportFigure]:
    yield from scaling.scaling_figures(study)
    sizes = _sizes(study) if study.costs else []
    for name, cost in shown_costs(study).items():
        if not sizes and len(study.groups) > 1:
            axis, estimator = next(iter(study.numeric_axes()), None), partial(run_estimate, quantity=cost)
            yield from overview(study, f"overview-{name}", axis, cost.title, estimator, None)
        for x in sizes:
            file, caption = f"{name}-{x}", f"{cost.noun.capitalize()}, by {SIZES[x].noun}."
            values = _values(study, cost)
            yield from size_figure(study, FILE_NAMES.get(file, file), SIZES[x], cost.title, values, caption)
