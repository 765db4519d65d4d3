"""Ends a job in which a rank has stalled, saying who waits for whom.

A thread on each rank watches its progress. The first to see none for too long opens an inquiry: a folder in which
every rank's thread writes its status. This goes through files because MPI is what is stuck.
"""

import json
import os
import shutil
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dog_mpi.errors import listing
from dog_mpi.support.files import replacing

INQUIRY = ".inquiry"
LONGEST_POLL_SECONDS = 15.0
MOST_LINES = 12
MOST_NEIGHBOURS = 64  # A rank with more does not name them, since one rank reads all statuses.
SILENT = "does not answer: frozen, dead or cut off"


class Position(NamedTuple):
    operations: int
    round: int | None  # None outside the round loop.
    neighbours: list[int]
    waits: str = ""  # In MPI, for its "neighbours" or for "everyone"; or not at all, while it computes or reads.


class Status(NamedTuple):
    host: str
    round: int | None
    neighbours: list[int] | None
    stuck: bool
    place: str
    waits: str


@contextmanager
def watching(
    folder: Path,
    rank: int,
    ranks: int,
    limit: float | None,
    position: Callable[[], Position],
    end: Callable[[str], None] | None,
) -> Iterator[None]:
    """Watches the calling thread, unless there is no limit or no way to end the job."""
    if not (limit and end):
        yield
        return
    watchdog = Watchdog(folder / INQUIRY, rank, ranks, limit, position, end)
    thread = threading.Thread(target=watchdog.watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        watchdog.stopping.set()
        thread.join()


def forget_inquiries(folder: Path) -> None:
    """Those that an earlier job left open."""
    (folder / INQUIRY).unlink(missing_ok=True)
    for abandoned in folder.glob(f"{INQUIRY}-*"):
        shutil.rmtree(abandoned, ignore_errors=True)


@dataclass
class Watchdog:
    _inquiry: Path
    _rank: int
    _ranks: int
    _limit: float
    _position: Callable[[], Position]
    _end: Callable[[str], None]
    stopping: threading.Event = field(default_factory=threading.Event)
    _watched: int = field(default_factory=threading.get_ident)
    _last: object = None
    _moved: float = field(default_factory=time.monotonic)

    def watch(self) -> None:
        known, since = None, time.monotonic()  # The open inquiry, and when it was first seen.
        while not self.stopping.wait(min(self._limit / 8, LONGEST_POLL_SECONDS)):
            status = self._status()
            try:
                current = self._inquiry.readlink() if self._inquiry.is_symlink() else None
                if current != known:
                    known, since = current, time.monotonic()
                if current is None and status.stuck:
                    self._hold_inquiry()
                elif status.stuck and time.monotonic() - since > 2 * self._limit:
                    opener = str(current).rpartition("-")[2]
                    self._end(f"{self._own_view(status)}\n  rank {opener} {SILENT}")
                elif current is not None:
                    self._write_status(status)
            except (FileExistsError, FileNotFoundError):
                continue  # Another rank opened or closed the inquiry just now.
            except OSError:
                if status.stuck and status.round:
                    self._end(self._own_view(status))

    def _status(self) -> Status:
        now, position = time.monotonic(), self._position()
        code = sys._current_frames()[self._watched].f_code
        file = Path(code.co_filename)
        # Outside the loop, work of any length is progress, and only a blocked call is not.
        effort = self._cpu_seconds() if position.round is None and not position.waits else None
        if (position, effort) != self._last:
            self._last, self._moved = (position, effort), now
        return Status(
            socket.gethostname(),
            position.round,
            position.neighbours if len(position.neighbours) <= MOST_NEIGHBOURS else None,
            now - self._moved > self._limit,
            f"{code.co_name} of {file.name}",
            position.waits,
        )

    def _cpu_seconds(self) -> float:
        # Without such a clock, a rank outside the loop gets the benefit of the doubt.
        has_clock = hasattr(time, "pthread_getcpuclockid")
        return time.clock_gettime(time.pthread_getcpuclockid(self._watched)) if has_clock else time.monotonic()

    def _write_status(self, status: Status) -> None:
        with replacing(self._inquiry / f"{self._rank}.json") as file:
            json.dump(status, file)

    def _hold_inquiry(self) -> None:
        own = self._inquiry.with_name(f"{INQUIRY}-{os.urandom(4).hex()}-{self._rank}")
        self._inquiry.symlink_to(own.name)  # Succeeds for one rank only, and tells this inquiry from the next.
        try:
            own.mkdir()
            stopping = self.stopping.wait(self._limit / 2)
            self._write_status(self._status())
            paths = self._inquiry.glob("[0-9]*.json")
            found = diagnosis({int(path.stem): Status(*json.loads(path.read_bytes())) for path in paths}, self._ranks)
        finally:
            self._inquiry.unlink()
            shutil.rmtree(own, ignore_errors=True)
        if found and not stopping and self._status().stuck:
            self._end(f"no progress for over {self._limit:g} s (checkpoint.stall_seconds):\n  " + "\n  ".join(found))

    def _own_view(self, status: Status) -> str:
        return f"no progress for over {self._limit:g} s: {_waiting(self._rank, status, status.neighbours or [])}"


def diagnosis(statuses: dict[int, Status], ranks: int) -> list[str]:
    """The lines of a report; none if the job is only slow."""
    silent = [rank for rank in range(ranks) if rank not in statuses]
    busy = [rank for rank, own in sorted(statuses.items()) if own.stuck and not own.waits]
    if not silent and not busy and not all(own.stuck and own.waits for own in statuses.values()):
        return []
    lines = [f"rank {listing(silent)} {SILENT}"] if silent else []
    for rank in busy:
        own = statuses[rank]
        lines.append(
            f"rank {rank} on {own.host} is stuck {f'in round {own.round}, ' if own.round else ''}in {own.place}"
        )
    lines = lines or ["every rank waits for another, so a link may be cut"]
    for rank, own in sorted(statuses.items(), key=lambda item: (item[1].round or 0, item[0])):
        if own.waits:
            rounds = {other: statuses[other].round or 0 if other in statuses else 0 for other in own.neighbours or []}
            behind = [other for other, round in rounds.items() if round < (own.round or 0) or other in busy]
            lines.append(_waiting(rank, own, behind or [other for other in rounds if rounds[other] == own.round]))
    return lines if len(lines) <= MOST_LINES else [*lines[:MOST_LINES], f"and {len(lines) - MOST_LINES:,} more"]


def _waiting(rank: int, own: Status, awaited: list[int]) -> str:
    whom = "all ranks"
    if own.waits == "neighbours" and (awaited or own.neighbours is None):
        whom = f"rank {listing(awaited)}" if awaited else "its neighbours"
    return f"rank {rank} on {own.host} waits for {whom}" + (f" in round {own.round}" if own.round else "")
