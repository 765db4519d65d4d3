"""A figure of one value for each run against a size of the runs, such as their ranks."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from matplotlib.axes import Axes

from dog_mpi.experiments.report.figures.style import MOST_PANELS, Panels, ReportFigure, Style, panels_note, set_log_y
from dog_mpi.experiments.report.statistics import Estimate, run_estimate
from dog_mpi.experiments.report.study import Group, Study, name_of
from dog_mpi.results.costs import Quantity
from dog_mpi.support.units import in_bytes

IDEAL: Style = {"color": "#777777", "linewidth": 0.8, "linestyle": (0, (2, 2)), "zorder": 1}
SHARED: Style = {"color": "#777777", "linestyle": "", "marker": "o", "markersize": 9, "markerfacecolor": "none"}
MOST_TICKS = 6


class Dot(NamedTuple):
    group: Group
    x: float
    y: Estimate
    ideal: float | None


Lines = dict[str, list[Dot]]  # For each method, in the order of x.


def axis_of(study: Study, size: Quantity) -> str | None:
    """The first of the study's axes along which the size changes for some method."""
    for axis in study.settings[0].labels:
        seen: dict[tuple[str, str], set[float]] = {}
        for group in study.groups:
            if x := run_estimate(group, size):
                seen.setdefault((_panel_of(group, axis), group.method), set()).add(x.mean)
        if any(len(values) > 1 for values in seen.values()):
            return axis
    return None


def _panel_of(group: Group, axis: str | None) -> str:
    return name_of({key: label for key, label in group.setting.labels.items() if key != axis})


def size_figure(
    study: Study,
    name: str,
    size: Quantity,
    title: str,
    values: Mapping[Group, Estimate],
    caption: str,
    ideals: Mapping[Group, float] | None = None,
) -> Iterator[ReportFigure]:
    """A line for each method, and a panel for each value of the study's other axes."""
    dots = [Dot(one, x.mean, y, (ideals or {}).get(one)) for one, y in values.items() if (x := run_estimate(one, size))]
    if not dots:
        return
    axis = axis_of(study, size)
    by_panel: dict[str, Lines] = {}
    for dot in sorted(dots, key=lambda dot: dot.x):
        by_panel.setdefault(_panel_of(dot.group, axis), {}).setdefault(dot.group.method, []).append(dot)
    panels = Panels(study, list(by_panel)[:MOST_PANELS], size.title, title)
    for axes, lines in zip(panels.axes, by_panel.values(), strict=False):
        _draw(panels, axes, lines)
        own = [dot for line in lines.values() for dot in line]
        _set_x_scale(panels, axes, sorted({dot.x for dot in own}), size)
        _set_y_scale(panels, axes, own, is_share=title.endswith("(%)"))
    marks = {"ideal": IDEAL} if ideals else {}
    if any(dot.group.has_shared_cores for dot in dots):
        marks["shared cores"] = SHARED
        caption += " Circled runs shared cores, so their times are not those of a dedicated machine."
    panels.add_legend({dot.group.method for dot in dots}, marks)
    caption += " Bars are 95% intervals over the runs." * any(dot.y.margin for dot in dots)
    data = [
        {
            **dot.group.setting.labels,
            "method": dot.group.method,
            size.title: int(dot.x) if dot.x.is_integer() else dot.x,
            title: dot.y.mean,
            "95% margin": dot.y.margin,
            "ideal": dot.ideal,
            "shared cores": dot.group.has_shared_cores,
        }
        for dot in dots
    ]
    yield ReportFigure(name, caption + panels_note(len(by_panel)), panels.figure, data)


def _draw(panels: Panels, axes: Axes, lines: Lines) -> None:
    for method, dots in lines.items():
        x, y = [dot.x for dot in dots], [dot.y.mean for dot in dots]
        axes.errorbar(x, y, [dot.y.margin or 0 for dot in dots], capsize=2, **panels.style(method))
        if ideals := [dot.ideal for dot in dots if dot.ideal is not None]:
            axes.plot(x, ideals, **IDEAL)
        shared = [dot for dot in dots if dot.group.has_shared_cores]
        axes.plot([dot.x for dot in shared], [dot.y.mean for dot in shared], **SHARED)


def _set_x_scale(panels: Panels, axes: Axes, places: list[float], size: Quantity) -> None:
    """Sizes mostly double from one to the next."""
    if places[0] > 0 and panels.wants_log("x", places[-1] >= 4 * places[0]):
        axes.set_xscale("log")
        axes.minorticks_off()
    ticks = places[:: 1 + (len(places) - 1) // MOST_TICKS]
    axes.set_xticks(ticks, [in_bytes(x) if size.unit == "bytes" else f"{x:,.6g}" for x in ticks])


def _set_y_scale(panels: Panels, axes: Axes, dots: list[Dot], is_share: bool) -> None:
    """A linear scale begins at 0, so that it shows ratios truly. An ideal line stays straight."""
    heights = [dot.y.mean for dot in dots] + [dot.ideal for dot in dots if dot.ideal is not None]
    low, high = min(heights), max(heights)
    top = max(high, *(min(dot.y.mean + (dot.y.margin or 0), 2 * dot.y.mean) for dot in dots))
    suits_log = axes.get_xscale() == "log" and high >= 4 * low and not is_share
    if low > 0 and panels.wants_log("y", suits_log):
        set_log_y(axes, low, high)
        axes.set_ylim(low / 1.5, top * 1.3)
    else:
        axes.set_ylim(0, 1.1 * top or 1)
