"""Reads a few rounds and lanes from a run's trace.json, which may hold millions of events."""

from collections.abc import Iterator
from math import inf
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from dog_mpi.errors import InputError


class _Details(Struct, frozen=True):
    name: str = ""
    round: int = 0
    bytes: int = 0


class Event(Struct, rename={"phase": "ph", "process": "pid", "lane": "tid", "details": "args"}):
    """In Chrome's trace event format. Its phase is M for a name, X for a span, and s and f for an arrow's ends."""

    phase: str
    name: str
    process: int
    lane: int = 0
    ts: float = 0  # In microseconds, like `dur`.
    dur: float = 0
    id: int = 0
    details: _Details = _Details()

    @property
    def end(self) -> float:
        return self.ts + self.dur


class _File(Struct, rename="camel"):
    trace_events: list[msgspec.Raw]

    def events(self) -> Iterator[Event]:
        """Decoded anew for each pass, since all together would take gigabytes."""
        return map(msgspec.json.Decoder(Event).decode, self.trace_events)


class Excerpt(NamedTuple):
    hosts: dict[int, str]  # For each of its lanes, in the order of their ranks or nodes from 0.
    all_lanes: int
    rounds: range
    all_rounds: range
    began: float
    ended: float
    spans: list[Event]
    arrows: list[tuple[Event, Event]]  # Those between its lanes that leave and arrive within its time.


def read_excerpts(path: Path, most_lanes: int, most_rounds: int) -> dict[str, Excerpt]:
    """The first lanes in the stretch of median length: under "rank" the measured ones, under "node" any simulated."""
    try:
        file = msgspec.json.decode(path.read_bytes(), type=_File)
        found = {noun: _excerpt(file, hosts, most_lanes, most_rounds) for noun, hosts in _lanes(file).items()}
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"cannot read the timeline {path}: {error}; move it away for a report without it") from None
    return {noun: excerpt for noun, excerpt in found.items() if excerpt}


def _lanes(file: _File) -> dict[str, dict[int, str]]:
    """For each first word of their names, the lanes and their hosts."""
    hosts: dict[int, str] = {}
    lanes: dict[str, dict[int, str]] = {}
    for event in file.events():
        if event.name == "process_name":
            hosts[event.process] = event.details.name
        elif event.name == "thread_name":
            lanes.setdefault(event.details.name.partition(" ")[0], {})[event.lane] = hosts.get(event.process, "")
    return lanes


def _excerpt(file: _File, all_hosts: dict[int, str], most_lanes: int, most_rounds: int) -> Excerpt | None:
    hosts = dict(sorted(all_hosts.items())[:most_lanes])
    begins: dict[int, float] = {}  # When each round began on the first of the lanes to begin it,
    ends: dict[int, float] = {}  # and ended on the last.
    for event in file.events():
        if event.lane in hosts and (round := event.details.round):
            begins[round], ends[round] = min(begins.get(round, inf), event.ts), max(ends.get(round, 0), event.end)
    if not (numbers := sorted(begins)):
        return None
    stretches = zip(numbers, numbers[min(most_rounds, len(numbers)) - 1 :], strict=False)
    by_length = sorted((ends[last] - begins[first], first, last) for first, last in stretches)
    _, first, last = by_length[(len(by_length) - 1) // 2]
    began, ended = begins[first], ends[last]
    seen = [event for event in file.events() if event.lane in hosts and event.end > began and event.ts < ended]
    departures = {event.id: event for event in seen if event.phase == "s"}
    arrows = [(departures[end.id], end) for end in seen if end.phase == "f" and end.id in departures]
    spans, all_rounds = [event for event in seen if event.phase == "X"], range(numbers[0], numbers[-1] + 1)
    return Excerpt(hosts, len(all_hosts), range(first, last + 1), all_rounds, began, ended, spans, arrows)
