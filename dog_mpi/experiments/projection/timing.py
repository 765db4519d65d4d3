"""How long a forecast's exchanges take on the simulated clock."""

import math

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import GossipKeys
from dog_mpi.experiments.projection.links import AssumedLinks
from dog_mpi.experiments.projection.plan import Forecast
from dog_mpi.experiments.projection.split_mean import SplitMean
from dog_mpi.experiments.projection.usage import Usage
from dog_mpi.simulated_time.ranks import seconds_of_exchanges
from dog_mpi.simulated_time.replay import HEADER_BYTES


def projected_seconds(plan: Forecast, gossip: GossipKeys, rounds: int, links: AssumedLinks) -> float:
    """The channels take turns, so their times add up."""
    if plan.layout.graph["name"] == "all-reduce":
        return sum(_seconds_of_means(plan, one, gossip.codec != "none", rounds, links) for one in plan.channels)
    in_flight, total = _exchanges_in_flight(plan, gossip.delay), 0.0
    for channel in plan.channels:
        exchanges, cluster = sum(plan.exchanges(channel, rounds)), links.cluster(plan, channel)
        traffic = plan.traffic(channel)
        total += seconds_of_exchanges(cluster, traffic, channel.share * channel.row_bytes, exchanges, in_flight)
        if channel.is_partial:  # A header is never delayed.
            total += seconds_of_exchanges(links.cluster(plan, Usage(HEADER_BYTES)), traffic, HEADER_BYTES, exchanges)
    return total


def _exchanges_in_flight(plan: Forecast, delay: int) -> int:
    """While a rank waits: the one that it waits for, and all that it has started since."""
    in_a_talking_round = plan.steps * sum(channel.sends for channel in plan.channels)
    return 1 + math.ceil(round(math.ceil(delay / plan.every) * in_a_talking_round, 9))


def _seconds_of_means(plan: Forecast, mean: Usage, is_coded: bool, rounds: int, links: AssumedLinks) -> float:
    """By the quicker of the two ways between which MPI libraries choose. A mean's steps are graphs that take turns."""
    (pairs,), ranks = plan.layout.rank_traffic, np.arange(len(plan.layout.hosts))
    if len(ranks) == 1:
        return 0.0
    means = sum(plan.exchanges(mean, rounds))
    if mean.split_bytes:
        return means * SplitMean(plan.layout, mean.row_bytes, mean.split_bytes).seconds(links.cluster(plan, mean))
    distances = [1 << bit for bit in range(int(ranks[-1]).bit_length())]

    def step(senders: Array, receivers: Array, rows: int = 1) -> Array:
        return np.column_stack([senders, receivers, np.full(len(senders), rows)])[receivers < len(ranks)]

    def seconds(steps: list[Array], row_bytes: float) -> float:
        cluster = links.cluster(plan, Usage(row_bytes * np.vstack(steps)[:, 2].mean()))
        return seconds_of_exchanges(cluster, steps, row_bytes, means * len(steps))

    if is_coded:  # Rank 0 gathers all rows, and their mean goes down a tree.
        tree = [step(ranks[:distance], ranks[:distance] + distance) for distance in distances]
        return seconds([pairs[pairs[:, 1] == 0], *tree], mean.row_bytes)
    doubling = [step(ranks, ranks ^ distance) for distance in distances]
    # Rabenseifner's way: partners swap halves of the row, then quarters, and so on, and then the sums go back.
    pieces = 2 ** len(distances)
    halving = [step(ranks, ranks ^ distance, pieces // (2 * distance)) for distance in distances]
    return min(seconds(doubling, mean.row_bytes), seconds(halving + halving[::-1], mean.row_bytes / pieces))
