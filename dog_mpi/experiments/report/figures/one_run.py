"""Figures of one method in one setting: its graph, its traffic, its time and its timeline."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator

from dog_mpi import results
from dog_mpi.experiments.report.figures.graph import graph_figure
from dog_mpi.experiments.report.figures.style import PART_COLOURS, Panels, ReportFigure, rows_of
from dog_mpi.experiments.report.figures.timeline import timeline_figures
from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.results.reading import Result

MOST_CELLS = 256  # Along a side of the traffic matrix, and bars of time.


def featured(study: Study) -> Group:
    """The first method that talks to neighbours, on as many ranks as any."""
    return max(study.groups, key=lambda group: (group.role == "talks", group.runs[0].summary["ranks"]))


def run_figures(study: Study, group: Group) -> Iterator[ReportFigure]:
    run, title = group.runs[0], group.title
    if (run.folder / results.EDGES).exists():
        yield graph_figure(study, run, title)
    if run.summary["nodes"] > 1:
        yield from _traffic(study, run, title)
    yield _time(study, run, title)
    yield from timeline_figures(study, group)


def _traffic(study: Study, run: Result, title: str) -> Iterator[ReportFigure]:
    traffic = run.traffic
    if not (of_models := traffic["purpose"] == "models").any():
        return
    sent = {name: traffic[name][of_models] for name in ("sender", "receiver", "bytes")}
    ranks = max(run.summary["ranks"], 1 + sent["sender"].max(), 1 + sent["receiver"].max())  # Before a resume too.
    edges = np.linspace(-0.5, ranks - 0.5, min(ranks, MOST_CELLS) + 1)
    matrix = np.histogram2d(sent["sender"], sent["receiver"], bins=[edges, edges], weights=sent["bytes"])[0]
    panels = Panels(study, [title], "receiving rank", "sending rank")
    figure, (axes,) = panels.figure, panels.axes
    image = axes.imshow(
        np.ma.masked_equal(matrix, 0),
        cmap="viridis",
        vmin=0,
        extent=(edges[0], edges[-1], edges[-1], edges[0]),
        interpolation="nearest",
    )
    figure.colorbar(image, label="models sent (bytes)")
    axes.grid(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    yield ReportFigure("traffic", "Model bytes handed to MPI, from rank to rank. White is none.", figure, rows_of(sent))


def _time(study: Study, run: Result, title: str) -> ReportFigure:
    panels = Panels(study, [title], "rank", "time in the round loop (s)")
    figure, (axes,) = panels.figure, panels.axes
    shown = slice(None, None, 1 + (run.summary["ranks"] - 1) // MOST_CELLS)
    ranks = run.ranks["rank"][shown]
    bottom = np.zeros(len(ranks))
    for part, colour in PART_COLOURS.items():
        if (seconds := run.ranks.get(f"{part}_seconds")) is not None and seconds.any():
            axes.bar(ranks, seconds[shown], 0.8 * shown.step, bottom, color=colour, label=part)
            bottom = bottom + seconds[shown]
    axes.set_xlim(-1, ranks[-1] + 1)
    axes.set_xticks(ranks[:: 1 + len(ranks) // 10])
    figure.legend(loc="outside upper center", ncols=3)
    return ReportFigure("time", "Where the time went.", figure, rows_of(run.ranks))
