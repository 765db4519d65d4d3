"""Latency and bandwidth of the links that a job gossips over, from timed exchanges of growing size."""

import time
from typing import Any

import numpy as np

from dog_mpi.comm.exchange import Exchange, Neighbourhood
from dog_mpi.comm.team import Team
from dog_mpi.graphs.links import Links

SIZES = [8 * 8**power for power in range(7)]  # 8 bytes to 2 MB.
SECONDS_PER_SIZE = 0.25
LATENCIES = 8  # Sizes grow until an exchange takes so many latencies, since a shorter one hardly shows the bandwidth.
MOST_REPEATS = 2000
MOST_BYTES = 1 << 26  # For one rank in one exchange.


def measure_links(team: Team, links: Links) -> dict[str, Any] | None:
    """Fits seconds = messages x (latency + bytes / bandwidth), for the rank that sends the most messages."""
    degree = team.largest(len(links.destinations))
    if not degree:
        return None
    busiest = team.largest(max(len(links.destinations), len(links.sources)))
    single = links._replace(sent_counts=[1] * len(links.destinations), received_counts=[1] * len(links.sources))
    neighbourhood = Neighbourhood(team, single, persistent=True)
    points, exchanges, sent = [], 0, 0
    for size in (size for size in SIZES if size * busiest <= MOST_BYTES):
        outbox, inbox = (np.zeros((len(ranks), size), dtype=np.uint8) for ranks in (links.destinations, links.sources))
        exchange = Exchange(neighbourhood, outbox, inbox)
        repeats = min(MOST_REPEATS, 3 + int(SECONDS_PER_SIZE / _seconds_each(team, exchange, 3)))
        points.append((size, _seconds_each(team, exchange, repeats)))
        exchange.close()
        exchanges, sent = exchanges + 3 + repeats, sent + (3 + repeats) * size
        if points[-1][1] > max(SECONDS_PER_SIZE / 2, LATENCIES * points[0][1]) and len(points) > 2:
            break
    for rank, destinations in enumerate(team.gather(links.destinations)):
        for destination in destinations:
            team.ledger.count_pair(rank, destination, sent, exchanges)
    sizes, seconds = np.array(points).T
    # The smallest message shows the latency; least squares through it lets the large ones decide the bandwidth.
    seconds_per_byte = max((sizes @ (seconds - seconds[0])) / (sizes @ sizes), 1e-15)
    return {
        "latency_seconds": seconds[0] / degree,
        "bytes_per_second": degree / seconds_per_byte,
        "messages_per_exchange": degree,
        "busiest_messages": busiest,  # The most that a rank sends or receives; they differ on a directed graph.
        "measured": [{"message_bytes": size, "exchange_seconds": each} for size, each in points],
    }


def try_ring(team: Team) -> tuple[bool, bool, float]:
    """Exchanges rank numbers on a ring: whether the right ones came, whether persistently, and the seconds for each."""
    peers, nothing = sorted({(team.rank + step) % team.size for step in (-1, 1)} - {team.rank}), np.empty(0)
    links = Links(nothing, nothing, nothing, peers, [1] * len(peers), peers, [1] * len(peers), nothing, len(peers))
    inbox = np.full((len(peers), 1), -1)
    exchange = Exchange(Neighbourhood(team, links, persistent=True), np.array([[team.rank]]), inbox)
    _seconds_each(team, exchange, 3)  # Connections open on first use.
    seconds = _seconds_each(team, exchange, 100)
    exchange.close()
    return not team.largest(inbox.ravel().tolist() != peers), exchange.is_persistent, seconds


def _seconds_each(team: Team, exchange: Exchange, repeats: int) -> float:
    """On the slowest rank."""
    team.line_up()
    began = time.perf_counter_ns()
    for _ in range(repeats):
        exchange.start()
        exchange.wait()
    return team.largest(time.perf_counter_ns() - began) / 1e9 / repeats
