"""How long a forecast's exchanges take on links of a given latency and bandwidth."""

import math

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import GossipKeys
from dog_mpi.experiments.projection.plan import Forecast


def projected_seconds(
    plan: Forecast, gossip: GossipKeys, ranks: int, rounds: int, latency: float, bandwidth: float
) -> float:
    """An exchange lasts as long as the busiest rank needs to send, or to receive, its messages one after another."""
    if plan.layout.graph["name"] == "all-reduce":
        return _mean_seconds(plan, gossip.codec != "none", ranks, rounds, latency, bandwidth)
    in_series = on_the_wire = headers = 0.0
    for channel in plan.channels:
        for exchanges, pairs in zip(plan.exchanges(channel, rounds), plan.layout.rank_traffic, strict=True):
            rows = pairs[:, 2]
            carrying = rows * channel.share * channel.row_bytes / bandwidth
            has_a_row = 1 - (1 - channel.share) ** rows  # The chance that there is a message at all.
            in_series += exchanges * _busiest(pairs, has_a_row * latency + carrying)
            on_the_wire += exchanges * _busiest(pairs, carrying)
            if channel.is_partial:
                headers += exchanges * _busiest(pairs, latency + rows / bandwidth)
    # Exchanges in flight wait out their latencies together, but share the bandwidth. A header is never delayed.
    return headers + max(in_series / _exchanges_in_flight(plan, gossip.delay), on_the_wire)


def _busiest(pairs: Array, seconds: Array) -> float:
    return float(max(np.bincount(ends, seconds, 1).max() for ends in pairs[:, :2].T))


def _exchanges_in_flight(plan: Forecast, delay: int) -> int:
    """While a rank waits: the one that it waits for, and all that it has started since."""
    in_a_talking_round = plan.steps * sum(channel.sends for channel in plan.channels)
    return 1 + math.ceil(round(math.ceil(delay / plan.every) * in_a_talking_round, 9))


def _mean_seconds(plan: Forecast, is_coded: bool, ranks: int, rounds: int, latency: float, bandwidth: float) -> float:
    """Recursive doubling. With a codec, rank 0 first gathers all rows, and their mean then goes down a tree."""
    (mean,), (pairs,) = plan.channels, plan.layout.rank_traffic
    seconds = math.ceil(math.log2(ranks)) * (latency + mean.row_bytes / bandwidth)
    if is_coded:
        seconds += (latency + pairs[pairs[:, 1] == 0, 2] * mean.row_bytes / bandwidth).sum()
    return float(sum(plan.exchanges(mean, rounds)) * seconds)
