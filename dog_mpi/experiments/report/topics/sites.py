"""What each node, or site, gained: its loss and metrics beside those that it has alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from dog_mpi.arrays import Array
from dog_mpi.errors import listing
from dog_mpi.experiments.report.figures.style import COLOURS, Panels, ReportFigure
from dog_mpi.experiments.report.phrases import MOST_SENTENCES, opening
from dog_mpi.experiments.report.statistics import Estimate, against_best, margins, paired_runs
from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.experiments.report.table import Row, Table
from dog_mpi.results.reading import Result
from dog_mpi.support.units import counted

MOST_DOTS = 200
MOST_ROWS = 20_000
NOT_METRICS = ("node", "rank", "liar", "samples", "id", "site", "average_loss")


class SiteResults(NamedTuple):
    group: Group
    runs: list[Result]
    runs_alone: list[Result]  # On the same samples; empty if there are none.

    @property
    def names(self) -> list[object]:
        nodes = self.runs[0].nodes
        return nodes.get("site", nodes.get("id", nodes["node"]))[_honest(self.runs[0])].tolist()

    def saved(self) -> list[Estimate]:
        """For each node, over the seeds."""
        if not self.runs_alone:
            return []
        return _estimates(_stacked(self.runs_alone, "average_loss") - _stacked(self.runs, "average_loss"))


def _honest(run: Result) -> Array:
    """The numbers of the nodes that count as sites. A liar has no results."""
    return np.delete(np.arange(run.summary["nodes"]), run.config.liars.nodes)


def _stacked(runs: list[Result], column: str) -> Array:
    return np.array([run.nodes[column][_honest(run)] for run in runs], dtype=float)


def _means(values: Array) -> Array:
    """For each node, over the seeds in which it has a value. A split may leave it without samples in some."""
    counts = (~np.isnan(values)).sum(axis=0)
    return np.nansum(values, axis=0) / np.where(counts, counts, np.nan)


def _estimates(values: Array) -> list[Estimate]:
    spreads = margins(values)
    for node in np.flatnonzero(np.isnan(spreads)):
        spreads[node] = margins(values[~np.isnan(values[:, node]), node])
    pairs = zip(_means(values).tolist(), spreads.tolist(), strict=True)
    return [Estimate(mean, margin if margin > 1e-11 * abs(mean) else None) for mean, margin in pairs]


def _verdict(saved: Estimate) -> str | None:
    """Without an interval, it is the sign of what was measured."""
    if np.isnan(saved.mean):
        return None
    return {1: "yes", -1: "no", 0: "unclear"}[int(np.sign(saved.mean)) if saved.margin is None else saved.sign]


def site_results(featured: Group) -> list[SiteResults]:
    """For the featured method first, and then for the setting's other talking methods, as far as a table can hold."""
    others = [group for group in featured.setting.with_role("talks") if group is not featured]
    found = []
    for group in [featured, *others][: max(1, MOST_ROWS // featured.runs[0].summary["nodes"])]:
        comparison = against_best(group, group.peers("silent"))
        if comparison:
            ours, theirs = zip(*paired_runs(group, comparison.baseline), strict=True)
            found.append(SiteResults(group, list(ours), list(theirs)))
        elif group.has_loss:
            found.append(SiteResults(group, list(group.by_seed().values()), []))
    return found


def site_sentences(found: list[SiteResults]) -> list[str]:
    """The training loss of a user's own loop does not say who gained."""
    compared = [sites for sites in found if sites.runs_alone and not sites.runs[0].is_own_loop]
    return [f"{opening(sites.group)}: {_tally(sites)}" for sites in compared[:MOST_SENTENCES]]


def _tally(sites: SiteResults) -> str:
    """What was measured comes first, and then how much of it is clear."""
    saved = dict(zip(sites.names, sites.saved(), strict=True))
    lower, higher = ([name for name, one in saved.items() if sign * one.mean > 0] for sign in (1, -1))
    kind = "honest site" if sites.runs[0].config.liars.nodes else "site"
    has_intervals = any(one.margin for one in saved.values())

    def clearly(names: list[object]) -> str:
        clear = sum(bool(saved[name].sign) for name in names)
        return f", {clear or 'none'} of them clearly" if names and has_intervals else ""

    parts = [f"{len(lower):,} of {counted(len(saved), kind)} had a lower loss than alone{clearly(lower)}."]
    parts.append(f"{len(higher) or 'None'} had a higher loss{clearly(higher)}.")
    if not has_intervals:
        parts.append("The seeds give no interval, so a small difference may be chance.")
    lists, doubt = {}, ", but not clearly," * has_intervals
    for way, names in (("lower", lower), ("higher", higher)):
        lists[f"The loss was clearly {way} at"] = [name for name in names if saved[name].sign]
        lists[f"The loss was {way}{doubt} at"] = [name for name in names if not saved[name].sign]
    lists["The loss was the same at"] = [name for name, one in saved.items() if one.mean == 0]
    samples = dict(zip(sites.names, _stacked(sites.runs, "samples").sum(axis=0), strict=True))
    blank = [name for name, one in saved.items() if np.isnan(one.mean)]
    lists["No sample was scored at"] = [name for name in blank if not samples[name]]
    lists["The loss was kept back at"] = [name for name in blank if samples[name]]
    parts += [f"{words} site{'s' * (len(own) > 1)} {listing(own, 12)}." for words, own in lists.items() if own]
    return " ".join(parts)


def site_tables(found: list[SiteResults]) -> Iterator[Table]:
    if found:
        where = f" with {found[0].group.setting.name}" if found[0].group.setting.labels else ""
        unit = _unit(run := found[0].runs[0])
        caption = f"Each {unit}'s results{where}, as means over the seeds, {_origin(run)}"
        yield Table(f"{unit}s", caption, [row for sites in found for row in _rows(sites)], keys=("method", unit))


def _unit(run: Result) -> str:
    return "node" if run.is_own_loop else "site"


def _origin(run: Result) -> str:
    if run.is_own_loop:
        return "from what its loop recorded. A test column is its last held-out score."
    return (
        f"from predictions made {'after' if run.config.scoring == 'after-update' else 'before'} learning from each "
        "sample. A test column is the final model's score on held-out rows. A baseline column is the score of "
        "always guessing the commonest label or the mean. Where the seeds give no interval, a site has gained if its "
        "measured loss is lower, however slightly."
    )


def _rows(sites: SiteResults) -> Iterator[Row]:
    nodes, saved = sites.runs[0].nodes, sites.saved()
    samples = [int(mean) if mean.is_integer() else mean for mean in _means(_stacked(sites.runs, "samples")).tolist()]
    columns: dict[str, list[object]] = {_unit(sites.runs[0]): sites.names, "samples": samples}
    for name in ["average_loss", *(name for name in nodes if name not in NOT_METRICS)]:
        title = name.replace("_", " ")
        if all(name in run.nodes for run in sites.runs):
            columns[title] = _means(_stacked(sites.runs, name)).tolist()
        if (
            saved
            and all(name in run.nodes for run in sites.runs_alone)
            and not name.startswith(("baseline", "zero_model", "talking"))
        ):
            columns[f"{title} alone"] = _means(_stacked(sites.runs_alone, name)).tolist()
        if saved and name == "average_loss" and not sites.runs[0].is_own_loop:
            columns["loss saved"] = [None if np.isnan(one.mean) else one for one in saved]
            columns["gained"] = list(map(_verdict, saved))
    for place in range(len(sites.names)):
        yield {"method": sites.group.method, **{title: cells[place] for title, cells in columns.items()}}


def site_figures(study: Study, found: list[SiteResults]) -> Iterator[ReportFigure]:
    for sites in found[:1]:
        saved = sites.saved()
        shown = saved or _estimates(_stacked(sites.runs, "average_loss"))
        label = "average loss saved by talking" if saved else "average loss"
        means, errors = np.array([(one.mean, one.margin or 0) for one in shown]).T
        title, few = sites.group.title, len(means) <= MOST_DOTS
        nodes = _honest(sites.runs[0]).tolist()
        panels = Panels(study, [title], "node" if few else label, label if few else "nodes")
        (axes,) = panels.axes
        if few:
            axes.errorbar(nodes, means, errors, fmt="o", color=COLOURS[0], elinewidth=0.6, markersize=3)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        else:
            axes.hist(means[np.isfinite(means)], bins=50, color=COLOURS[0])
        if saved:
            (axes.axhline if few else axes.axvline)(0, color="#666666", linewidth=0.8)
        data = [
            {"node": node, label: one.mean, "95% margin": one.margin} for node, one in zip(nodes, shown, strict=True)
        ]
        caption = "Each node's loss alone, minus its loss when it talks." if saved else "Each node's own average loss."
        yield ReportFigure("nodes", caption, panels.figure, data)
