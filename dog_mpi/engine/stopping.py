"""When a run should checkpoint or stop."""

import math
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dog_mpi.config.schema import CheckpointKeys

# Not SIGUSR1, which MPICH uses.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2)
STOP_FILE = "stop"
STOP_FILE_POLL_SECONDS = 1.0


class Signals:
    """Turns the signals that ask for a stop into a flag, which the loop reads between blocks."""

    def __init__(self) -> None:
        self.received = False

    @contextmanager
    def caught(self) -> Iterator[None]:
        before = [signal.signal(number, self._receive) for number in STOP_SIGNALS]
        try:
            yield
        finally:
            for number, handler in zip(STOP_SIGNALS, before, strict=True):
                signal.signal(number, handler)

    def _receive(self, number: int, frame: object) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt  # The second Ctrl-C does not wait.
        self.received = True


class Timetable:
    """Any rank may get a signal; only rank 0 watches the time and the stop file."""

    def __init__(self, settings: CheckpointKeys, began: float, signals: Signals, folder: Path, is_root: bool) -> None:
        self._signals, self._stop_file, self._is_root = signals, folder / STOP_FILE, is_root
        self._period = math.inf if settings.every_seconds is None else settings.every_seconds
        self.deadline = began + (settings.wall_seconds or math.inf)
        if (end := os.environ.get("SLURM_JOB_END_TIME", "")).isdecimal():
            self.deadline = min(self.deadline, int(end) - settings.margin_seconds)
        self._last_checkpoint = self._last_look = time.time()

    def wants_stop(self) -> bool:
        now = time.time()
        if self._is_root and now - self._last_look > STOP_FILE_POLL_SECONDS:
            self._last_look = now
            self._signals.received |= self._stop_file.exists()
        return self._signals.received or (self._is_root and now >= self.deadline)

    def wants_checkpoint(self, early: float = 1.0) -> bool:
        """`early` is the share of the period after which one is due."""
        return self._is_root and time.time() - self._last_checkpoint >= early * self._period

    def note_checkpoint(self) -> None:
        self._last_checkpoint = time.time()
