"""Figures that follow a measure through the runs, with one line for each method."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from dog_mpi.arrays import Array
from dog_mpi.experiments.report.figures.style import (
    MOST_PANELS,
    Panels,
    ReportFigure,
    off_scale,
    panels_note,
    set_log_y,
)
from dog_mpi.experiments.report.held_out import leading_measure, on_rows
from dog_mpi.experiments.report.statistics import margins, told_rounds
from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.results.curves import MEASURES, SIMULATED_SECONDS, X_AXES, Measure, XAxis, curve
from dog_mpi.support.units import in_bytes

MOST_POINTS = 400
WINDOWS_IN_A_RUN = 20  # Unless the user chose the rolling window.
MARKER_SPACING = 0.22  # As a share of the panel's diagonal.
FILE_NAMES = {"loss-bytes": "bytes", "loss-seconds": "seconds", "static-regret": "regret"}


class Band(NamedTuple):
    """The mean over the seeds, and half its 95% interval."""

    x: Array
    y: Array
    margin: Array


def curve_figures(study: Study) -> Iterator[ReportFigure]:
    options, leading = study.options, leading_measure(study)
    usual_axes = {} if options.measure else _usual_axes(study, leading)
    for measure in options.measure or sorted(study.measures, key=lambda name: name != leading):
        for x in options.x or usual_axes.get(measure, ["rounds"]):
            name = measure if x == "rounds" else f"{measure}-{x}"
            window = options.window if options.measure else None
            yield from _figure(study, FILE_NAMES.get(name, name), MEASURES[measure], X_AXES[x], window)
    if not options.measure:
        usual = min(run.summary["rounds"] for run in study.runs) // WINDOWS_IN_A_RUN
        if window := options.window or (usual and max(usual, _usual_gap(study))):
            yield from _figure(study, "rolling", MEASURES["loss"], X_AXES["rounds"], window)


def _usual_axes(study: Study, leading: str | None) -> dict[str | None, list[str]]:
    """For the measures that are drawn against more than the rounds. What users record themselves, they want to see."""
    if study.is_own_loop:
        return {name: list(X_AXES) for name, one in MEASURES.items() if not one.is_of_worst_node}
    return {"loss": list(X_AXES), leading: ["rounds", "bytes", "simulated-seconds"]}


def _usual_gap(study: Study) -> int:
    """Between the rounds whose losses runs on per-site data have told. No window can be shorter."""
    gaps = [np.diff(told_rounds(run.rounds)) for run in study.runs if run.config.shields_samples]
    return max((int(np.median(own)) for own in gaps if len(own)), default=0)


def _band(group: Group, measure: Measure, along: XAxis, window: int | None) -> Band | None:
    """A seed that has ended keeps its last value, so that a line ends at the mean that the tables give.

    The seeds are averaged at equal rounds or, against simulated time, at equal times.
    """
    tables = [run.rounds for run in group.by_seed().values()]
    if not all(along.column in table for table in tables):
        return None
    common = along.column if along == SIMULATED_SECONDS else "round"
    curves = [curve(table, measure, window) for table in tables]
    # The first windows are not full, unless the run is shorter than one.
    known = [
        np.isfinite(own) & (table["round"] >= min(window or 0, table["round"].max(initial=0)))
        for table, own in zip(tables, curves, strict=True)
    ]
    if not all(rows.any() for rows in known):
        return None
    recorded = [table[common][rows] for table, rows in zip(tables, known, strict=True)]
    grid = np.unique(np.concatenate(recorded))  # Long runs' tables are thinned, each in its own way.
    grid = grid[grid >= max(own[0] for own in recorded)]
    y = np.array([np.interp(grid, at, own[rows]) for at, own, rows in zip(recorded, curves, known, strict=True)])
    x = np.array(
        [grid if along.column == common else np.interp(grid, one[common], one[along.column]) for one in tables]
    )
    rows = np.flatnonzero((y > 0).all(axis=0) | (measure.column != "disagreement"))
    if not len(rows):
        return None
    spots = np.concatenate([np.geomspace(1, len(rows), MOST_POINTS // 2), np.linspace(1, len(rows), MOST_POINTS // 2)])
    rows = rows[np.unique(spots.round().astype(int)) - 1]
    return Band(x[:, rows].mean(axis=0), y[:, rows].mean(axis=0), margins(y[:, rows]))


def _figure(study: Study, name: str, measure: Measure, along: XAxis, window: int | None) -> Iterator[ReportFigure]:
    found = [
        (setting, {group.method: band for group in setting.groups if (band := _band(group, measure, along, window))})
        for setting in study.settings[:MOST_PANELS]
    ]
    found = [(setting, bands) for setting, bands in found if bands]
    every_band = [band for _, bands in found for band in bands.values()]
    if not any(band.x.any() for band in every_band):
        return
    title = measure.axis_title(window)
    target = study.target if study.target and study.target.measure == measure and not window else None
    ends = [band.x[-1] for band in every_band if band.x.any()]
    # On a linear axis, the cheapest method would then be squeezed against the left edge.
    is_spread = along.column == "model_bytes" or (along == SIMULATED_SECONDS and max(ends) > 5 * min(ends))
    panels = Panels(study, [setting.name for setting, _ in found], along.title, title)
    is_cut = False
    for axes, (setting, bands) in zip(panels.axes, found, strict=True):
        far = {group.method for group in off_scale([setting.all_groups[method] for method in bands], measure)}
        near, is_cut = [band for method, band in bands.items() if method not in far], is_cut or bool(far)
        _draw(panels, axes, {method: _capped(band, near) if method in far else band for method, band in bands.items()})
        _set_scales(panels, axes, near, measure, is_spread, window)
        _label_short_log_axis(axes, along)
        if along == X_AXES["rounds"] and axes.get_xscale() == "linear":
            axes.locator_params(axis="x", integer=True)
        if not any(band.x.any() for band in bands.values()):
            axes.set_xticks([0])
        if target:
            _draw_target(axes, target.value)
    panels.add_legend({method for _, bands in found for method in bands})
    where = on_rows(study.runs) if measure.is_held_out else ""
    caption = f"{title.capitalize()}{where}, by {along.title}."
    if not all(band.x.any() for band in every_band):
        free = "takes no simulated time" if along == SIMULATED_SECONDS else "sends nothing"
        caption += f" A method that {free} is a level line at its last value."
    if window and _usual_gap(study) > 1:
        caption += " On per-site data, a window reaches back to a round that was recorded, so it may be longer."
    if is_cut:
        caption += " A method whose loss the liars drove far above the others' may leave its panel."
    if any(not group.runs for group in study.outcomes):
        caption += " A method that diverged in every seed has no line."
    if target:
        caption += " The thin grey line is the target."
    if any(band.margin.any() for band in every_band):
        caption += " Bands are 95% intervals over seeds."
    if any(len({run.summary["rounds"] for run in group.runs}) > 1 for one, _ in found for group in one.groups):
        caption += " The seeds have different numbers of rounds, and one that has ended keeps its last value."
    data = [
        {
            **setting.labels,
            "method": method,
            along.column: x,
            title: y,
            "95% margin": margin if band.margin.any() else None,
        }
        for setting, bands in found
        for method, band in bands.items()
        for x, y, margin in np.column_stack(band).tolist()
    ]
    yield ReportFigure(name, caption + panels_note(len(study.settings)), panels.figure, data)


def _capped(band: Band, near: list[Band]) -> Band:
    """Outside the panel, but not so far that drawing it overflows. Its interval would fill the panel."""
    limit = 10 * max(np.abs(other.y).max() for other in near)
    return Band(band.x, band.y.clip(-limit, limit), np.zeros_like(band.margin))


def _draw(panels: Panels, axes: Axes, bands: dict[str, Band]) -> None:
    for place, (method, (x, y, margin)) in enumerate(bands.items()):
        style, drawn = panels.style(method), x > 0
        # Each method's markers start elsewhere, so that lines on top of each other all show.
        style["markevery"] = (MARKER_SPACING * (place + 0.5) / len(bands), MARKER_SPACING)
        if drawn.any():
            axes.plot(x[drawn], y[drawn], **(style | {"markevery": None} if drawn.sum() < 10 else style))
            axes.fill_between(
                x[drawn], (y - margin)[drawn], (y + margin)[drawn], color=style["color"], alpha=0.15, lw=0
            )
        else:
            across = np.linspace(0, 1, 50)
            axes.plot(across, np.full(len(across), y[-1]), transform=axes.get_yaxis_transform(), **style)
            if margin[-1]:
                axes.axhspan(y[-1] - margin[-1], y[-1] + margin[-1], color=style["color"], alpha=0.15, lw=0)


def _label_short_log_axis(axes: Axes, along: XAxis) -> None:
    """With only the powers of ten, it could have a single label, or none."""
    (low, high), is_bytes = axes.get_xlim(), along == X_AXES["bytes"]
    if axes.get_xscale() == "log" and high < (1000 if along == SIMULATED_SECONDS else 100) * low:
        by_decades = LogLocator(subs=(1, 3) if is_bytes and high > 20 * low else (1, 2, 5))
        axes.xaxis.set_major_locator(MaxNLocator(3) if is_bytes and high < 5 * low else by_decades)
        axes.xaxis.set_major_formatter(lambda x, _: in_bytes(x) if is_bytes else f"{x:g}")


def _draw_target(axes: Axes, value: float) -> None:
    """It stays in view, also where no method came near it."""
    axes.axhline(value, color="#666666", linewidth=0.6, zorder=1)
    low, high = axes.get_ylim()
    if not low < value < high and (value > 0 or axes.get_yscale() != "log"):
        axes.autoscale(axis="y")


def _set_scales(
    panels: Panels, axes: Axes, bands: list[Band], measure: Measure, is_spread: bool, window: int | None
) -> None:
    """The limits follow the means, since the first rounds' bands are wide enough to hide everything else."""
    values = np.concatenate([band.y[band.x > 0] if band.x.any() else band.y[-1:] for band in bands])
    low, high = values.min(), values.max()
    is_cumulative = measure.kind == "total" and not window
    suits_log_x = is_spread or not (is_cumulative or window or measure.is_held_out)
    if any(band.x.any() for band in bands) and panels.wants_log("x", suits_log_x):
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(NullFormatter())
    if panels.wants_log("y", not (is_cumulative or measure.higher_is_better) and low > 0 and high > 8 * low):
        set_log_y(axes, low, high)
        if low > 0:
            axes.set_ylim(low / 1.2, high * 1.2)
    elif high > low:
        axes.set_ylim(low - (high - low) / 15, high + (high - low) / 15)
