"""Times exchanges that follow one another without a barrier, as those of a run do."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.bench.traffic import Traffic, Turn
from dog_mpi.comm.team import Team

USUAL_SECONDS = 0.05  # For which one size is timed,
ENOUGH_EXCHANGES = 100  # or for longer if a percentile would lack so many,
LONGEST_SECONDS = 0.25  # but for no longer than this, unless two cycles of the graphs take longer.
MOST_EXCHANGES = 20_000


class Timing(NamedTuple):
    """Of one exchange. The first three are over the ranks' means, and ranks without neighbours are left out."""

    min_seconds: float
    mean_seconds: float
    max_seconds: float
    p99_seconds: float  # Of single exchanges, on the rank where it is largest.
    overlap: float | None  # The share of an exchange that hides behind computing.
    exchanges: int  # That each rank timed.


class Series:
    """The timings of some traffic, by the size of a row. All ranks use it together, and all get the same numbers."""

    def __init__(self, team: Team, traffic: Traffic) -> None:
        self._team, self.traffic = team, traffic
        self.timings: dict[int, Timing] = {}
        self._turns = 1

    def time(self, size: int, *, with_overlap: bool = False) -> Timing:
        """A size that was timed before is not timed again."""
        if size not in self.timings:
            with self.traffic.turns(size) as turns:
                self._turns = len(turns)
                timing = self._alone(turns)
                self.timings[size] = timing._replace(overlap=self._overlap(turns, timing) if with_overlap else None)
        return self.timings[size]

    def seconds_for_bytes(self, size: int) -> float:
        """How much longer a cycle of the graphs took at this size than at the smallest."""
        return self._turns * (self.timings[size].max_seconds - self.timings[min(self.timings)].max_seconds)

    def _alone(self, turns: list[Turn]) -> Timing:
        """Batches grow until one is long enough, and those before it warm the links and the caches."""
        cycles = 2
        while True:
            durations = self._durations(turns, cycles)
            usual = np.sort(durations.reshape(cycles, -1).mean(axis=1))[:-1].mean()  # One stall must not end it.
            wanted = math.ceil(_exchanges_wanted(1e-9 * self._team.largest(math.ceil(1e9 * usual))) / len(turns))
            if wanted <= 2 * cycles:
                return self._summed_up(durations)
            cycles = min(wanted, 50 * cycles)

    def _durations(self, turns: list[Turn], cycles: int) -> Array:
        """Those of single exchanges on this rank."""
        now, lead_in = self._team.clock.now, cycles > 2  # An untimed cycle, since ranks leave a barrier apart.
        batch, moments = turns * (lead_in + cycles), []
        with self._in_step():
            for start, wait in batch:
                moments.append(now())
                start()
                wait()
            moments.append(now())
        return 1e-9 * np.diff(moments[lead_in * len(turns) :])

    def _summed_up(self, durations: Array) -> Timing:
        own = durations.mean(), np.sort(durations)[math.ceil(0.99 * len(durations)) - 1]
        means, percentiles = self._of_all_ranks(own).T.tolist()
        return Timing(min(means), sum(means) / len(means), max(means), max(percentiles), None, len(durations))

    def _overlap(self, turns: list[Turn], alone: Timing) -> float:
        """As in the Intel MPI Benchmarks: each exchange is started, and waited for after as long a computation."""
        now, cycles = self._team.clock.now, math.ceil(alone.exchanges / len(turns) / 3)
        batch, length, computing = turns * cycles, round(1e9 * alone.max_seconds), 0
        with self._in_step():
            began = now()
            for start, wait in batch:
                start()
                moment = started = now()
                while moment - started < length:  # It makes no MPI call, just as a round's scoring makes none.
                    moment = now()
                computing += moment - started
                wait()
            together = now() - began
        both, computation = max(self._of_all_ranks((together, computing)).tolist())
        exchange = 1e9 * alone.max_seconds * len(batch)
        return min(max((exchange + computation - both) / min(exchange, computation), 0.0), 1.0)

    @contextmanager
    def _in_step(self) -> Iterator[None]:
        """The ranks begin together, and wait as in a run: inside MPI, unless they share cores."""
        team = self._team
        team.line_up()
        team.clock.waits_in_mpi = not team.oversubscribed
        try:
            yield
        finally:
            team.clock.waits_in_mpi = False

    def _of_all_ranks(self, own: tuple[float, float]) -> Array:
        """A row for each rank that takes part."""
        gathered = self._team.gather(own if self.traffic.takes_part else None)
        return self._team.broadcast(np.array([one for one in gathered if one]))


def _exchanges_wanted(seconds_each: float) -> float:
    usual, most = USUAL_SECONDS / seconds_each, min(LONGEST_SECONDS / seconds_each, MOST_EXCHANGES)
    return min(max(usual, ENOUGH_EXCHANGES), most)
