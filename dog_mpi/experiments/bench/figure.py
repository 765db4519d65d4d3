"""An exchange's time, and how much of it hides behind computing, against the size of a message."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from dog_mpi.experiments.report.figures.style import (
    COLOURS,
    DASHES,
    MARKERS,
    MATPLOTLIB_SETTINGS,
    PAGE_INCHES,
    set_log_y,
)

TRANSPORTS = ("persistent", "nonblocking", "point-to-point", "allreduce")  # Each keeps its look in every figure.
HEIGHT_INCHES, DOTS_PER_INCH = 2.5, 300


def save_figure(rows: list[dict[str, Any]], paths: list[Path]) -> None:
    with matplotlib.rc_context(MATPLOTLIB_SETTINGS):
        figure = _drawn(rows)
        for path in paths:
            figure.savefig(path, dpi=DOTS_PER_INCH)


def _drawn(rows: list[dict[str, Any]]) -> Figure:
    """Lines are the means over the ranks, and bands reach from the fastest rank to the slowest."""
    figure = Figure(figsize=(PAGE_INCHES, HEIGHT_INCHES), layout="constrained")
    times, overlaps = figure.subplots(1, 2, sharex=True)
    for place, transport in enumerate(TRANSPORTS):
        if own := [row for row in rows if row["transport"] == transport]:
            column = {name: np.array([row[name] for row in own]) for name in own[0]}
            sizes, colour = column["message_bytes"], COLOURS[place]
            style: dict[str, Any] = {"color": colour, "linestyle": DASHES[place], "marker": MARKERS[place]}
            style["markerfacecolor"] = "white" if place % 2 else colour
            times.plot(sizes, column["mean_seconds"], label=transport, **style)
            times.fill_between(sizes, column["min_seconds"], column["max_seconds"], color=colour, alpha=0.2, lw=0)
            overlaps.plot(sizes, column["overlap"], clip_on=False, **style)
    set_log_y(times, min(row["min_seconds"] for row in rows), max(row["max_seconds"] for row in rows))
    times.yaxis.set_major_formatter(EngFormatter("s"))
    times.set(xscale="log", ylabel="time of an exchange")
    overlaps.set(ylim=(0, 1), ylabel="overlap with computing")
    overlaps.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in (times, overlaps):
        axes.set_xlabel("size of a message")
        axes.xaxis.set_major_formatter(EngFormatter("B"))
    figure.legend(loc="outside upper center", ncols=len(TRANSPORTS), handlelength=3)
    return figure
