"""Measures a job's links, for `bench` and `output.measure_links`, and finds the `network.*` keys that describe them."""

from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.bench.timing import Series
from dog_mpi.comm.bench.traffic import Gossiping, both_ways, graphs_in_turn
from dog_mpi.comm.team import Team
from dog_mpi.comm.wiring import Wiring
from dog_mpi.config import ResolvedConfig
from dog_mpi.graphs.layout import Layout
from dog_mpi.graphs.links import Links
from dog_mpi.simulated_time.fit import BETWEEN, WITHIN, Measured, described_link
from dog_mpi.support.units import in_bytes

SIZES = [8 * 4**power for power in range(10)]  # 8 bytes to 2 MB.
MOST_BYTES = 1 << 26  # In one rank's buffers.
SHOWS_BANDWIDTH_SECONDS = 0.1  # Sizes stop growing once their bytes take so long.


def has_exchanges(team: Team, graphs: list[Links]) -> bool:
    return bool(team.largest(any(any(links.sent_counts) for links in graphs_in_turn(graphs))))


def measure_links(
    team: Team,
    config: ResolvedConfig,
    graphs: list[Links],
    layout: Layout | None,
    message_bytes: int,
    begun: Series | None = None,
) -> dict[str, Any] | None:
    """The summary's `communication.links`, on rank 0. `begun` has the timings so far of the job's own exchange."""
    if not has_exchanges(team, graphs):
        return None

    def measure(graphs: list[Links]) -> Measured:
        wiring = Wiring.of(config)
        traffic = Gossiping(
            team, graphs, config.gossip.persistent and not wiring.endless_graph, wiring.is_point_to_point
        )
        points = _measured(Series(team, traffic), message_bytes)
        traffic.enter_in_ledger()
        return points

    whole = _measured(begun, message_bytes) if begun else measure(graphs)
    hosts, by_kind = team.broadcast(layout and layout.hosts), dict.fromkeys((WITHIN, BETWEEN))
    for kind in by_kind:
        if pairs := _pairs(team, graphs, hosts, kind):
            differs = team.largest(len(graphs) > 1 or _messages_of(graphs[0]) != _messages_of(pairs))
            measured, degrees = measure([pairs]) if differs else whole, team.gather(len(pairs.destinations))
            if team.is_root:  # Within a host each rank has a line, and between hosts its ranks share one.
                busiest = max(degrees if kind == WITHIN else np.bincount(hosts, degrees))
                by_kind[kind] = described_link(measured, int(busiest), message_bytes)
    if layout is None:
        return None
    link = described_link(whole, _busiest_node(config, layout), message_bytes)
    setting = {
        "message_bytes": message_bytes,
        "nodes_per_rank": int(np.bincount(layout.owners).max()),
        "ranks_per_host": int(np.bincount(layout.hosts).max()),
    }
    return link | by_kind | setting | {"suggested": _network_words(link)}


def _measured(series: Series, message_bytes: int) -> Measured:
    for size in sorted({*SIZES, message_bytes}):
        if size > SIZES[1] and size * series.traffic.rows > MOST_BYTES:
            break
        series.time(size)
        if series.seconds_for_bytes(size) > SHOWS_BANDWIDTH_SECONDS and size > SIZES[2]:
            break
    timings = sorted(series.timings.items())
    return [{"message_bytes": size, "exchange_seconds": timing.max_seconds} for size, timing in timings]


def _pairs(team: Team, graphs: list[Links], hosts: Array, kind: str) -> Links | None:
    """The ranks that talk within a host, or between hosts, in the first exchange in which any do.

    Each pair swaps one row: many rows would hide the latency, and so would a sender that need not wait for an answer.
    """
    for links in graphs_in_turn(graphs):
        talking = {rank for messages in _messages_of(links) for rank in messages}
        peers = sorted(rank for rank in talking if (hosts[rank] == hosts[team.rank]) == (kind == WITHIN))
        if team.largest(len(peers)):
            return both_ways(peers)
    return None


def _messages_of(links: Links) -> list[dict[int, int]]:
    """The rows for each rank that gets any, and from each rank that sends any."""
    sides = (links.destinations, links.sent_counts), (links.sources, links.received_counts)
    return [{rank: rows for rank, rows in zip(*side, strict=True) if rows} for side in sides]


def _busiest_node(config: ResolvedConfig, layout: Layout) -> float:
    """The messages on its access line, in the mean over the graphs. The simulated clock goes at that node's pace."""
    if layout.graph["kind"] == "static":
        return layout.graph["degree"]["max"]
    from dog_mpi.graphs.topologies import build_mixing_graph  # Workers are spared SciPy.

    most = []
    for matrix in build_mixing_graph(config.topology, config.nodes, config.seed).matrices:
        ends = np.array(matrix.nonzero())
        most.append(max(np.bincount(own, minlength=1).max() for own in ends[:, ends[0] != ends[1]]))
    return float(np.mean(most))


def _network_words(links: dict[str, Any]) -> str:
    words, rate = [time_word("network.latency", links["latency_seconds"])], links["bytes_per_second"]
    return " ".join(words + ([f"network.access={in_bytes(rate).replace(' ', '')}/s"] if rate else []))


def time_word(key: str, seconds: float) -> str:
    unit, length = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{key}={seconds / length:.3g}{unit}"
