"""The clock that the loop and the channels share."""

import os
from collections.abc import Callable, Iterator
from itertools import count
from time import perf_counter, sleep
from typing import TypeVar

T = TypeVar("T")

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
        self.ranks_per_core = 1.0  # Above 1, a waiting rank gives its core to others.
        self.on_waiting: Callable[[float], None] | None = None  # Is told now and then how long a wait has lasted.
        self._untimed, self._waited = 0, 0.0

    def rounds(self, steps: list[float], record: Callable[[float, float], int]) -> Iterator[float]:
        """Yields the steps. `record` gets a round's seconds and those spent waiting, and says how many to pass over."""
        for index, step in enumerate(steps):
            self.index, self.round, self.is_in_round = index, self.round + 1, True
            self._waited, began = 0.0, perf_counter()
            yield step
            self._untimed = self._untimed - 1 if self._untimed else record(perf_counter() - began, self._waited)
        self.is_in_round = False

    def wait_for(self, call: Callable[[], T]) -> T:
        """Call something whose time counts as waiting."""
        self.is_waiting, began = True, perf_counter()
        result = call()
        self.is_waiting, self._waited = False, self._waited + perf_counter() - began
        return result

    def give_way(self, waited: float) -> None:
        """Let other ranks have this core, in a wait that has lasted so many seconds."""
        if self.ranks_per_core > (1 if waited > YIELDING_SECONDS else CROWDED):
            sleep(1e-6)
        else:
            os.sched_yield()

    def wait_until(self, test: Callable[[], object]) -> None:
        def poll() -> None:
            began = perf_counter()
            for polls in count(1):
                if test():
                    return
                if self.ranks_per_core > 1 and polls % POLLS_IN_A_ROW == 0:
                    self.give_way(perf_counter() - began)
                if self.on_waiting:
                    self.on_waiting(perf_counter() - began)

        self.wait_for(poll)
