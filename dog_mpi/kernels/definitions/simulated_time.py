"""When the messages of an exchange arrive, in simulated time, and how long the nodes wait for them."""

from enum import IntEnum

import numpy as np

from dog_mpi.arrays import Array


class Cause(IntEnum):
    """What a message spends most of its time on."""

    LATENCY = 0
    BANDWIDTH = 1
    SENDERS_ACCESS = 2
    RECEIVERS_ACCESS = 3


def deliver(
    times: Array,
    senders: Array,
    receivers: Array,
    links: Array,
    latency: Array,
    durations: Array,
    limits: Array,
    busy_until: Array,
) -> tuple[Array, Array, Array]:
    """Send one message over each of the `links`, when its sender's time has come and the link is no longer busy.

    A message keeps its link busy for its duration, of which `limits` has the Cause. `busy_until` is brought up to date.
    Returns three values for each node, which describe the last message to reach it, or the first such in a tie: its
    arrival, how long it was under way, and len(Cause) * its link + its Cause. All are 0 at a node that gets none.
    """
    busy_until[links] = np.maximum(times[senders], busy_until[links]) + durations
    ends = busy_until[links] + latency
    arrivals, under_way, reasons = np.zeros(len(times)), np.zeros(len(times)), np.zeros(len(times), dtype=np.int64)
    np.maximum.at(arrivals, receivers, ends)
    latest = np.flatnonzero((ends == arrivals[receivers]) & (ends > 0))
    nodes, firsts = np.unique(receivers[latest], return_index=True)
    last = latest[firsts]
    under_way[nodes] = ends[last] - times[senders[last]]
    causes = np.where(2 * latency[last] >= under_way[nodes], Cause.LATENCY, limits[last])
    reasons[nodes] = len(Cause) * links[last].astype(np.int64) + causes
    return arrivals, under_way, reasons


def wait_for_arrivals(times: Array, arrivals: Array, under_way: Array, reasons: Array, waits: Array) -> None:
    """Move the nodes' times on to their arrivals. `waits` is charged the part of each wait that its message took."""
    late = np.flatnonzero(arrivals > times)
    waits[reasons[late]] += np.minimum(arrivals - times, under_way)[late]
    times[late] = arrivals[late]
