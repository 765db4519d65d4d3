"""How figures look: Okabe and Ito's colours, doubled by dashes and markers so that they survive grey print."""

import math
import textwrap
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")
MARKERS = "os^DvPX*"
SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
COLUMNS = 3
MOST_PANELS = 12


class Plate(NamedTuple):
    name: str
    caption: str
    figure: Figure


def plain(text: str, width: int = 42) -> str:
    """The user's text, which Matplotlib must not read as mathematics."""
    return textwrap.fill(text, width).replace("$", r"\$")


def look(place: int, *, marked: bool = False) -> dict[str, Any]:
    line = {"color": COLOURS[place % len(COLOURS)], "linestyle": DASHES[place % len(DASHES)]}
    return line | ({"marker": MARKERS[place % len(MARKERS)]} if marked else {})


def panels(titles: list[str], x_label: str, y_label: str) -> tuple[Figure, list[Any]]:
    columns = 2 if len(titles) == 4 else min(len(titles), COLUMNS)
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(5.4, 3.5) if len(titles) == 1 else (3.1 * columns, 2.4 * rows + 0.4), layout="constrained")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(len(titles))]
    for place, (own, title) in enumerate(zip(axes, titles, strict=True)):
        own.set(title=plain(title), xlabel=plain(x_label), ylabel=plain(y_label) if place % columns == 0 else "")
    return figure, axes


def add_legend(figure: Figure, methods: list[str], shown: set[str], *, marked: bool = False) -> None:
    handles = {
        plain(method): Line2D([], [], **look(place, marked=marked))
        for place, method in enumerate(methods)
        if method in shown
    }
    if len(methods) > 1:
        columns = max(1, min(len(handles), int(12 * figure.get_figwidth() / (max(map(len, handles)) + 8))))
        figure.set_figheight(figure.get_figheight() + 0.2 * (math.ceil(len(handles) / columns) - 1))
        figure.legend(
            list(handles.values()), list(handles), loc="outside upper center", ncols=columns, handlelength=2.8
        )
