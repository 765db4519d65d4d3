"""The messages of a mean that is split over the ranks. They may join all pairs of ranks, so they are never listed."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.footprint import edges_of_shares
from dog_mpi.graphs.layout import Layout
from dog_mpi.simulated_time.ranks import Cluster


class SplitMean:
    """In each of its two steps, rank a sends `given[a] * taken[b]` bytes to every other rank b."""

    def __init__(self, layout: Layout, row_bytes: float, number_bytes: int) -> None:
        self._hosts, ranks = layout.hosts, len(layout.hosts)
        columns = np.diff(edges_of_shares(round(row_bytes / number_bytes), ranks))
        shares = np.pad(number_bytes * columns, (0, ranks - len(columns)))
        self._steps = (np.bincount(layout.owners), shares), (shares, np.ones(ranks))

    def _sent(self, given: Array, taken: Array) -> tuple[Array, Array]:
        """What each rank sends within its host, and what each host sends to the others."""
        given_by_host, taken_by_host = np.bincount(self._hosts, given), np.bincount(self._hosts, taken)
        return given * (taken_by_host[self._hosts] - taken), given_by_host * (taken.sum() - taken_by_host)

    def between_ranks(self) -> Array:
        """As a forecast's."""
        pairs = [(np.sign(given), np.sign(taken)) for given, taken in self._steps]
        totals = [[[kind.sum() for kind in self._sent(*step)] for step in steps] for steps in (pairs, self._steps)]
        return np.sum(totals, axis=1)

    def seconds(self, cluster: Cluster) -> float:
        """A step ends with the busiest line, in either direction."""
        total = 0.0
        for given, taken in self._steps:
            loads = [
                max(map(np.max, ways)) for ways in zip(self._sent(given, taken), self._sent(taken, given), strict=True)
            ]
            kinds = zip((cluster.within, cluster.between), loads, strict=True)
            total += max(
                (link.latency_seconds + load / link.bytes_per_second for link, load in kinds if load), default=0
            )
        return total
