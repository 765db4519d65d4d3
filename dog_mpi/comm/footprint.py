"""The memory that a channel takes on one rank."""

import math
from typing import NamedTuple

from dog_mpi.arrays import FLOAT64, RowType
from dog_mpi.comm.wiring import Wiring
from dog_mpi.kernels import KERNELS
from dog_mpi.kernels.definitions.mixing import LONG_ROW

FLIGHT_BYTES = 4000  # The objects around a flight's buffers. A header, or links of its own, take as much again.

FEWEST_COLUMNS = 4096  # Of one rank's share of a split mean. Shorter messages cost their latency, and save little.


class Rows(NamedTuple):
    """A rank's rows in one graph."""

    hosted: int
    sent: int = 0
    received: int = 0


def edges_of_shares(width: int, ranks: int) -> list[int]:
    """Between the columns that the first ranks get of a split mean."""
    count = min(ranks, max(width // FEWEST_COLUMNS, 1))
    return [width * place // count for place in range(count + 1)]


def table_bytes(
    wiring: Wiring, graphs: list[Rows], width: int, row_bytes: int, is_partial: bool, row_type: RowType = FLOAT64
) -> int:
    """Of the buffers that a channel has from the start."""
    if not graphs:
        return 0
    floats, hosted = row_type.itemsize * width, graphs[0].hosted
    repeated = hosted * floats * (wiring.gossip.steps > 1)
    if wiring.is_queued(is_partial):
        return repeated + sum((2 + wiring.has_liars) * hosted + rows.received for rows in graphs) * floats
    received = max(rows.received for rows in graphs)  # The graphs share one table.
    decodes_received = not (KERNELS == "compiled" and row_bytes == 4 * width < floats and width >= LONG_ROW)
    table = (hosted + received * decodes_received) * floats
    coded = (row_bytes != floats) * (hosted * floats + (hosted + received) * row_bytes)
    outboxes = (hosted > 1) * sum(rows.sent for rows in graphs) * row_bytes
    return repeated + table + coded + outboxes


def edge_bytes(edges: Rows, width: int, row_bytes: int, row_type: RowType) -> int:
    """Of the buffers of a channel with a row for each edge."""
    floats = row_type.itemsize * width
    return (edges.hosted + edges.received) * (floats + (row_bytes != floats) * row_bytes) + edges.sent * row_bytes


def flight_bytes(
    wiring: Wiring, graphs: list[Rows], width: int, row_bytes: int, is_partial: bool, row_type: RowType = FLOAT64
) -> int:
    """Of the exchanges in flight on a channel that sends once in a round, with their copy for a checkpoint."""
    if not (graphs and wiring.is_queued(is_partial)):
        return 0
    keys, rounds = wiring.gossip, wiring.rounds
    in_flight = keys.steps * math.ceil(min(keys.delay, rounds or keys.delay) / keys.every)
    objects = FLIGHT_BYTES * (2 if is_partial or wiring.endless_graph else 1)
    each = sum(objects + sum(rows) * row_bytes for rows in graphs)
    each += wiring.has_liars * sum(rows.hosted * row_bytes for rows in graphs)
    flights = math.ceil((in_flight + 1) / len(graphs)) * len(graphs)  # Each graph has its own.
    if rounds:
        flights = min(flights, keys.steps * math.ceil(rounds / keys.every))
    # Where only some rows take part, all are first decoded into a copy.
    floats = row_type.itemsize * width
    decoded = (row_bytes != floats) * floats * max(max(rows.hosted, rows.received) for rows in graphs)
    return flights * each // len(graphs) + in_flight * graphs[0].hosted * row_bytes + decoded
