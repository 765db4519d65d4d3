"""Where a rank's time goes. Short rounds are timed only now and then, so that measuring stays cheap."""

import math
import random

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team
from dog_mpi.engine.recorders.base import Columns, Findings, Recorder
from dog_mpi.engine.storage.checkpoints import Snapshot

SAMPLE_EVERY_SECONDS = 1e-3
SHORTEST_SECONDS = 1e-7
BINS_PER_DECADE = 50
DECADES = 11
PARTS = ("data", "computing", "waiting")


class Timing(Recorder):
    def __init__(self, team: Team) -> None:
        self._team = team
        self.data_seconds = self.round_seconds = self.report_seconds = 0.0  # Measured in full.
        self._stands_for, self._from_round = 1, 1
        self._latencies = [0] * (BINS_PER_DECADE * DECADES)
        self._sampled = self._sampled_waiting = 0.0
        self._typical = SAMPLE_EVERY_SECONDS
        self._random = random.Random()

    def record(self, seconds: float, waiting: float) -> int:
        """Count a timed round, which also stands for the untimed ones before it. Returns how many to pass over next."""
        weight = self._stands_for
        place = int(BINS_PER_DECADE * math.log10(max(seconds / SHORTEST_SECONDS, 1)))
        self._latencies[min(place, len(self._latencies) - 1)] += weight
        self._sampled += weight * seconds
        self._sampled_waiting += weight * waiting
        self._typical += (min(seconds, 2 * self._typical) - self._typical) / 4
        # Random gaps cannot fall into step with a periodic schedule.
        untimed = int(2 * self._random.random() * SAMPLE_EVERY_SECONDS / self._typical)
        self._stands_for = untimed + 1
        return untimed

    def flush(self) -> None:
        waiting = self.round_seconds * self._sampled_waiting / self._sampled if self._sampled else 0.0
        self._all_latencies = np.array(self._latencies, dtype=float)
        with self._team.counting("reports"):
            self._team.sum_on_root(self._all_latencies)
            own = self.data_seconds, self.round_seconds - waiting, waiting + self.report_seconds
            self.by_rank = np.array(self._team.gather(own))  # On rank 0: each rank's seconds for each of PARTS.

    def restore(self, snapshot: Snapshot) -> None:
        self._from_round = snapshot.round + 1

    def section(self, values: Columns) -> Findings:
        facts = {
            "oversubscribed": self._team.oversubscribed,
            "from_round": self._from_round,
            "mean_seconds": dict(zip(PARTS, self.by_rank.mean(axis=0).tolist(), strict=True)),
            "slowest_rank": int(self.by_rank[:, :2].sum(axis=1).argmax()),
            "round_seconds": percentiles(self._all_latencies),
        }
        return Findings({"timing": facts})


def percentiles(latencies: Array) -> dict[str, float] | None:
    """Of the rounds' durations in seconds, to within a bin of 5%."""
    if not latencies.any():
        return None
    shares = np.cumsum(latencies) / latencies.sum()
    return {
        f"p{percent}": SHORTEST_SECONDS * 10 ** ((int(np.searchsorted(shares, percent / 100)) + 0.5) / BINS_PER_DECADE)
        for percent in (50, 90, 99)
    }
