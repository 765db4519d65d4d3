"""Figures with one point for each method in each setting."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from dog_mpi.experiments.report.figures.style import (
    MOST_PANELS,
    Panels,
    ReportFigure,
    off_scale,
    panels_note,
    set_log_y,
)
from dog_mpi.experiments.report.held_out import leading_measure
from dog_mpi.experiments.report.statistics import (
    Estimate,
    against_best,
    against_centralized,
    final_estimate,
    model_bytes,
)
from dog_mpi.experiments.report.study import Group, Study, short
from dog_mpi.results.curves import MEASURES

Estimator = Callable[[Group], Estimate | None]
REMARK: Any = {"ha": "center", "va": "center", "fontsize": 7, "style": "italic"}


def overview_figures(study: Study) -> Iterator[ReportFigure]:
    axis = next(iter(study.numeric_axes()), None)
    usual = [name for name in (leading_measure(study), "loss") if name]
    for name in (study.options.measure or usual) if len(study.groups) > 1 else []:
        file = "overview" if name == "loss" else f"overview-{name}"
        final = partial(final_estimate, measure=MEASURES[name])
        yield from overview(study, file, axis, MEASURES[name].title, final, name)
    if len(study.groups) > 1 and not (study.has_loss or leading_measure(study)):
        yield from overview(study, "overview-bytes", axis, "bytes sent", _bytes_sent, None)
    saved = "loss saved against the baseline (%)" if study.options.baseline else "loss saved by talking (%)"
    yield from overview(study, "gain", axis, saved, partial(_percent_saved, study))
    yield from overview(study, "behind", axis, "loss above centralized (%)", _percent_behind)


def _bytes_sent(group: Group) -> Estimate:
    return Estimate(model_bytes(group), None)


def _percent_saved(study: Study, group: Group) -> Estimate | None:
    comparison = against_best(group, study.baselines(group))
    return comparison.percent_saved if comparison else None


def _percent_behind(group: Group) -> Estimate | None:
    comparison = against_centralized(group)
    return comparison.percent_saved.times(-1) if comparison else None


def overview(
    study: Study, name: str, axis: str | None, title: str, estimator: Estimator, measure: str | None = "loss"
) -> Iterator[ReportFigure]:
    """Along the axis if there is one, and otherwise method by method. `measure` is what the values come from."""
    values = {group: value for group in study.groups if (value := estimator(group))}
    if not values:
        return
    lines, is_difference = study.lines_along(axis), name in ("gain", "behind")
    low_is_bad = name == "gain" or MEASURES[measure or "loss"].higher_is_better
    remarks = {group: group.divergence for group in study.outcomes if group.divergence and measure}
    methods = [method for method in study.methods if any(group.method == method for group in [*values, *remarks])]
    if axis:
        panels = Panels(study, list(lines)[:MOST_PANELS], short(axis), title)
        panels.add_legend(set(methods))
    else:
        panels = Panels(study, list(lines)[:MOST_PANELS], title, "", least_height=0.7 + 0.14 * len(methods))
    for axes, settings in zip(panels.axes, lines.values(), strict=False):
        own = [group for setting in settings for group in setting.groups]
        far = off_scale(own, MEASURES[measure]) if measure else set()
        remarks = {group: f"off the scale: {values[group].mean:.3g}" for group in far if group in values} | remarks
        drawn = {group: value for group, value in values.items() if group not in remarks}
        for place, method in enumerate(methods):
            groups = {one.position(axis) if axis else place: one.all_groups.get(method) for one in settings}
            found = {position: drawn[group] for position, group in groups.items() if group in drawn}
            means, errors = [one.mean for one in found.values()], [one.margin or 0 for one in found.values()]
            if axis:
                axes.errorbar(list(found), means, errors, capsize=2, **panels.style(method))
            else:
                axes.errorbar(means, list(found), xerr=errors, capsize=2, **panels.style(method))
            for position, group in groups.items():
                if group in remarks and axis:
                    _point_away(
                        axes, position, place - (len(methods) - 1) / 2, low_is_bad, panels.style(method)["color"]
                    )
                elif group in remarks:
                    axes.text(0.5, position, remarks[group], transform=axes.get_yaxis_transform(), **REMARK)
        means = [drawn[group].mean for group in own if group in drawn]
        is_log = bool(means) and not is_difference and panels.wants_log("y", False)
        if axis:
            panels.set_positions(axes, [setting.position(axis) for setting in settings], axis)
            if is_log:
                set_log_y(axes, min(means), max(means))
        else:
            names = [panels.lettering.for_figure(method, 30) for method in methods]
            axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.6))
            axes.tick_params(labelleft=axes.get_subplotspec().is_first_col())  # type: ignore[union-attr]
            if is_log and min(means) > 0 and max(means) > 10 * min(means):
                axes.set_xscale("log")
            else:
                axes.locator_params(axis="x", nbins=4)
        if is_difference:
            (axes.axhline if axis else axes.axvline)(0, color="#666666", linewidth=0.8)
    data = [
        {**group.setting.labels, "method": group.method, title: value.mean, "95% margin": value.margin}
        for group, value in values.items()
    ]
    intervals = ", with 95% intervals" * any(value.margin for value in values.values())
    caption = f"{title.capitalize()}: means{intervals}.{panels_note(len(lines))}"
    caption += " An arrow is a method that diverged, or is off the scale." * bool(axis and remarks)
    yield ReportFigure(name, caption, panels.figure, data)


def _point_away(axes: Axes, position: float, shift: float, is_down: bool, colour: str) -> None:
    """The shift keeps the arrows of several methods apart."""
    arrow, height, align = ("↓", 0, "bottom") if is_down else ("↑", 1, "top")
    place: Any = {"xycoords": axes.get_xaxis_transform(), "textcoords": "offset points", "ha": "center", "va": align}
    axes.annotate(arrow, (position, height), (5 * shift, 0), color=colour, fontsize=11, weight="bold", **place)
