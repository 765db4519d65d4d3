"""Speed-up and efficiency over the ranks.

Both go by throughput, the nodes that finish a round in a second. With the nodes fixed, that gives the usual speed-up of
strong scaling. With the nodes for each rank fixed, it gives the scaled speed-up of weak scaling.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from dog_mpi.experiments.report.figures.sizes import size_figure
from dog_mpi.experiments.report.figures.style import ReportFigure
from dog_mpi.experiments.report.phrases import first_sentences, joined
from dog_mpi.experiments.report.statistics import Estimate, run_estimate
from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.experiments.report.table import Row
from dog_mpi.results.costs import ROUND_TIME, SIZES
from dog_mpi.support.units import counted


class Point(NamedTuple):
    group: Group
    ranks: int
    nodes: int
    time: Estimate  # Of a round.


class Series(NamedTuple):
    """One method in one setting, on two or more numbers of ranks. The fewest are the base."""

    name: str
    points: list[Point]

    @property
    def base(self) -> Point:
        return self.points[0]

    @property
    def kind(self) -> Literal["strong", "weak", "mixed"]:
        if len({point.nodes for point in self.points}) == 1:
            return "strong"
        return "weak" if len({point.nodes / point.ranks for point in self.points}) == 1 else "mixed"

    @property
    def work(self) -> str:
        if self.kind == "strong":
            return f"{counted(self.base.nodes, 'node')} in all"
        if self.kind == "weak":
            return f"{counted(self.base.nodes // self.base.ranks, 'node')} for each rank"
        return f"{self.base.nodes:,} to {self.points[-1].nodes:,} nodes"

    @property
    def last_dedicated(self) -> Point:
        """The point on the most ranks that had their own cores, unless that is only the base."""
        return next((point for point in self.points[:0:-1] if not point.group.has_shared_cores), self.points[-1])

    def ideal(self, point: Point) -> float:
        return point.ranks / self.base.ranks

    def speed_up(self, point: Point) -> Estimate:
        if point is self.base:
            return Estimate(1.0, None)
        return self.base.time.over(point.time).times(point.nodes / self.base.nodes)

    def efficiency(self, point: Point) -> Estimate:
        """In percent."""
        return self.speed_up(point).times(100 / self.ideal(point))


def series_of(study: Study) -> list[Series]:
    found = []
    for setting, along in study.lines_along("ranks").items() if study.is_over_ranks else []:
        for method in study.methods:
            groups = [group for one in along for group in one.groups if group.method == method]
            points = [
                Point(group, group.runs[0].summary["ranks"], group.runs[0].summary["nodes"], time)
                for group in groups
                if (time := run_estimate(group, ROUND_TIME))
            ]
            if len({point.ranks for point in points}) > 1:  # A method may be exempt from the axis.
                found.append(Series(", ".join(filter(None, [method, setting])), points))
    return found


def speed_up_title(found: list[Series]) -> str:
    return "speed-up" if all(series.kind == "strong" for series in found) else "scaled speed-up"


def bases(found: list[Series]) -> str:
    counts = sorted({series.base.ranks for series in found})
    return counted(counts[0], "rank") if len(counts) == 1 else f"the fewest ranks of each ({counts[0]} to {counts[-1]})"


def kinds(found: list[Series]) -> str:
    """Such as "Weak scaling"."""
    return f"{joined(list(dict.fromkeys(series.kind for series in found)))} scaling".capitalize()


def headline(found: list[Series]) -> str:
    if len(found) == 1:
        return f"{kinds(found)}: {_sentence(found[0])}"
    worst, *_, best = sorted(found, key=lambda series: series.efficiency(series.last_dedicated).mean)
    return f"{kinds(found)}: against {bases(found)}, the efficiency ranged from {_end(worst)} to {_end(best)}."


def _end(series: Series) -> str:
    point = series.last_dedicated
    shared = " that shared cores" * _shares_cores(series, point)
    return f"{series.efficiency(point)}% ({series.name}, on {point.ranks:,} ranks{shared})"


def sentences(found: list[Series]) -> list[str]:
    """A single series is in the headline."""
    return first_sentences(list(map(_sentence, found)), "scaling") if len(found) > 1 else []


def _sentence(series: Series) -> str:
    point = series.last_dedicated
    return (
        f"{series.name}, with {series.work}, had a {speed_up_title([series])} of {series.speed_up(point)} on "
        f"{point.ranks:,} ranks against {series.base.ranks:,}, which is an efficiency of "
        f"{series.efficiency(point)}%{', on shared cores' * _shares_cores(series, point)}."
    )


def _shares_cores(series: Series, point: Point) -> bool:
    return point.group.has_shared_cores or series.base.group.has_shared_cores


def definitions(found: list[Series]) -> str:
    return (
        f"The {speed_up_title(found)} is the nodes that finish a round in a second, over that figure on "
        f"{bases(found)}. The efficiency is its share of the ideal one, which is the ratio of the ranks."
    )


def columns(found: list[Series]) -> dict[Group, Row]:
    """What a table says of each point."""
    return {
        point.group: {speed_up_title(found): series.speed_up(point), "efficiency (%)": series.efficiency(point)}
        for series in found
        for point in series.points
    }


def scaling_figures(study: Study) -> Iterator[ReportFigure]:
    if not (found := series_of(study)):
        return
    pairs, ranks = [(series, point) for series in found for point in series.points], SIZES["ranks"]
    work = "; ".join(dict.fromkeys(series.work for series in found))
    caption = f"{kinds(found)}, with {work}. {definitions(found)}"
    speed_ups = {point.group: series.speed_up(point) for series, point in pairs}
    ideals = {point.group: series.ideal(point) for series, point in pairs}
    title = f"{speed_up_title(found)} against {bases(found)}"
    yield from size_figure(study, "speed-up", ranks, title, speed_ups, caption, ideals)
    efficiencies = {point.group: series.efficiency(point) for series, point in pairs}
    title = f"efficiency against {bases(found)} (%)"
    yield from size_figure(study, "efficiency", ranks, title, efficiencies, caption, dict.fromkeys(ideals, 100))
