"""The clock that the loop and the channels share, and the timing of what travels between ranks."""

import os
from collections.abc import Callable, Iterator
from itertools import count
from time import monotonic_ns, sleep
from typing import Any

Call = Callable[[], object]
Span = tuple[str, int, int, Any]  # Its name, its beginning and end by `Clock.now`, and a detail.

POLLS_IN_A_ROW = 8  # MPI may need several polls to finish with a message that has already come.
# A rank that only yields is soon run again. With more ranks to a core than this, a moment's sleep is faster.
CROWDED = 8
# Linux may ignore a yield to a rank in another session, and MPICH gives each rank its own. So on shared cores, a wait
# that has lasted about twice the shortest sleep goes on by sleeping.
YIELDING_SECONDS = 1e-4


class Clock:
    """Knows the round in play, and times some rounds. Compiled, because Python would add as much to a short one."""

    def __init__(self) -> None:
        self.round = 0  # The one in play or, between rounds, the last one. Rounds count from 1.
        self.index = 0  # Its place among the steps that `rounds` was given.
        self.is_in_round = self.is_waiting = False
        self.waited = 0  # The nanoseconds that all transfers have spent in MPI.
        self.waits_in_mpi = False  # Otherwise a waiting rank polls, and the next two apply.
        self.ranks_per_core = 1.0  # Above 1, a waiting rank gives its core to others.
        self.on_waiting: Callable[[float], None] | None = None  # Is told now and then how long a wait has lasted.
        self.spans: list[Span] | None = None  # While a timeline is recorded.
        self._untimed = 0

    def now(self) -> int:
        """In nanoseconds, by a clock that all ranks of a host share."""
        return monotonic_ns()

    def rounds(self, steps: list[float], record: Callable[[float], int]) -> Iterator[float]:
        """Yields the steps. `record` gets a round's seconds, and says how many rounds to pass over."""
        for index, step in enumerate(steps):
            self.index, self.round, self.is_in_round, began = index, self.round + 1, True, self.now()
            yield step
            self._untimed = self._untimed - 1 if self._untimed else record(1e-9 * (self.now() - began))
        self.is_in_round = False

    def give_way(self, waited: float) -> None:
        """Let other ranks have this core, in a wait that has lasted so many seconds."""
        if self.ranks_per_core > (1 if waited > YIELDING_SECONDS else CROWDED):
            sleep(1e-6)
        else:
            os.sched_yield()

    def _poll(self, test: Call) -> None:
        began = self.now()
        for polls in count(1):
            if test():
                return
            if self.ranks_per_core > 1 and polls % POLLS_IN_A_ROW == 0:
                self.give_way(1e-9 * (self.now() - began))
            if self.on_waiting:
                self.on_waiting(1e-9 * (self.now() - began))


class Transfer:
    """Makes and times the MPI calls of something that travels. Every one is timed: a sample would miss a rare stall.

    `begin` starts it, `test` says whether it is over, and `block` returns when it is. In a timeline, the span of a
    `start` has the `cargo` as its detail, and the span of its `wait` has the place of that span.
    """

    def __init__(self, clock: Clock, begin: Call, test: Call, block: Call, cargo: Any = None) -> None:
        self._clock, self.begin, self.test, self.block, self.cargo = clock, begin, test, block, cargo
        self.starts, self._is_under_way = 0, False
        self._spans: list[Span] | None = None  # Those that hold its start. They get its wait too, however late.

    def start(self) -> None:
        self.starts, self._is_under_way, self._spans = self.starts + 1, True, self._clock.spans
        began, ended = self._timed(self.begin)
        if self._spans is not None:
            self._place = len(self._spans)
            self._spans.append(("send", began, ended, self.cargo))

    def wait(self) -> None:
        """Returns at once if it is not under way."""
        if not self._is_under_way:
            return
        clock = self._clock
        began, ended = self._timed(self.block if clock.waits_in_mpi else lambda: clock._poll(self.test))
        self._is_under_way = False
        if self._spans is not None:
            self._spans.append(("wait", began, ended, self._place))
        elif clock.spans is not None:
            clock.spans.append(("wait", began, ended, None))

    def _timed(self, call: Call) -> tuple[int, int]:
        clock = self._clock
        clock.is_waiting, began = True, clock.now()
        call()
        clock.is_waiting, ended = False, clock.now()
        clock.waited += ended - began
        return began, ended
