"""When the messages of an exchange arrive, in simulated time, and how long the nodes wait for them.

A node's *critical path* is the chain of computing and messages, each begun by the end of the one before, that leads to
its present time. `paths` has a row for each node: the seconds of each Cost on that chain and then, from the column
OF_SLOWEST on, how many of those seconds belong to the slowest node or link of their kind.
"""

from enum import IntEnum

import numpy as np

from dog_mpi.arrays import Array


class Cost(IntEnum):
    COMPUTE = 0
    LATENCY = 1
    BANDWIDTH = 2
    ACCESS = 3


OF_SLOWEST = len(Cost)
NOT_SENT = -1.0  # In the place of a duration.


def time_messages(
    sizes: Array,
    access: Array,
    access_columns: Array,
    senders: Array,
    receivers: Array,
    seconds_per_byte: Array,
    link_columns: Array,
    is_sent: Array,
) -> tuple[Array, Array, Array]:
    """A message's duration is the longest of its link's time, its sender's line's and its receiver's line's.

    The first three arrays have a value for each node, and the others one for each message; `link_columns` has two rows.
    Returns what `deliver` needs: the `durations`, the `columns`, and each line's seconds for sending and for receiving.
    """
    carried, ends = sizes[senders] * is_sent, (senders, receivers)
    on_lines = np.array([np.bincount(nodes, carried, len(sizes)) for nodes in ends]) / access
    durations, columns = carried * seconds_per_byte, link_columns.copy()
    for nodes, on_line in zip(ends, on_lines, strict=True):
        columns[1] = np.where(on_line[nodes] > durations, access_columns[nodes], columns[1])
        durations = np.maximum(durations, on_line[nodes])
    return np.where(is_sent, durations, NOT_SENT), columns, on_lines


def deliver(
    times: Array,
    paths: Array,
    starts: Array,
    senders: Array,
    latency: Array,
    durations: Array,
    columns: Array,
    on_lines: Array,
    busy_until: Array,
    access_columns: Array,
    lines_free: Array,
) -> tuple[Array, Array]:
    """Send each message, when its sender's time has come and its link is no longer busy.

    The messages stand in the order of their receivers, and `starts` says where each receiver's begin.
    A message keeps its link busy for its duration, and until the access lines at both its ends have carried the
    exchange. `busy_until` and `lines_free`, whose rows are those of `on_lines`, are brought up to date. The two rows of
    `columns` say where in a path a message's latency and its duration count. Returns, for each node, the arrival of its
    last message, which is the first such in a tie, and the critical path to that arrival. Both are 0 if it gets none.
    """
    is_sent, receivers = durations != NOT_SENT, np.repeat(np.arange(len(times)), np.diff(starts))
    earliest = np.array([times, np.full(len(times), np.inf)])
    np.minimum.at(earliest[1], receivers[is_sent], times[senders[is_sent]])
    is_used = on_lines > 0
    lines_free[is_used] = (np.maximum(lines_free, earliest) + on_lines)[is_used]
    leaving, entering = lines_free[0, senders], lines_free[1, receivers]
    by_link, by_lines = np.maximum(times[senders], busy_until) + durations, np.maximum(leaving, entering)
    busy_until[is_sent] = np.maximum(by_link, by_lines)[is_sent]
    held_by = access_columns[np.where(entering > leaving, receivers, senders)]
    columns = np.array([columns[0], np.where(by_lines > by_link, held_by, columns[1])])
    ends, arrivals, arriving_paths = (busy_until + latency) * is_sent, np.zeros(len(times)), np.zeros_like(paths)
    np.maximum.at(arrivals, receivers, ends)
    latest = np.flatnonzero((ends == arrivals[receivers]) & (ends > 0))
    nodes, firsts = np.unique(receivers[latest], return_index=True)
    last = latest[firsts]
    sent_at = times[senders[last]]
    # Less latency would not shorten the queue of a link that is always busy, so all of such a time is duration.
    was_queued = busy_until[last] > sent_at + durations[last]
    seconds = np.where(was_queued, [np.zeros(len(last)), ends[last] - sent_at], [latency[last], durations[last]])
    arriving_paths[nodes] = paths[senders[last]]
    for column, own in zip(columns[:, last], seconds, strict=True):
        arriving_paths[nodes, column % OF_SLOWEST] += own
        arriving_paths[nodes, column] += own * (column >= OF_SLOWEST)
    return arrivals, arriving_paths


def wait_for_arrivals(times: Array, paths: Array, arrivals: Array, arriving_paths: Array) -> None:
    """A node whose last message is still to come moves on to its time, and takes over its critical path."""
    is_late = arrivals > times
    times[is_late], paths[is_late] = arrivals[is_late], arriving_paths[is_late]
