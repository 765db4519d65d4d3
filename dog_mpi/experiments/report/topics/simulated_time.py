"""Where the simulated time went: what held each run back, and how long its nodes computed and waited."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator

from dog_mpi.experiments.report.figures.one_run import MOST_CELLS
from dog_mpi.experiments.report.figures.style import COLOURS, MOST_PANELS, Panels, ReportFigure
from dog_mpi.experiments.report.method_tables import row_keys, row_names
from dog_mpi.experiments.report.phrases import opening_for_first_seed
from dog_mpi.experiments.report.statistics import simulated_seconds
from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.experiments.report.table import Row, Table
from dog_mpi.results.bottlenecks import describe_bottleneck
from dog_mpi.results.curves import SIMULATED_SECONDS

COLUMNS = {"computing": "simulated_computing_seconds", "waiting": "simulated_waiting_seconds"}  # Of nodes.csv.


def _simulated(study: Study) -> list[Group]:
    return [group for group in study.groups if simulated_seconds(group)]


def bottleneck_sentences(study: Study) -> list[str]:
    """For the first seed; the table has every run."""
    sentences = []
    for group in _simulated(study)[:MOST_PANELS]:
        run, *_ = group.by_seed().values()
        sentences.append(f"{opening_for_first_seed(group)}: {describe_bottleneck(run.summary)}")
    return sentences


def time_tables(study: Study) -> Iterator[Table]:
    rows: list[Row] = [
        {
            **row_names(group),
            "seed": seed,
            "simulated seconds": run.summary["seconds"]["simulated"],
            **{f"seconds {part}": float(run.nodes[column].mean()) for part, column in COLUMNS.items()},
            "bottleneck": describe_bottleneck(run.summary),
        }
        for group in _simulated(study)
        for seed, run in group.by_seed().items()
    ]
    if rows:
        caption = "Each whole run's simulated time. The seconds of computing and waiting are means over its nodes."
        yield Table("simulated-time", caption, rows, keys=(*row_keys(study), "seed"))


def time_figures(study: Study) -> Iterator[ReportFigure]:
    if not (found := _simulated(study)):
        return
    shown = found[:MOST_PANELS]
    panels = Panels(study, [group.title for group in shown], "node", SIMULATED_SECONDS.title)
    data: list[dict[str, object]] = []
    for axes, group in zip(panels.axes, shown, strict=True):
        runs = group.by_seed().values()
        computing, waiting = (np.mean([run.nodes[column] for run in runs], axis=0) for column in COLUMNS.values())
        nodes = np.arange(len(computing))
        if len(nodes) > MOST_CELLS:  # From the least computing to the most, so that the slowest node is among them.
            nodes = np.argsort(computing, kind="stable")[np.linspace(0, len(nodes) - 1, MOST_CELLS).astype(int)]
            axes.set(xlabel="nodes, by their computing", xticks=[])
        else:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        places = np.arange(len(nodes))
        axes.bar(places, computing[nodes], color=COLOURS[0], label="computing")
        axes.bar(places, waiting[nodes], bottom=computing[nodes], color="#cccccc", label="waiting")
        data += [
            {**group.setting.labels, "method": group.method, "node": node}
            | {"seconds computing": float(computing[node]), "seconds waiting": float(waiting[node])}
            for node in nodes.tolist()
        ]
    panels.figure.legend(*panels.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    caption = "How long each node computed and waited in simulated time, as means over the seeds."
    caption += f" These are the first {len(shown)} of {len(found)} panels." * (len(found) > len(shown))
    yield ReportFigure("simulated-time", caption, panels.figure, data)
