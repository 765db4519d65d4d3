"""The simulated clock with ranks in the place of nodes, for projections."""

import math
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.faults import Faults
from dog_mpi.comm.transcript import Event, Mix, Send
from dog_mpi.config.schema import FaultKeys, NetworkKeys
from dog_mpi.kernels.definitions.simulated_time import Cost
from dog_mpi.simulated_time.fit import Link
from dog_mpi.simulated_time.link_state import Durations, FixedLinks, Messages
from dog_mpi.simulated_time.replay import Replay
from dog_mpi.support.memory import require_memory

LEAST_STRETCH = 32  # Of exchanges, over which their pace is taken.
FLIGHT_BYTES = 72  # For each rank and exchange in flight.


class Cluster(NamedTuple):
    """Within its host a rank has a line of its own. The ranks of a host share one line to all other hosts."""

    hosts: Array  # Each rank's.
    within: Link
    between: Link

    def paths(self, senders: Array, receivers: Array) -> tuple[Array, Array]:
        """As a physical network's. Only the lines limit the rate."""
        is_within = self.hosts[senders] == self.hosts[receivers]
        return np.where(is_within, self.within.latency_seconds, self.between.latency_seconds), np.zeros(len(senders))

    def on_lines(self, pairs: Array) -> Array:
        """For rows of one byte: the seconds that each rank's lines need for what it sends, and for what it receives."""
        ends, rows, ranks = pairs[:, :2].T, pairs[:, 2], len(self.hosts)
        is_within = np.equal(*self.hosts[ends])
        own = [np.bincount(end, rows * is_within, ranks) for end in ends]
        shared = [np.bincount(self.hosts[end], rows * ~is_within, ranks)[self.hosts] for end in ends]
        uses_shared = [np.bincount(end, ~is_within, ranks) > 0 for end in ends]
        between = np.multiply(shared, uses_shared) / self.between.bytes_per_second
        return np.maximum(np.divide(own, self.within.bytes_per_second), between)


class RankReplay(Replay):
    """A message holds all the rows that one rank has for another, so the events need not say a size."""

    def __init__(self, cluster: Cluster, traffic: list[Array], row_bytes: float) -> None:
        self._on_lines = [row_bytes * cluster.on_lines(pairs) for pairs in traffic]
        links = FixedLinks([(pairs[:, 0], pairs[:, 1]) for pairs in traffic], len(cluster.hosts), cluster)
        super().__init__(NetworkKeys(), len(cluster.hosts), 0, Faults(FaultKeys(), 0), links, None)

    def _durations(self, messages: Messages, sizes: Array, turn: int, round: int) -> Durations:
        on_lines = self._on_lines[turn % len(self._on_lines)]
        seconds = np.maximum(on_lines[0, messages.senders], on_lines[1, messages.receivers])
        columns = np.repeat(np.array([[Cost.LATENCY], [Cost.ACCESS]], dtype=np.uint8), len(seconds), axis=1)
        return Durations(seconds, columns, on_lines)


def seconds_of_exchanges(
    cluster: Cluster, traffic: list[Array], row_bytes: float, exchanges: int, in_flight: int = 1
) -> float:
    """Until the last has arrived. They go by the graphs in turn, each of which is its (sender, receiver, rows).

    A rank that waits for one has started `in_flight` of them, that one included. The exchanges soon fall into a
    steady pace, so the clock plays only the first ones, and the rest go at that pace.
    """
    if not exchanges:
        return 0.0
    in_flight = min(in_flight, exchanges)
    require_memory(FLIGHT_BYTES * in_flight * len(cluster.hosts), "the exchanges in flight", "lower gossip.delay")
    period = math.lcm(len(traffic), in_flight)
    stretch = period * math.ceil(LEAST_STRETCH / period)
    skipped = max(0, (exchanges - 2 * stretch - in_flight) // period * period)
    played, events = exchanges - skipped, []
    for number in range(played + in_flight - 1):
        if number < played:
            events.append(Event(number, True, Send((number,), number, row_bytes=0)))
        events.append(Event(number, True, Mix((number + 1 - in_flight,))))
    times = RankReplay(cluster, traffic, row_bytes).play(events, range(played + in_flight - 1))
    pace = (times[played - 1] - times[played - 1 - stretch]) / stretch if skipped else 0
    return float(times[-1] + skipped * pace)
