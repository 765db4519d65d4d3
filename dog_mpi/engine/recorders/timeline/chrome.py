"""A timeline in Chrome's trace event format. A host is a process there, and a rank or a simulated node is a thread.

Perfetto expects the numbers of an operating system: threads count from 1, and a process has that of its first thread.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.ledger import PURPOSES
from dog_mpi.engine.recorders.timeline.lanes import NAMES, Arrows, Lane
from dog_mpi.results.findings import Table
from dog_mpi.support.files import replacing

Event = dict[str, Any]
SIMULATED = "simulated network"


def write_trace(path: Path, events: Iterable[Event], facts: dict[str, Any]) -> None:
    """An event to a line, as they are made: there may be millions."""
    encode = msgspec.json.Encoder().encode
    with replacing(path, "wb") as file:
        file.write(b'{"displayTimeUnit":"ns","otherData":%b,"traceEvents":[' % encode(facts))
        file.writelines((b",\n" if place else b"\n") + encode(event) for place, event in enumerate(events))
        file.write(b"\n]}\n")


def rank_events(lanes: list[Lane], hosts: list[str]) -> Iterator[Event]:
    processes: dict[str, int] = {}
    threads = [{"pid": processes.setdefault(host, number), "tid": number} for number, host in enumerate(hosts, 1)]
    origin = min(int(lane.moments.min()) for lane in lanes)
    for host, process in processes.items():
        yield _title("process_name", {"pid": process}, host)
    for rank, (lane, thread) in enumerate(zip(lanes, threads, strict=True)):
        yield _title("thread_name", thread, f"rank {rank}")
        yield from _spans(lane._replace(moments=lane.moments - origin), thread)
    arrows = Table.of(Arrows.between(lanes)._asdict()).rows
    for number, (sender, receiver, size, purpose, departure, arrival) in enumerate(arrows):
        arrow = {"name": PURPOSES[purpose], "cat": "message", "id": number}
        cargo = {"sender": sender, "receiver": receiver, "bytes": size}
        yield {"ph": "s", **arrow, **threads[sender], "ts": (departure - origin) / 1000, "args": cargo}
        yield {"ph": "f", "bp": "e", **arrow, **threads[receiver], "ts": (arrival - origin) / 1000}


def _spans(lane: Lane, thread: Event) -> Iterator[Event]:
    """A span comes before those within it. A send tells its bytes too, since Perfetto shows nothing of an arrow."""
    details: dict[int, Event] = defaultdict(dict)
    for place, receiver, size, purpose in lane.sent.tolist():
        details[place][f"bytes of {PURPOSES[purpose]} to rank {receiver}"] = size
    for place in np.flatnonzero(lane.rounds).tolist():
        details[place]["round"] = int(lane.rounds[place])
    for place in np.argsort(lane.moments[:, 0], kind="stable").tolist():
        yield _span(NAMES[lane.names[place]], "rank", thread, lane.moments[place], details.get(place, {}))


def simulated_events(times: Array, rounds: Array, is_computing: Array, ranks: int) -> Iterator[Event]:
    """`times` has a row with each node's seconds at the start, and one after each step of the replay."""
    process = ranks + 1
    yield _title("process_name", {"pid": process}, SIMULATED)
    names = np.where(is_computing, "computing", "waiting").tolist()
    for node, moments in enumerate(np.rint(1e9 * (times - times[0].min())).T):
        thread = {"pid": process, "tid": process + node}
        yield _title("thread_name", thread, f"node {node}")
        for step in np.flatnonzero(np.diff(moments)).tolist():
            detail = {"round": int(rounds[step])}
            yield _span(names[step], "simulated", thread, moments[step : step + 2], detail)


def _title(kind: str, owner: Event, text: str) -> Event:
    return {"ph": "M", "name": kind, **owner, "args": {"name": text}}


def _span(name: str, category: str, thread: Event, moments: Array, details: Event) -> Event:
    """From nanoseconds to the format's microseconds."""
    began, ended = moments.tolist()
    times = {"ts": began / 1000, "dur": (ended - began) / 1000}
    return {"ph": "X", "name": name, "cat": category, **thread, **times, "args": details}
