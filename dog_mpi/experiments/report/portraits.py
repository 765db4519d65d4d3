"""Figures of one method in one setting: its graph, its nodes, its traffic and its time."""

from collections.abc import Iterator

import networkx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator

from dog_mpi import results
from dog_mpi.experiments.report.statistics import margins, paired_runs
from dog_mpi.experiments.report.study import Group, Setting, Study
from dog_mpi.experiments.report.style import COLOURS, Plate, panels
from dog_mpi.results.reading import Result

MOST_CELLS = 256  # Along a side of the traffic matrix, and bars of time.
MOST_DOTS = 200
MOST_ARROWS = 300


def featured(study: Study) -> tuple[Setting, Group]:
    """The first method that talks to neighbours, on as many ranks as any."""
    pairs = [(setting, group) for setting in study.settings for group in setting.groups]
    return max(pairs, key=lambda pair: (pair[1].role == "talks", pair[1].runs[0].summary["ranks"]))


def portrait_plates(study: Study) -> Iterator[Plate]:
    setting, group = featured(study)
    run, title = group.runs[0], ", ".join(filter(None, [group.method, setting.name]))
    if (run.folder / results.EDGES).exists():
        yield _graph(run, title)
    yield _by_node(setting, group, title)
    if run.summary["nodes"] > 1:
        yield from _traffic(run, title)
    yield _time(run, title)


def _graph(run: Result, title: str) -> Plate:
    edges, nodes = run.table(results.EDGES), run.summary["nodes"]
    graph = networkx.empty_graph(nodes)
    graph.add_edges_from(pairs := list(zip(edges["sender"].tolist(), edges["receiver"].tolist(), strict=True)))
    by_forces = run.summary["graph"]["name"] in ("star", "torus", "file") and nodes <= 300
    places = (networkx.kamada_kawai_layout if by_forces and networkx.is_connected(graph) else networkx.circular_layout)(
        graph
    )
    figure, (axes,) = panels([title], "", "")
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
    dots = axes.scatter(*points.T, c=run.nodes["average_loss"], s=min(60, 1000 / nodes), cmap="viridis", zorder=2)
    figure.colorbar(dots, label="the node's average loss")
    axes.set_aspect("equal")
    axes.set_axis_off()
    return Plate("graph", "The graph of the first seed; for a changing graph, all its turns together.", figure)


def _by_node(setting: Setting, group: Group, title: str) -> Plate:
    silent = setting.with_role("silent")
    pairs = paired_runs(group, silent) if silent and silent is not group else []
    if pairs:
        values = np.array([theirs.nodes["average_loss"] - ours.nodes["average_loss"] for ours, theirs in pairs])
    else:
        values = np.array([run.nodes["average_loss"] for run in group.by_seed().values()])
    label, means = "average loss saved by talking" if pairs else "average loss", values.mean(axis=0)
    few = len(means) <= MOST_DOTS
    figure, (axes,) = panels([title], *(("node", label) if few else (label, "nodes")))
    if few:
        axes.errorbar(
            range(len(means)), means, margins(values), fmt="o", color=COLOURS[0], elinewidth=0.6, markersize=3
        )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        axes.hist(means[np.isfinite(means)], bins=50, color=COLOURS[0])
    if not pairs:
        return Plate("nodes", "Each node's own average loss.", figure)
    (axes.axhline if few else axes.axvline)(0, color="#666666", linewidth=0.8)
    return Plate("nodes", f"Who gains: {(means > 0).sum():,} of {len(means):,} nodes do better than alone.", figure)


def _traffic(run: Result, title: str) -> Iterator[Plate]:
    ranks, traffic = run.summary["ranks"], run.traffic
    if ranks == 1 or not (of_models := traffic["purpose"] == "models").any():
        return
    edges = np.linspace(-0.5, ranks - 0.5, min(ranks, MOST_CELLS) + 1)
    ends = traffic["sender"][of_models], traffic["receiver"][of_models]
    matrix = np.histogram2d(*ends, bins=[edges, edges], weights=traffic["bytes"][of_models])[0]
    figure, (axes,) = panels([title], "receiving rank", "sending rank")
    image = axes.imshow(
        np.ma.masked_equal(matrix, 0), cmap="viridis", vmin=0, extent=edges[[0, -1, -1, 0]], interpolation="nearest"
    )
    figure.colorbar(image, label="models sent (bytes)")
    axes.grid(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    yield Plate("traffic", "Model bytes handed to MPI, from rank to rank. White is none.", figure)


def _time(run: Result, title: str) -> Plate:
    figure, (axes,) = panels([title], "rank", "time in the round loop (s)")
    shown = slice(None, None, 1 + (run.summary["ranks"] - 1) // MOST_CELLS)
    ranks = run.ranks["rank"][shown]
    bottom = np.zeros(len(ranks))
    for part, colour in (("data", COLOURS[4]), ("computing", COLOURS[0]), ("waiting", "#cccccc")):
        axes.bar(ranks, run.ranks[f"{part}_seconds"][shown], 0.8 * shown.step, bottom, color=colour, label=part)
        bottom = bottom + run.ranks[f"{part}_seconds"][shown]
    axes.set_xlim(-1, ranks[-1] + 1)
    axes.set_xticks(ranks[:: 1 + len(ranks) // 10])
    figure.legend(loc="outside upper center", ncols=3)
    return Plate("time", "Where the time went.", figure)
