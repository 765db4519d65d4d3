"""What each node, or site, gained: its loss and metrics beside those that it has alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from dog_mpi.arrays import Array
from dog_mpi.errors import listing
from dog_mpi.experiments.report.answer import MOST_SENTENCES, opening
from dog_mpi.experiments.report.figures.style import COLOURS, Panels, ReportFigure
from dog_mpi.experiments.report.statistics import Estimate, against_best, margins, paired_runs
from dog_mpi.experiments.report.study import Group, Setting, Study
from dog_mpi.experiments.report.table import Row, Table
from dog_mpi.results.reading import Result
from dog_mpi.support.units import counted

MOST_DOTS = 200
MOST_ROWS = 20_000
NOT_METRICS = ("node", "rank", "samples", "id", "average_loss")


class SiteResults(NamedTuple):
    setting: Setting
    group: Group
    runs: list[Result]
    runs_alone: list[Result]  # On the same samples; empty if there are none.

    @property
    def names(self) -> list[object]:
        nodes = self.runs[0].nodes
        return nodes.get("id", nodes["node"]).tolist()

    def saved(self) -> list[Estimate]:
        """For each node, over the seeds."""
        if not self.runs_alone:
            return []
        values = _stacked(self.runs_alone, "average_loss") - _stacked(self.runs, "average_loss")
        pairs = zip(values.mean(axis=0).tolist(), margins(values).tolist(), strict=True)
        return [Estimate(mean, margin if margin > 1e-11 * abs(mean) else None) for mean, margin in pairs]


def _stacked(runs: list[Result], column: str) -> Array:
    return np.array([run.nodes[column] for run in runs], dtype=float)


def _verdict(saved: Estimate) -> str | None:
    """Without an interval, it is the sign of what was measured."""
    if np.isnan(saved.mean):
        return None
    return {1: "yes", -1: "no", 0: "unclear"}[int(np.sign(saved.mean)) if saved.margin is None else saved.sign]


def site_results(setting: Setting, featured: Group) -> list[SiteResults]:
    """For the featured method first, and then for the setting's other talking methods, as far as a table can hold."""
    others = [group for group in setting.with_role("talks") if group is not featured]
    found = []
    for group in [featured, *others][: max(1, MOST_ROWS // featured.runs[0].summary["nodes"])]:
        comparison = against_best(group, setting.with_role("silent"))
        if comparison:
            ours, theirs = zip(*paired_runs(group, comparison.baseline), strict=True)
            found.append(SiteResults(setting, group, list(ours), list(theirs)))
        elif group.has_loss:
            found.append(SiteResults(setting, group, list(group.by_seed().values()), []))
    return found


def site_sentences(found: list[SiteResults]) -> list[str]:
    sentences = []
    for sites in [one for one in found if one.runs_alone][:MOST_SENTENCES]:
        saved = sites.saved()
        by_verdict: dict[str | None, list[object]] = {}
        for name, one in zip(sites.names, saved, strict=True):
            by_verdict.setdefault(_verdict(one), []).append(name)
        gained = f"{len(by_verdict.get('yes', [])):,} of {counted(len(saved), 'site')} had a lower loss than alone"
        parts = [f"{opening(sites.setting, sites.group)}: {gained}."]
        parts += [
            f"{words}: {listing(by_verdict[verdict], 12)}."
            for verdict, words in (("yes", "Sites that gained"), ("no", "Sites that lost"), ("unclear", "Not clear"))
            if verdict in by_verdict
        ]
        sentences.append(" ".join(parts))
    return sentences


def site_tables(found: list[SiteResults]) -> Iterator[Table]:
    if found:
        where = f" with {found[0].setting.name}" if found[0].setting.labels else ""
        caption = (
            f"Each site's results{where}, from predictions made before learning. A baseline column is the score of "
            "always guessing the commonest label or the mean. Where the seeds give no interval, a site has gained if "
            "its measured loss is lower, however slightly."
        )
        yield Table("sites", caption, [row for sites in found for row in _rows(sites)])


def _rows(sites: SiteResults) -> Iterator[Row]:
    nodes, saved = sites.runs[0].nodes, sites.saved()
    columns: dict[str, list[object]] = {"site": sites.names, "samples": nodes["samples"].tolist()}
    for name in ["average_loss", *(name for name in nodes if name not in NOT_METRICS)]:
        title = name.replace("_", " ")
        if all(name in run.nodes for run in sites.runs):
            columns[title] = _stacked(sites.runs, name).mean(axis=0).tolist()
        if (
            saved
            and all(name in run.nodes for run in sites.runs_alone)
            and not name.startswith(("baseline", "zero_model", "talking"))
        ):
            columns[f"{title} alone"] = _stacked(sites.runs_alone, name).mean(axis=0).tolist()
        if saved and name == "average_loss":
            columns |= {"loss saved": list(saved), "gained": list(map(_verdict, saved))}
    for place in range(len(sites.names)):
        yield {"method": sites.group.method, **{title: cells[place] for title, cells in columns.items()}}


def site_figures(study: Study, found: list[SiteResults]) -> Iterator[ReportFigure]:
    for sites in found[:1]:
        saved, loss = sites.saved(), _stacked(sites.runs, "average_loss")
        label = "average loss saved by talking" if saved else "average loss"
        means = np.array([one.mean for one in saved]) if saved else loss.mean(axis=0)
        errors = np.array([one.margin or 0 for one in saved]) if saved else margins(loss)
        title, few = ", ".join(filter(None, [sites.group.method, sites.setting.name])), len(means) <= MOST_DOTS
        panels = Panels(study, [title], "node" if few else label, label if few else "nodes")
        (axes,) = panels.axes
        if few:
            axes.errorbar(range(len(means)), means, errors, fmt="o", color=COLOURS[0], elinewidth=0.6, markersize=3)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        else:
            axes.hist(means[np.isfinite(means)], bins=50, color=COLOURS[0])
        if saved:
            (axes.axhline if few else axes.axvline)(0, color="#666666", linewidth=0.8)
        rows = enumerate(np.column_stack([means, errors]).tolist())
        data: list[dict[str, object]] = [
            {"node": node, label: y, "95% margin": error or None} for node, (y, error) in rows
        ]
        caption = "Each node's loss alone, minus its loss when it talks." if saved else "Each node's own average loss."
        yield ReportFigure("nodes", caption, panels.figure, data)
