"""How regret grows with the nodes, the rounds and the drift, for comparison with the paper's theorem."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.experiments.report.figures.style import MOST_PANELS, Panels, ReportFigure, panels_note, set_log_y
from dog_mpi.experiments.report.statistics import final_values, fit_lines, margins
from dog_mpi.experiments.report.study import Study, short
from dog_mpi.experiments.report.table import Row, Table
from dog_mpi.results.curves import MEASURES, Measure

PATH_LENGTH = "data.path_length"
FEWEST_POINTS = 3
FILE_NAMES = {"nodes": "theorem", "rounds": "growth", PATH_LENGTH: "drift"}  # For the axes that get a fit.


class RegretLine(NamedTuple):
    """One method along an axis."""

    setting: str
    method: str
    x: Array
    samples: Array  # (seeds, points), like the regrets.
    regrets: Array

    @property
    def names(self) -> Row:
        return {"setting": self.setting or None, "method": self.method}


def _regret(study: Study, axis: str) -> Measure:
    """The first regret that the user chose, if any."""
    chosen = [name for name in study.options.measure if MEASURES[name].kind == "total"]
    return MEASURES[chosen[0] if chosen else "true-path-regret" if axis == PATH_LENGTH else "static-regret"]


def regret_lines(study: Study, axis: str) -> Iterator[RegretLine]:
    if axis not in study.numeric_axes():
        return
    for name, settings in study.lines_along(axis).items():
        for method in study.methods:
            found = {one.position(axis): group for one in settings for group in one.groups if group.method == method}
            if axis == "nodes" and any(run.config.liars.nodes for one in found.values() for run in one.runs):
                continue  # The theorem's n counts nodes that all learn and are all scored.
            values = [final_values(group, _regret(study, axis)) or [] for group in found.values()]
            if len(found) >= FEWEST_POINTS and len({len(own) for own in values}) == 1 and values[0]:
                samples = [[run.summary["samples"] for run in group.by_seed().values()] for group in found.values()]
                x = np.array(list(found), dtype=float)
                yield RegretLine(name, method, x, np.array(samples, dtype=float).T, np.array(values).T)


def theorem_tables(study: Study) -> list[Table]:
    tables = [
        Table(
            "theorem",
            f"The fit of ({_regret(study, 'nodes').title} / nT)^2 = a + b / n, made for each seed.",
            list(map(_shape, regret_lines(study, "nodes"))),
        ),
        Table(
            "growth",
            f"The exponent p in {_regret(study, 'rounds').title} ~ T^p, fitted for each seed.",
            [_exponent(line, line.x) for line in regret_lines(study, "rounds")],
        ),
        Table(
            "drift",
            f"The exponent p in {_regret(study, PATH_LENGTH).title} ~ (M + 1)^p, fitted for each seed.",
            [_exponent(line, line.x + 1) for line in regret_lines(study, PATH_LENGTH)],
        ),
    ]
    return [table._replace(keys=("setting", "method")) for table in tables if table.rows]


def _shape(line: RegretLine) -> Row:
    a, b, explained = fit_lines(1 / line.x, (line.regrets / line.samples) ** 2)
    negative = int((line.regrets.mean(axis=0) < 0).sum())
    return {**line.names, "a": a, "b": b, "R^2": explained, "points with negative regret": negative}


def _exponent(line: RegretLine, x: Array) -> Row:
    if not (line.regrets > 0).all():
        return {**line.names, "exponent": None, "remark": "some regret is negative or 0"}
    _, power, explained = fit_lines(np.log(x), np.log(line.regrets))
    return {**line.names, "exponent": power, "remark": None, "R^2": explained}


def theorem_figures(study: Study) -> Iterator[ReportFigure]:
    for axis, name in FILE_NAMES.items():
        if not (lines := list(regret_lines(study, axis))):
            continue
        settings = list(dict.fromkeys(line.setting for line in lines))
        titles = settings[:MOST_PANELS]
        y_title = _regret(study, axis).title + " for each sample" * (axis == "nodes")
        panels, data = Panels(study, titles, short(axis), y_title), list[dict[str, object]]()
        for axes, title in zip(panels.axes, titles, strict=True):
            means = []
            for line in (line for line in lines if line.setting == title):
                y = line.regrets / line.samples if axis == "nodes" else line.regrets
                axes.errorbar(line.x, y.mean(axis=0), margins(y), capsize=2, **panels.style(line.method))
                panels.set_positions(axes, line.x.tolist())
                means += y.mean(axis=0).tolist()
                points = np.column_stack([line.x, y.mean(axis=0), margins(y)]).tolist()
                data += [{**line.names, axis: x, y_title: mean, "95% margin": margin} for x, mean, margin in points]
            if panels.wants_log("y", min(means) > 0):
                set_log_y(axes, min(means), max(means))
        panels.add_legend({line.method for line in lines})
        intervals = ", with 95% intervals" * any(row["95% margin"] for row in data)
        caption = f"{y_title.capitalize()} against {short(axis)}{intervals}.{panels_note(len(settings))}"
        yield ReportFigure(name, caption, panels.figure, data)
