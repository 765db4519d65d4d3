"""Figures that set methods side by side."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter

from dog_mpi.arrays import Array
from dog_mpi.experiments.report.statistics import Estimate, average_loss, estimate, loss_saved, margins
from dog_mpi.experiments.report.study import Group, Setting, Study, short
from dog_mpi.experiments.report.style import MOST_PANELS, Plate, add_legend, look, panels, plain
from dog_mpi.experiments.report.tables import regret_lines

MOST_POINTS = 400
Measure = Callable[[Setting, Group], Estimate | None]

DIFFERENCES = (
    ("gain", "loss saved by talking (%)", "silent", 1),
    ("behind", "loss above centralized (%)", "centralized", -1),
)
# The file's name, the columns of rounds.csv with their axes' labels, and the caption.
CURVES = (
    ("loss", "round", "round", "average_loss", "average loss so far", "Average loss up to each round."),
    ("regret", "round", "round", "static_regret", "cumulative static regret", "Regret against the best fixed model."),
    (
        "dynamic-regret",
        "round",
        "round",
        "dynamic_regret",
        "cumulative dynamic regret",
        "Regret against the best path.",
    ),
    (
        "bytes",
        "model_bytes",
        "models sent (bytes)",
        "average_loss",
        "average loss so far",
        "Loss against what was sent; a method that sends nothing is a line at its final loss.",
    ),
    (
        "seconds",
        "seconds",
        "wall time (s)",
        "average_loss",
        "average loss so far",
        "Loss against the round loop's wall time.",
    ),
    (
        "disagreement",
        "round",
        "round",
        "disagreement",
        "distance from the mean model",
        "How far the models are apart: the root mean square over the nodes.",
    ),
)


def comparison_plates(study: Study) -> Iterator[Plate]:
    if sum(len(setting.groups) for setting in study.settings) > 1:
        yield _overview(study, "overview", "average loss", lambda _, group: average_loss(group))
    for name, label, role, sign in DIFFERENCES:
        measure = partial(_percent_saved, role, sign)
        if any(measure(setting, group) for setting in study.settings for group in setting.groups):
            yield _overview(study, name, label, measure)
    if "ranks" in study.numeric_axes():
        yield _overview(
            study,
            "scaling",
            "round loop (s)",
            lambda _, group: estimate(run.summary["seconds"]["loop"] for run in group.runs),
        )
    yield from _theorem(study)
    for curve in CURVES:
        yield from _curves(study, *curve)


def _percent_saved(role: str, sign: int, setting: Setting, group: Group) -> Estimate | None:
    reference = setting.with_role(role)
    if reference is None or group.role in (role, "silent") or not (saved := loss_saved(group, reference)):
        return None
    scale = 100 / (abs(average_loss(reference).mean) or 1)
    return Estimate(sign * scale * saved.mean, saved.margin and scale * saved.margin)


def _cut(count: int) -> str:
    return f" The first {MOST_PANELS} of {count} panels; the table has all." if count > MOST_PANELS else ""


def _overview(study: Study, name: str, label: str, measure: Measure) -> Plate:
    """Along the first numeric axis if there is one, else method by method."""
    axis = "ranks" if name == "scaling" else next(iter(study.numeric_axes()), None)
    lines, methods, shown = study.lines_along(axis), study.methods, set()
    figure, axes = panels(list(lines)[:MOST_PANELS], *((short(axis), label) if axis else (label, "")))
    for own, settings in zip(axes, lines.values(), strict=False):
        ticks: list[str] = []
        for place, method in enumerate(methods):
            groups = [(setting, group) for setting in settings for group in setting.groups if group.method == method]
            found = [
                (setting.labels.get(axis or ""), value)
                for setting, group in groups
                if (value := measure(setting, group))
            ]
            means, errors = [value.mean for _, value in found], [value.margin or 0 for _, value in found]
            if found and axis:
                own.errorbar([x for x, _ in found], means, errors, capsize=2, **look(place, marked=True))
                shown.add(method)
            elif found:
                own.errorbar(means, [len(ticks)], xerr=errors, capsize=2, **look(place, marked=True))
                ticks.append(plain(method, 22))
        if axis:
            _value_axis(own, [setting.labels[axis] for setting in settings])
        else:
            own.set(yticks=range(len(ticks)), yticklabels=ticks, ylim=(len(ticks) - 0.5, -0.6))
            own.locator_params(axis="x", nbins=3)
        if label.endswith("(%)"):
            (own.axhline if axis else own.axvline)(0, color="#666666", linewidth=0.8)
    if shown:
        add_legend(figure, methods, shown, marked=True)
    return Plate(name, f"{label[0].upper()}{label[1:]}, with 95% intervals.{_cut(len(lines))}", figure)


def _value_axis(axes: Any, values: list[float]) -> None:
    if min(values) > 0 and max(values) >= 10 * min(values):
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(NullFormatter())
    ticks = values[:: 1 + len(values) // 8]
    axes.set_xticks(ticks, [f"{value:,g}" for value in ticks])


def _theorem(study: Study) -> Iterator[Plate]:
    for axis, name in (("nodes", "theorem"), ("rounds", "growth")):
        lines = list(regret_lines(study, axis))
        titles = list(dict.fromkeys(title for title, *_ in lines))[:MOST_PANELS]
        if not lines:
            continue
        figure, axes = panels(titles, axis, "static regret for each sample" if axis == "nodes" else "static regret")
        for title, method, x, samples, values in (line for line in lines if line[0] in titles):
            own, y = axes[titles.index(title)], values / samples if axis == "nodes" else values
            own.errorbar(x, y.mean(axis=0), margins(y), capsize=2, **look(study.methods.index(method), marked=True))
            _value_axis(own, [int(value) for value in x])
        for own, title in zip(axes, titles, strict=True):
            if all((line[4].mean(axis=0) > 0).all() for line in lines if line[0] == title):
                own.set_yscale("log")
        add_legend(figure, study.methods, {line[1] for line in lines}, marked=True)
        yield Plate(name, f"Regret against the number of {axis}, with 95% intervals.", figure)


def _band(group: Group, x_name: str, y_name: str) -> tuple[Array, Array, Array] | None:
    tables = [run.rounds for run in group.by_seed().values()]
    if any(y_name not in table for table in tables):
        return None
    length = min(len(table["round"]) for table in tables)
    x, y = (np.array([table[name][:length] for table in tables]) for name in (x_name, y_name))
    rows = np.flatnonzero(np.isfinite(y).all(axis=0) & ((y > 0).all(axis=0) | (y_name != "disagreement")))
    if not len(rows):
        return None
    spots = np.concatenate([np.geomspace(1, len(rows), MOST_POINTS // 2), np.linspace(1, len(rows), MOST_POINTS // 2)])
    rows = rows[np.unique(spots.round().astype(int)) - 1]
    return x[:, rows].mean(axis=0), y[:, rows].mean(axis=0), margins(y[:, rows])


def _curves(
    study: Study, name: str, x_name: str, x_label: str, y_name: str, y_label: str, caption: str
) -> Iterator[Plate]:
    settings, methods = study.settings[:MOST_PANELS], study.methods
    bands = [
        {group.method: band for group in setting.groups if (band := _band(group, x_name, y_name))}
        for setting in settings
    ]
    titles = [setting.name for setting, own in zip(settings, bands, strict=True) if own]
    bands = [own for own in bands if own]
    if not any(x.any() for own in bands for x, _, _ in own.values()):
        return
    figure, axes = panels(titles, x_label, y_label)
    is_regret = y_name.endswith("regret")
    for own, found in zip(axes, bands, strict=True):
        for method, (x, y, margin) in found.items():
            style, drawn = look(methods.index(method)), x > 0
            if drawn.any():
                own.plot(x[drawn], y[drawn], **style)
                own.fill_between(
                    x[drawn], (y - margin)[drawn], (y + margin)[drawn], color=style["color"], alpha=0.15, linewidth=0
                )
            else:
                own.axhline(y[-1], **style)
        if not is_regret and any(x.any() for x, _, _ in found.values()):
            _log_axes(own, [y for _, y, _ in found.values()])
    add_legend(figure, methods, {method for own in bands for method in own})
    if any(margin.any() for own in bands for _, _, margin in own.values()):
        caption += " Bands are 95% intervals over seeds."
    yield Plate(name, f"{caption}{_cut(len(study.settings))}", figure)


def _log_axes(axes: Any, curves: list[Array]) -> None:
    """The limits follow the means: the first rounds' bands are wide enough to hide everything else."""
    low, high = min(curve.min() for curve in curves), max(curve.max() for curve in curves)
    axes.set_xscale("log")
    axes.xaxis.set_minor_formatter(NullFormatter())
    if low > 0 and high > 8 * low:
        axes.set(yscale="log", ylim=(low / 1.2, high * 1.2))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
    elif high > low:
        axes.set_ylim(low - (high - low) / 15, high + (high - low) / 15)
