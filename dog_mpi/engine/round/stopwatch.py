"""Where a rank's time in the loop goes."""

import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team

# All but the last make up the loop, and the first three are the time of learning.
Part = Literal["data", "computing", "waiting", "bookkeeping", "checkpoint", "test"]
PARTS: tuple[Part, ...] = get_args(Part)
LOOP, LEARNING = PARTS[:-1], PARTS[:3]

SAMPLE_EVERY_SECONDS = 1e-3
SHORTEST_SECONDS = 1e-7
BINS_PER_DECADE = 50
DECADES = 11


class Stopwatch:
    """While it runs, each moment belongs to exactly one part, so the parts add up to the loop."""

    def __init__(self, team: Team) -> None:
        self._team, self._clock = team, team.clock
        self.startup_seconds = self.evaluation_seconds = 0.0
        self._nanoseconds = dict.fromkeys(PARTS, 0)
        self.part: Part | None = None
        self._since = self._waited = 0
        self.rounds = RoundTimes()

    def switch(self, part: Part | None) -> None:
        """From now on, time goes to this part. None stops the watch."""
        now, clock = self._clock.now(), self._clock
        if self.part:
            in_mpi = clock.waited - self._waited if self.part == "computing" else 0
            self._nanoseconds[self.part] += now - self._since - in_mpi
            self._nanoseconds["waiting"] += in_mpi
            if clock.spans is not None and self.part != "computing":  # The round's own spans tell more of that.
                clock.spans.append((self.part, self._since, now, None))
        self.part, self._since, self._waited = part, now, clock.waited

    def count_as(self, part: Part) -> None:
        """The time since the last switch went to this part after all."""
        present, self.part = self.part, part
        self.switch(present)

    @contextmanager
    def timing(self, part: Part) -> Iterator[None]:
        """It stays stopped if it is."""
        before = self.part
        self.switch(before and part)
        yield
        self.switch(before)

    @contextmanager
    def all_ranks_pause(self, part: Part = "bookkeeping") -> Iterator[None]:
        """For work that holds up other ranks. They enter and leave it together, or it would count as their waiting."""
        with self.timing("waiting"):
            self._team.barrier()
        with self.timing(part):
            yield
            self._team.line_up()

    def seconds(self, *parts: Part) -> float:
        """Their sum, up to the last switch."""
        return sum(self._nanoseconds[part] for part in parts) / 1e9


class RoundTimes:
    """A histogram of the rounds' durations. Short rounds are timed only now and then, so that it stays cheap."""

    def __init__(self) -> None:
        self.counts = [0] * (BINS_PER_DECADE * DECADES)
        self._stands_for = 1
        self._typical = SAMPLE_EVERY_SECONDS
        self._random = random.Random()

    def record(self, seconds: float) -> int:
        """Count a timed round, which also stands for the untimed ones before it. Returns how many to pass over next."""
        place = int(BINS_PER_DECADE * math.log10(max(seconds / SHORTEST_SECONDS, 1)))
        self.counts[min(place, len(self.counts) - 1)] += self._stands_for
        self._typical += (min(seconds, 2 * self._typical) - self._typical) / 4
        # Random gaps cannot fall into step with a periodic schedule.
        untimed = int(2 * self._random.random() * SAMPLE_EVERY_SECONDS / self._typical)
        self._stands_for = untimed + 1
        return untimed


def percentiles(counts: Array) -> dict[str, float] | None:
    """Of the rounds' durations in seconds, to within a bin of 5%."""
    if not counts.any():
        return None
    shares = np.cumsum(counts) / counts.sum()
    return {
        f"p{percent}": SHORTEST_SECONDS * 10 ** ((int(np.searchsorted(shares, percent / 100)) + 0.5) / BINS_PER_DECADE)
        for percent in (50, 90, 99)
    }
