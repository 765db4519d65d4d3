"""When a run should checkpoint or stop."""

import math
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dog_mpi.config.schema import CheckpointKeys

# Not SIGUSR1, which MPICH uses.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2)
STOP_FILE = "stop"
STOP_FILE_POLL_SECONDS = 1.0
GRACE_SECONDS = 0.8


class Signals:
    """Turns the signals that ask for a stop into a flag, which the loop reads between blocks."""

    def __init__(self, on_interrupt: Callable[[], None] = lambda: None) -> None:
        """`on_interrupt` is told when a job that Ctrl-C has stopped is still on its way to a checkpoint."""
        self.received = self._is_interrupted = self._has_nothing_to_save = False
        self._on_interrupt = on_interrupt

    @contextmanager
    def caught(self) -> Iterator[None]:
        handlers = dict.fromkeys(STOP_SIGNALS, self._receive) | {signal.SIGALRM: self._give_up}
        before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def nothing_to_save(self) -> Iterator[None]:
        """During set-up, Ctrl-C raises KeyboardInterrupt, unless the set-up is about to end anyway."""
        self._has_nothing_to_save = True
        if self._is_interrupted:
            signal.setitimer(signal.ITIMER_REAL, GRACE_SECONDS)
        try:
            yield
        finally:
            self._has_nothing_to_save = False

    def _receive(self, number: int, frame: object) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt  # The second Ctrl-C does not wait.
        self.received = True
        if number == signal.SIGINT:
            self._is_interrupted = True
            signal.setitimer(signal.ITIMER_REAL, GRACE_SECONDS)

    def _give_up(self, number: int, frame: object) -> None:
        if self._has_nothing_to_save:
            raise KeyboardInterrupt
        self._on_interrupt()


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
