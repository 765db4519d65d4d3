"""Which nodes and links hold a run back."""

from typing import Any

import numpy as np

from dog_mpi.kernels.definitions.simulated_time import Cause
from dog_mpi.simulated_time.replay import Replay

LISTED = 5
KINDS = {
    Cause.LATENCY: "latency",
    Cause.BANDWIDTH: "bandwidth",
    Cause.SENDERS_ACCESS: "access",
    Cause.RECEIVERS_ACCESS: "access",
}


def find_bottlenecks(replay: Replay, names: list[str] | None) -> list[dict[str, Any]]:
    """The largest shares of any one node's time: its own computing, or its waiting while a link carried its message.

    Waiting for a sender that is late counts for nothing. So a slow node is named, and not all those that wait for it.
    """
    seconds, nodes = np.append(replay.computing, replay.waits), len(replay.computing)
    found: dict[tuple[str, frozenset[int]], dict[str, Any]] = {}
    for place in np.argsort(-seconds, kind="stable")[: np.count_nonzero(seconds)]:
        kind, ends = ("compute", [int(place)]) if place < nodes else _culprit(replay, int(place) - nodes)
        called = [names[node] if names else str(node) for node in ends]
        entry = {"kind": kind, "nodes": ends, "names": called, "seconds": float(seconds[place])}
        found.setdefault((kind, frozenset(ends)), entry)  # The two ways between two nodes are one bottleneck.
        if len(found) == LISTED:
            break
    return list(found.values())


def _culprit(replay: Replay, reason: int) -> tuple[str, list[int]]:
    link, cause = divmod(reason, len(Cause))
    sender, receiver = replay.links.ends(link)
    ends = {Cause.SENDERS_ACCESS: [sender], Cause.RECEIVERS_ACCESS: [receiver]}.get(Cause(cause), [sender, receiver])
    return KINDS[Cause(cause)], list(dict.fromkeys(ends))
