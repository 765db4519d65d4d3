"""A run's timeline on paper: a lane for each rank, spans for the parts of a round, and arrows for the messages."""

import math
from collections.abc import Iterator
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from dog_mpi import results
from dog_mpi.experiments.report.figures.style import COLOURS, PAGE_INCHES, PART_COLOURS, Panels, ReportFigure
from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.experiments.report.table import Row
from dog_mpi.results.reading import Result, summary_value
from dog_mpi.results.timeline import Event, Excerpt, read_excerpts
from dog_mpi.support.units import in_bytes

MOST_LANES, MOST_ROUNDS, MOST_ARROWS = 32, 5, 150
SPAN_COLOURS = {
    "share": COLOURS[2],
    "send": COLOURS[1],
    "score": COLOURS[5],
    "learn": PART_COLOURS["computing"],
    "wait": PART_COLOURS["waiting"],
    **PART_COLOURS,
    "test": COLOURS[8],
}
THICKNESS = 0.5  # Of a span, where lanes are 1 apart.
INNER_SPANS = ("send", "wait")  # They lie within the others.


def timeline_figures(study: Study, featured: Group) -> Iterator[ReportFigure]:
    """Of the featured run if it has a timeline, and otherwise of the first that does."""
    traced = ((group, run) for group in [featured, *study.groups] for run in group.runs if _path(run).exists())
    if found := next(traced, None):
        group, run = found
        for noun, excerpt in read_excerpts(_path(run), MOST_LANES, MOST_ROUNDS).items():
            yield _figure(study, group.title, run, excerpt, noun)


def _path(run: Result) -> Path:
    """A resumed run may have a later file beside the first."""
    return run.folder / Path(summary_value(run.summary, "trace.file") or results.TRACE).name


class _Places:
    """Where an event stands in the figure."""

    def __init__(self, excerpt: Excerpt) -> None:
        self._began, self._rows = excerpt.began, {lane: row for row, lane in enumerate(excerpt.hosts)}
        length = excerpt.ended - excerpt.began
        self.unit = "s" if length > 2e6 else "ms" if length > 2e3 else "µs"
        self._microseconds = {"s": 1e6, "ms": 1e3, "µs": 1.0}[self.unit]

    def x(self, moment: float) -> float:
        return (moment - self._began) / self._microseconds

    def y(self, event: Event) -> int:
        return self._rows[event.lane]


def _figure(study: Study, title: str, run: Result, excerpt: Excerpt, noun: str) -> ReportFigure:
    """`noun` says what a lane is."""
    places, hosts, is_measured = _Places(excerpt), list(excerpt.hosts.values()), noun == "rank"
    panels = Panels(study, [title], f"{'simulated ' * (not is_measured)}time ({places.unit})", noun, width=PAGE_INCHES)
    figure, (axes,) = panels.figure, panels.axes
    figure.set_figheight(1.1 + min(0.35 * len(hosts), 1.2 + 0.11 * len(hosts)))
    stride = math.ceil(len(excerpt.arrows) / MOST_ARROWS) or 1
    arrows = [(start, end) for start, end in excerpt.arrows if places.y(start) % stride == 0]
    _draw_spans(axes, excerpt.spans, places)
    _draw_arrows(axes, arrows, places)
    names = [f"{host}: " * (len(set(hosts)) > 1) + str(row) for row, host in enumerate(hosts)]
    axes.set(xlim=(0, places.x(excerpt.ended)), ylim=(len(hosts) - 0.5, -0.5))
    axes.set_yticks(range(len(hosts)), list(map(panels.lettering.for_figure, names)))
    axes.grid(False)
    figure.legend(loc="outside upper center", ncols=int(1.2 * figure.get_figwidth()), columnspacing=1)
    caption = f"{'Measured' if is_measured else 'Simulated'} timeline of rounds {_from_to(excerpt.rounds)}."
    if excerpt.rounds != excerpt.all_rounds:
        caption += f" Of all such stretches in rounds {_from_to(excerpt.all_rounds)}, it has the median length."
    if is_measured:
        caption += " A black tick begins a round." + " Ranks shared cores." * run.summary["timing"]["oversubscribed"]
    if arrows:
        sizes = dict.fromkeys(in_bytes(extreme(start.details.bytes for start, _ in arrows)) for extreme in (min, max))
        caption += f" An arrow is a message of {' to '.join(sizes)}, from its send to the end of the wait for it."
    if stride > 1:
        caption += f" Only ranks 0, {stride}, {2 * stride} and so on have their arrows drawn."
    if len(hosts) < excerpt.all_lanes:
        caption += f" It leaves out {noun}s {_from_to(range(len(hosts), excerpt.all_lanes))}, which the trace has."
    name = "timeline" if is_measured else "simulated-timeline"
    return ReportFigure(name, caption, figure, _rows(excerpt.spans, arrows, places, noun))


def _from_to(numbers: range) -> str:
    return f"{numbers[0]:,} to {numbers[-1]:,}"


def _draw_spans(axes: Axes, spans: list[Event], places: _Places) -> None:
    for name, colour in SPAN_COLOURS.items():
        own = [span for span in spans if span.name == name]
        starts = [places.x(span.ts) for span in own]
        lengths = [places.x(span.end) - start for span, start in zip(own, starts, strict=True)]
        if own:
            rows, level = list(map(places.y, own)), 0.8 if name in INNER_SPANS else 0.7
            axes.barh(rows, lengths, THICKNESS, starts, color=colour, label=name, zorder=level)
    rounds = [span for span in spans if span.name == "round"]
    tops, bottoms = ([places.y(span) + side * 0.7 * THICKNESS for span in rounds] for side in (-1, 1))
    axes.vlines([places.x(span.ts) for span in rounds], tops, bottoms, color="black", linewidth=0.8)


def _draw_arrows(axes: Axes, arrows: list[tuple[Event, Event]], places: _Places) -> None:
    for start, end in arrows:
        edge = math.copysign(THICKNESS / 2, places.y(end) - places.y(start))  # That which faces the other lane.
        ends = (places.x(start.ts), places.y(start) + edge), (places.x(end.ts), places.y(end) - edge)
        axes.add_patch(
            FancyArrowPatch(*ends, arrowstyle="-|>", mutation_scale=4, shrinkA=0, shrinkB=0, color="#333333", lw=0.35)
        )


def _rows(spans: list[Event], arrows: list[tuple[Event, Event]], places: _Places, noun: str) -> list[Row]:
    def row(what: str, event: Event, ended: float) -> dict[str, object]:
        times = {f"from ({places.unit})": places.x(event.ts), f"to ({places.unit})": places.x(ended)}
        return {"what": what, noun: places.y(event), **times}

    return [
        *(row(span.name, span, span.end) | {"round": span.details.round or None} for span in spans),
        *(row("message", one, end.ts) | {"receiver": places.y(end), "bytes": one.details.bytes} for one, end in arrows),
    ]
