"""Late labels: a round learns from the samples of an earlier one."""

import numpy as np

from dog_mpi.data.samples import Samples
from dog_mpi.data.streams.base import Stream
from dog_mpi.data.streams.derived import DerivedStream


class LateStream(DerivedStream):
    """Each round has the samples that the source had `delay` rounds before. Only the round loop reads it."""

    def __init__(self, source: Stream, delay: int) -> None:
        super().__init__(source.follower())
        self._delay = delay

    def usual_rounds(self, first: int, count: int) -> int:
        """A chunk ends where the first labels come."""
        return min(count, self._delay - first) if first < self._delay else count

    def read_chunk(self, first: int, count: int) -> Samples:
        if first >= self._delay:
            return self._source.read_chunk(first - self._delay, count)
        bounds = np.zeros((len(self.nodes), count + 1), dtype=np.int64)
        return Samples(np.zeros((len(bounds), 1, self.width)), np.ones((len(bounds), 1)), bounds[:, 0].copy(), bounds)
