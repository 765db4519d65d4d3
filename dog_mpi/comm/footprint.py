"""The memory that a channel takes on one rank."""

import math
from typing import NamedTuple

from dog_mpi.config import ResolvedConfig
from dog_mpi.kernels import KERNELS
from dog_mpi.kernels.definitions.mixing import LONG_ROW

FLIGHT_BYTES = 2000  # The objects around a flight's buffers.


class Rows(NamedTuple):
    """A rank's rows in one graph."""

    hosted: int
    sent: int = 0
    received: int = 0


def is_queued(config: ResolvedConfig, is_partial: bool) -> bool:
    return bool(is_partial or queueing_cause(config))


def queueing_cause(config: ResolvedConfig) -> str | None:
    """A setting that the direct route cannot serve, with the reason."""
    keys, is_matched = config.gossip, config.topology.name == "random-matching"
    causes = {
        "topology.name=random-matching, whose partners change with every exchange": is_matched,
        "gossip.delay or faults, which go by the round of an exchange": keys.delay or config.faults.any,
        "gossip.rule or liars, which go by the round of an exchange": keys.rule != "mean" or config.liars.nodes,
    }
    return next((cause for cause, applies in causes.items() if applies), None)


def table_bytes(config: ResolvedConfig, graphs: list[Rows], width: int, row_bytes: int, is_partial: bool) -> int:
    """Of the buffers that a channel has from the start."""
    floats, total = 8 * width, 0
    decodes_received = not (KERNELS == "compiled" and row_bytes == 4 * width and width >= LONG_ROW)
    for hosted, sent, received in graphs:
        if is_queued(config, is_partial):
            total += (2 * (hosted + received) + 2 * hosted * bool(config.liars.nodes)) * floats
        else:
            total += (hosted + received * decodes_received) * floats + sent * row_bytes
            total += (row_bytes != floats) * (hosted * floats + (hosted + received) * row_bytes)
    return total + (graphs[0].hosted * floats if graphs and config.gossip.steps > 1 else 0)


def flight_bytes(config: ResolvedConfig, graphs: list[Rows], width: int, row_bytes: int, is_partial: bool) -> int:
    """Of the exchanges in flight on a channel that sends once in a round, with their copy for a checkpoint."""
    if not (graphs and is_queued(config, is_partial)):
        return 0
    keys = config.gossip
    in_flight = keys.steps * math.ceil(min(keys.delay, config.rounds or keys.delay) / keys.every)
    each = sum(FLIGHT_BYTES + rows.hosted * 8 * width + sum(rows) * row_bytes for rows in graphs)
    each += bool(config.liars.nodes) * sum(rows.hosted * row_bytes for rows in graphs)
    flights = math.ceil((in_flight + 1) / len(graphs)) * len(graphs)  # Each graph has its own.
    if config.rounds:
        flights = min(flights, keys.steps * math.ceil(config.rounds / keys.every))
    return flights * each // len(graphs) + in_flight * graphs[0].hosted * row_bytes
