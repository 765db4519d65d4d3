"""Where a rank's time goes. Short rounds are timed only now and then, so that measuring stays cheap."""

import math
import random

import numpy as np

from dog_mpi.arrays import Array

SAMPLE_EVERY_SECONDS = 1e-3
SHORTEST_SECONDS = 1e-7
BINS_PER_DECADE = 50
DECADES = 11


class Stopwatch:
    def __init__(self) -> None:
        # These are measured in full, each by the code that spends it.
        self.startup_seconds = self.evaluation_seconds = 0.0
        self.data_seconds = self.round_seconds = self.report_seconds = 0.0
        self.latencies = [0] * (BINS_PER_DECADE * DECADES)  # A histogram of the rounds' durations.
        self._stands_for = 1
        self._sampled = self._sampled_waiting = 0.0
        self._typical = SAMPLE_EVERY_SECONDS
        self._random = random.Random()

    def record(self, seconds: float, waiting: float) -> int:
        """Count a timed round, which also stands for the untimed ones before it. Returns how many to pass over next."""
        weight = self._stands_for
        place = int(BINS_PER_DECADE * math.log10(max(seconds / SHORTEST_SECONDS, 1)))
        self.latencies[min(place, len(self.latencies) - 1)] += weight
        self._sampled += weight * seconds
        self._sampled_waiting += weight * waiting
        self._typical += (min(seconds, 2 * self._typical) - self._typical) / 4
        # Random gaps cannot fall into step with a periodic schedule.
        untimed = int(2 * self._random.random() * SAMPLE_EVERY_SECONDS / self._typical)
        self._stands_for = untimed + 1
        return untimed

    @property
    def waiting_seconds(self) -> float:
        """The part of `round_seconds` that was spent in waiting for neighbours, as the timed rounds suggest."""
        return self.round_seconds * self._sampled_waiting / self._sampled if self._sampled else 0.0


def percentiles(latencies: Array) -> dict[str, float] | None:
    """Of the rounds' durations in seconds, to within a bin of 5%."""
    if not latencies.any():
        return None
    shares = np.cumsum(latencies) / latencies.sum()
    return {
        f"p{percent}": SHORTEST_SECONDS * 10 ** ((int(np.searchsorted(shares, percent / 100)) + 0.5) / BINS_PER_DECADE)
        for percent in (50, 90, 99)
    }
