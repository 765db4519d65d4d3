"""How long a forecast's exchanges take on the simulated clock."""

import math
from collections.abc import Callable

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import GossipKeys
from dog_mpi.experiments.projection.plan import Forecast
from dog_mpi.simulated_time.ranks import Cluster, seconds_of_exchanges
from dog_mpi.simulated_time.replay import HEADER_BYTES


def projected_seconds(
    plan: Forecast, gossip: GossipKeys, rounds: int, cluster_for: Callable[[float], Cluster]
) -> float:
    """The channels take turns, so their times add up. `cluster_for` gives the links for rows of so many bytes."""
    traffic, in_flight, total = plan.layout.rank_traffic, _exchanges_in_flight(plan, gossip.delay), 0.0
    if plan.layout.graph["name"] == "all-reduce":
        traffic, in_flight = _steps_of_mean(traffic[0], len(plan.layout.hosts), gossip.codec != "none"), 1
    steps = len(traffic) / len(plan.layout.rank_traffic)
    for channel in plan.channels:
        exchanges, row_bytes = round(steps * sum(plan.exchanges(channel, rounds))), channel.share * channel.row_bytes
        total += seconds_of_exchanges(cluster_for(channel.row_bytes), traffic, row_bytes, exchanges, in_flight)
        if channel.is_partial:  # A header is never delayed.
            total += seconds_of_exchanges(cluster_for(HEADER_BYTES), traffic, HEADER_BYTES, exchanges)
    return total


def _exchanges_in_flight(plan: Forecast, delay: int) -> int:
    """While a rank waits: the one that it waits for, and all that it has started since."""
    in_a_talking_round = plan.steps * sum(channel.sends for channel in plan.channels)
    return 1 + math.ceil(round(math.ceil(delay / plan.every) * in_a_talking_round, 9))


def _steps_of_mean(pairs: Array, ranks: int, is_coded: bool) -> list[Array]:
    """Recursive doubling. With a codec, rank 0 first gathers all rows, and their mean then goes down a tree."""
    everyone, steps = np.arange(ranks), [pairs[pairs[:, 1] == 0]] if is_coded and ranks > 1 else []
    for bit in range((ranks - 1).bit_length()):
        senders = everyone[: 1 << bit] if is_coded else everyone
        receivers = senders + (1 << bit) if is_coded else senders ^ (1 << bit)
        step = np.column_stack([senders, receivers, np.ones_like(senders)])
        steps.append(step[receivers < ranks])
    return steps
