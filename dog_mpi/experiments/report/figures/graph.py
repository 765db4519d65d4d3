"""Figures that are drawn on one run's graph: each node's loss, and whom each node trusted."""

from collections.abc import Iterator
from typing import NamedTuple

import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import PercentFormatter

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.experiments.report.figures.style import COLOURS, PAGE_INCHES, Panels, ReportFigure, rows_of
from dog_mpi.experiments.report.samples import has_judged
from dog_mpi.experiments.report.study import Study
from dog_mpi.results.reading import Result

MOST_ARROWS = 300
MOST_IN_A_COLUMN = 12  # The nodes of a figure of trust that is one column wide.
MOST_NUMBERED = 64
# From orange to blue, and from thick to thin, so that it reads without colour too.
TRUST_COLOURS = LinearSegmentedColormap.from_list("trust", [COLOURS[1], "#c8c8c8", COLOURS[0]])
TRUST_WIDTHS = (2.2, 0.5)


class Drawing(NamedTuple):
    """Where a run's nodes stand, and which are joined."""

    points: Array  # (nodes, 2)
    edges: Array  # (edges, 2): the sender and the receiver.
    is_liar: Array

    @property
    def lines(self) -> list[Array]:
        """One for both directions of an edge."""
        return list(self.points[np.unique(np.sort(self.edges), axis=0)])


def _drawing(run: Result) -> Drawing:
    table, nodes = run.table(results.EDGES), run.summary["nodes"]
    edges = np.column_stack([table["sender"], table["receiver"]]).astype(int)
    graph = networkx.empty_graph(nodes)
    graph.add_edges_from(edges.tolist())
    is_irregular = run.summary["graph"]["name"] in ("star", "torus", "file", "spanning-tree") and nodes <= 300
    places = (
        networkx.kamada_kawai_layout if is_irregular and networkx.is_connected(graph) else networkx.circular_layout
    )(graph)
    return Drawing(np.array([places[node] for node in graph]), edges, np.isin(range(nodes), run.config.liars.nodes))


def _draw_nodes(axes: Axes, drawing: Drawing, size: float, colour: str, outline: str) -> None:
    honest, liars = drawing.points[~drawing.is_liar], drawing.points[drawing.is_liar]
    axes.scatter(
        honest[:, 0], honest[:, 1], s=size, color=colour, edgecolors=outline, linewidths=0.6, zorder=3, clip_on=False
    )
    axes.scatter(liars[:, 0], liars[:, 1], s=size, color="black", marker="s", zorder=3, clip_on=False)
    if len(liars):
        liar = Line2D([], [], color="black", marker="s", linestyle="", markersize=6)
        axes.figure.legend([liar], ["a simulated liar"], loc="outside lower center")
    axes.set_aspect("equal")
    axes.set_axis_off()


def graph_figure(study: Study, run: Result, title: str) -> ReportFigure:
    drawing, panels = _drawing(run), Panels(study, [title], "", "")
    figure, (axes,), points = panels.figure, panels.axes, drawing.points
    if run.summary["graph"]["kind"] == "directed" and len(drawing.edges) <= MOST_ARROWS:
        for start, end in points[drawing.edges]:
            axes.add_patch(FancyArrowPatch(start, end, arrowstyle="-|>", mutation_scale=9, shrinkB=4, color="#777777"))
    else:
        lines = drawing.lines
        axes.add_collection(LineCollection(lines, colors="#777777", linewidths=min(1, 20 / (len(lines) + 1) ** 0.5)))
    losses, size = run.nodes["average_loss"], min(40, 600 / len(points))
    _draw_nodes(axes, drawing, size, "#cccccc", "#cccccc")  # The grey shows where there is no loss.
    if np.isfinite(losses).any():
        dots = axes.scatter(points[:, 0], points[:, 1], c=losses, s=size, cmap="viridis", zorder=4)
        figure.colorbar(dots, label="the node's average loss")
    caption = "The graph of the first seed. A changing graph shows all its edges at once."
    return ReportFigure("graph", caption, figure, rows_of(run.table(results.EDGES)))


def trust_figures(study: Study) -> Iterator[ReportFigure]:
    """Of the first run with trust that had liars, or else that distrusted a node."""
    found = [
        (group.title, run)
        for group in study.groups
        for run in group.by_seed().values()
        if has_judged(run) and (run.folder / results.EDGES).exists()
    ]
    found.sort(key=lambda one: (not one[1].config.liars.nodes, not one[1].summary["trust"]["distrusted"]))
    for title, run in found[:1]:
        yield _trust_figure(study, run, f"{title}, seed {run.config.seed}")


def _trust_figure(study: Study, run: Result, title: str) -> ReportFigure:
    drawing, trust, panels = _drawing(run), run.table(results.TRUST), Panels(study, [title], "", "")
    figure, (axes,), nodes = panels.figure, panels.axes, len(drawing.points)
    width = study.options.width or (PAGE_INCHES if nodes > MOST_IN_A_COLUMN else figure.get_figwidth())
    figure.set_size_inches(width, 0.9 * width)
    judges, neighbours = (trust[name].astype(int) for name in ("node", "neighbour"))
    shown = np.argsort(-trust["trusted_share"], kind="stable")  # Distrust is drawn on top.
    shown = shown[~drawing.is_liar[judges[shown]]]
    starts, ends = drawing.points[judges[shown]], drawing.points[neighbours[shown]]
    shares = trust["trusted_share"][shown]
    halves = LineCollection(
        list(np.stack([(starts + ends) / 2, ends], axis=1)),
        array=shares,
        cmap=TRUST_COLOURS,
        clim=(0, 1),
        linewidths=np.interp(shares, (0, 1), TRUST_WIDTHS) * min(1.5, 20 / (len(shares) + 1) ** 0.5),
    )
    axes.add_collection(LineCollection(drawing.lines, colors="#777777", linewidths=0.5, linestyles=":"))
    axes.add_collection(halves)
    figure.colorbar(halves, label="share of messages trusted", format=PercentFormatter(1), shrink=0.6)
    is_numbered = nodes <= MOST_NUMBERED
    _draw_nodes(axes, drawing, 170 if is_numbered else 2000 / nodes, "white", "black")
    for node, (x, y) in enumerate(drawing.points if is_numbered else []):
        colour = "white" if drawing.is_liar[node] else "black"
        axes.text(x, y, str(node), color=colour, fontsize=7, ha="center", va="center_baseline", zorder=4)
    caption = (
        f"Whom each node trusted ({title}). Each half of an edge stands for the messages of the node that it touches, "
        "and shows how many of them the node at the other end trusted: thin and blue for all, thick and "
        "orange for none. So orange gathers around a node that was distrusted."
    )
    if drawing.is_liar.any():
        caption += " Black squares are liars, whose own judgements are left out as dotted halves."
        trust["neighbour is a liar"] = drawing.is_liar[neighbours].astype(int)
    data = rows_of({name: column[np.sort(shown)] for name, column in trust.items()})
    return ReportFigure("trust", caption, figure, data)
