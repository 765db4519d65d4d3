"""Figures of one method in one setting: its graph, its traffic and its time."""

from collections.abc import Iterator

import networkx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.experiments.report.figures.style import COLOURS, Panels, ReportFigure
from dog_mpi.experiments.report.study import Group, Setting, Study
from dog_mpi.results.reading import Result

MOST_CELLS = 256  # Along a side of the traffic matrix, and bars of time.
MOST_ARROWS = 300


def featured(study: Study) -> tuple[Setting, Group]:
    """The first method that talks to neighbours, on as many ranks as any."""
    return max(study.groups, key=lambda pair: (pair[1].role == "talks", pair[1].runs[0].summary["ranks"]))


def run_figures(study: Study) -> Iterator[ReportFigure]:
    setting, group = featured(study)
    run, title = group.runs[0], ", ".join(filter(None, [group.method, setting.name]))
    if (run.folder / results.EDGES).exists():
        yield _graph(study, run, title)
    if run.summary["nodes"] > 1:
        yield from _traffic(study, run, title)
    yield _time(study, run, title)


def _graph(study: Study, run: Result, title: str) -> ReportFigure:
    edges, nodes = run.table(results.EDGES), run.summary["nodes"]
    graph = networkx.empty_graph(nodes)
    graph.add_edges_from(pairs := list(zip(edges["sender"].tolist(), edges["receiver"].tolist(), strict=True)))
    is_irregular = run.summary["graph"]["name"] in ("star", "torus", "file", "spanning-tree") and nodes <= 300
    places = (
        networkx.kamada_kawai_layout if is_irregular and networkx.is_connected(graph) else networkx.circular_layout
    )(graph)
    panels = Panels(study, [title], "", "")
    figure, (axes,) = panels.figure, panels.axes
    if run.summary["graph"]["kind"] == "directed" and len(pairs) <= MOST_ARROWS:
        for sender, receiver in pairs:
            axes.add_patch(
                FancyArrowPatch(
                    places[sender], places[receiver], arrowstyle="-|>", mutation_scale=9, shrinkB=4, color="#777777"
                )
            )
    else:
        lines = [(places[first], places[second]) for first, second in graph.edges]
        axes.add_collection(
            LineCollection(lines, colors="#777777", linewidths=min(1, 20 / (len(lines) + 1) ** 0.5), zorder=1)
        )
    points = np.array([places[node] for node in range(nodes)])
    losses, size = run.nodes["average_loss"], min(40, 600 / nodes)
    axes.scatter(points[:, 0], points[:, 1], color="#cccccc", s=size, zorder=2)  # It shows where there is no loss.
    if np.isfinite(losses).any():
        dots = axes.scatter(points[:, 0], points[:, 1], c=losses, s=size, cmap="viridis", zorder=3)
        figure.colorbar(dots, label="the node's average loss")
    axes.set_aspect("equal")
    axes.set_axis_off()
    return ReportFigure(
        "graph", "The graph of the first seed. A changing graph shows all its edges at once.", figure, _rows(edges)
    )


def _traffic(study: Study, run: Result, title: str) -> Iterator[ReportFigure]:
    ranks, traffic = run.summary["ranks"], run.traffic
    if ranks == 1 or not (of_models := traffic["purpose"] == "models").any():
        return
    sent = {name: traffic[name][of_models] for name in ("sender", "receiver", "bytes")}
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
    yield ReportFigure("traffic", "Model bytes handed to MPI, from rank to rank. White is none.", figure, _rows(sent))


def _time(study: Study, run: Result, title: str) -> ReportFigure:
    panels = Panels(study, [title], "rank", "time in the round loop (s)")
    figure, (axes,) = panels.figure, panels.axes
    shown = slice(None, None, 1 + (run.summary["ranks"] - 1) // MOST_CELLS)
    ranks = run.ranks["rank"][shown]
    bottom = np.zeros(len(ranks))
    for part, colour in (("data", COLOURS[4]), ("computing", COLOURS[0]), ("waiting", "#cccccc")):
        axes.bar(ranks, run.ranks[f"{part}_seconds"][shown], 0.8 * shown.step, bottom, color=colour, label=part)
        bottom = bottom + run.ranks[f"{part}_seconds"][shown]
    axes.set_xlim(-1, ranks[-1] + 1)
    axes.set_xticks(ranks[:: 1 + len(ranks) // 10])
    figure.legend(loc="outside upper center", ncols=3)
    return ReportFigure("time", "Where the time went.", figure, _rows(run.ranks))


def _rows(columns: dict[str, Array]) -> list[dict[str, object]]:
    return [
        dict(zip(columns, row, strict=True)) for row in zip(*(own.tolist() for own in columns.values()), strict=True)
    ]
