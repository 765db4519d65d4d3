"""How figures look. Each of sixteen methods has its own marker, so that none depends on its colour."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from dog_mpi.arrays import Array
from dog_mpi.experiments.network_labels import has_unit, with_unit
from dog_mpi.experiments.report.lettering import MATHEMATICS, Lettering
from dog_mpi.experiments.report.statistics import final_estimate, is_ruined
from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.experiments.report.table import Row
from dog_mpi.results.curves import MEASURES, Measure

Style = dict[str, Any]  # Keywords for Matplotlib's `plot`.

# Okabe and Ito's colours, then nine of Paul Tol's.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288", "#888888", "#117733", "#AA4499", "#44AA99", "#CC6677", "#661100"),
)
PART_COLOURS = {  # Of the parts of a rank's loop.
    "data": COLOURS[4],
    "computing": COLOURS[0],
    "waiting": "#cccccc",
    "bookkeeping": COLOURS[3],
    "checkpoint": COLOURS[7],
}
DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1, 1.2)), (0, (8, 2)))
MARKERS = "os^DvX*<>Pphd+x1"
MATPLOTLIB_SETTINGS: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 5),
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "lines.linewidth": 1.0,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.8,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType, embedded. Publishers refuse Matplotlib's default, Type 3.
    "text.usetex": False,
    "savefig.bbox": "standard",
}
COLUMN_INCHES, PAGE_INCHES = 3.3, 6.9
NARROWEST_PANEL_INCHES = 1.6
CHARACTERS_PER_INCH = 15
MOST_PANELS = 12
WIDEST_LOG_AXIS = 1e30


class ReportFigure(NamedTuple):
    name: str
    caption: str
    figure: Figure
    data: Sequence[Row]  # What it shows.


class Panels:
    """A figure with one panel for each title: one column of a paper wide, or two columns for several panels."""

    def __init__(
        self, study: Study, titles: list[str], x_title: str, y_title: str, least_height: float = 0, width: float = 0
    ) -> None:
        self._methods, self._log = study.methods, study.options.log
        self.lettering = Lettering(study.options.labels)
        width = study.options.width or width or (COLUMN_INCHES if len(titles) == 1 else PAGE_INCHES)
        columns = min(2 if len(titles) == 4 else 3, len(titles), int(width / NARROWEST_PANEL_INCHES))
        rows, panel_width = math.ceil(len(titles) / columns), width / columns
        height = max(least_height, 0.7 + 0.5 * panel_width)
        self.figure = Figure(figsize=(width, rows * height), layout="constrained")
        self.axes = [self.figure.add_subplot(rows, columns, place + 1) for place in range(len(titles))]
        across, down = int(CHARACTERS_PER_INCH * (panel_width - 0.4)), int(CHARACTERS_PER_INCH * (height - 0.2))
        for place, (axes, title) in enumerate(zip(self.axes, titles, strict=True)):
            axes.set_title(self.lettering.for_figure(title, across))
            axes.set_xlabel(self.lettering.for_figure(x_title, across))
            axes.set_ylabel(self.lettering.for_figure(y_title, down) if place % columns == 0 else "")

    def style(self, method: str) -> Style:
        """Past sixteen methods the markers repeat, but with other dashes."""
        place = self._methods.index(method)
        colour = COLOURS[place % len(COLOURS)]
        return {
            "color": colour,
            "linestyle": DASHES[place % len(DASHES)],
            "marker": MARKERS[place % len(MARKERS)],
            "markerfacecolor": "white" if place % 2 else colour,
            "markersize": 6 if MARKERS[place % len(MARKERS)] == "*" else 4,
        }

    def wants_log(self, axis: str, by_default: bool) -> bool:
        return by_default if self._log is None else axis in self._log

    def add_legend(self, shown: set[str], marks: Mapping[str, Style] | None = None) -> None:
        """For the methods that are shown, unless there is only one at all, and for any further `marks`."""
        methods = [method for method in self._methods if method in shown and len(self._methods) > 1]
        entries = [*((method, self.style(method)) for method in methods), *(marks or {}).items()]
        if not entries:
            return
        width = self.figure.get_figwidth()
        names = [self.lettering.for_figure(name, int(CHARACTERS_PER_INCH * (width - 0.6))) for name, _ in entries]
        longest = max(len(line) for name in names for line in MATHEMATICS.sub("xxxx", name).splitlines() or [""])
        columns = max(1, min(len(names), int(width / (0.5 + longest / 18))))
        lines = math.ceil(len(names) / columns) + sum(name.count("\n") for name in names)
        self.figure.set_figheight(self.figure.get_figheight() + 0.15 * lines)
        handles = [Line2D([], [], **style) for _, style in entries]
        self.figure.legend(
            handles,
            names,
            loc="outside upper center",
            ncols=columns,
            handlelength=3,
            columnspacing=1,
            handletextpad=0.5,
        )

    def set_positions(self, axes: Axes, values: list[float], key: str = "") -> None:
        """Puts the x ticks at the values of a sweep's axis."""
        positive = [value for value in values if value > 0]
        if positive and max(values) > WIDEST_LOG_AXIS * min(positive):
            _space_evenly(axes, values)
        elif positive and self.wants_log("x", min(values) >= 0 and max(values) >= 10 * min(positive)):
            if len(positive) == len(values):
                axes.set_xscale("log")
            else:
                axes.set_xscale("symlog", linthresh=min(positive), linscale=0.4)
            axes.minorticks_off()
        ticks = values[:: 1 + len(values) // 10]
        axes.set_xticks(ticks, [with_unit(key, value) if has_unit(key) else f"{value:,g}" for value in ticks])


def _space_evenly(axes: Axes, values: list[float]) -> None:
    """For values such as 1, 10 and 1e300, of which a logarithmic axis would put the first two in one spot."""
    knots = [values[0] - (values[1] - values[0]) / 5, *values, values[-1] + (values[-1] - values[-2]) / 5]
    places = [-0.2, *range(len(values)), len(values) - 0.8]
    axes.set_xlim(knots[0], knots[-1])
    axes.set_xscale(
        "function", functions=(lambda x: np.interp(x, knots, places), lambda x: np.interp(x, places, knots))
    )


def set_log_y(axes: Axes, low: float, high: float) -> None:
    """For values from `low` to `high`. If some are not positive, the scale is linear near 0."""
    if low <= 0:
        axes.set_yscale("symlog", linthresh=10 ** math.floor(math.log10(max(-low, abs(high)) / 100 or 1)))
        return
    axes.set_yscale("log")
    axes.yaxis.set_minor_formatter(NullFormatter())
    steps = (1,) if high > 100 * low else (1, 2, 5) if high > 5 * low else (1, 1.5, 2, 3, 4, 5, 6, 8)
    axes.yaxis.set_major_locator(LogLocator(subs=steps))
    axes.yaxis.set_major_formatter("{x:g}")


def off_scale(groups: list[Group], measure: Measure) -> set[Group]:
    """Those whose loss the liars drove so high that a panel which held them would show nothing of the others."""
    losses = {group: loss.mean for group in groups if (loss := final_estimate(group, MEASURES["loss"]))}
    lowest = min(losses.values(), default=0)
    return {group for group, loss in losses.items() if is_ruined(group, loss, lowest) and not measure.is_accuracy}


def rows_of(columns: dict[str, Array]) -> list[Row]:
    return [
        dict(zip(columns, row, strict=True)) for row in zip(*(own.tolist() for own in columns.values()), strict=True)
    ]


def panels_note(count: int) -> str:
    return (
        f" The first {MOST_PANELS} of {count} panels; the results table has every setting."
        if count > MOST_PANELS
        else ""
    )
