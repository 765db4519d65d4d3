"""What a config would send, and how long that would take, without running it.

Nothing runs, so nothing is counted: every node is taken to send one row of the algorithm's first channel whenever it
may talk. An algorithm that sends on another schedule, or only now and then, is measured by a run.
"""

import math
from typing import NamedTuple

import numpy as np

from dog_mpi.comm.codecs import make_codec
from dog_mpi.config import Config, ResolvedConfig
from dog_mpi.engine.setup.distribution import plan_layout
from dog_mpi.errors import InputError
from dog_mpi.graphs.layout import Layout, times_used
from dog_mpi.learning.algorithms import find_algorithm

ASSUMPTION = "every node sends one message to each neighbour in each exchange"


class Forecast(NamedTuple):
    layout: Layout
    row_bytes: int
    every: int
    steps: int

    def exchanges(self, rounds: int) -> list[int]:
        """Over each graph of the sequence."""
        return times_used(rounds // self.every * self.steps, len(self.layout.messages))

    def messages(self, rounds: int) -> int:
        return int(np.dot(self.exchanges(rounds), self.layout.messages))

    def mpi_bytes(self, rounds: int) -> int:
        rows = [int(pairs[:, 2].sum()) for pairs in self.layout.rank_traffic]
        return sum(count * sent for count, sent in zip(self.exchanges(rounds), rows, strict=True)) * self.row_bytes


def forecast(config: ResolvedConfig, ranks: int, parameters: int) -> Forecast:
    if not 1 <= ranks <= config.nodes:
        raise InputError(f"--ranks must be from 1 to the {config.nodes} nodes, not {ranks}")
    codec = make_codec(config.gossip, find_algorithm(config).row_width(parameters), config.seed, np.arange(0))
    return Forecast(plan_layout(config, ranks)[0], codec.row_bytes, config.gossip.every, config.gossip.steps)


def projected_seconds(
    plan: Forecast, config: Config, ranks: int, rounds: int, latency: float, bandwidth: float
) -> float:
    """An exchange lasts as long as the busiest rank needs to send, or to receive, its messages one after another."""
    if plan.layout.graph["name"] == "all-reduce" and config.gossip.codec == "none":
        return rounds * math.ceil(math.log2(ranks)) * (latency + plan.row_bytes / bandwidth)  # Recursive doubling.
    seconds = 0.0
    for exchanges, pairs in zip(plan.exchanges(rounds), plan.layout.rank_traffic, strict=True):
        costs = latency + pairs[:, 2] * plan.row_bytes / bandwidth
        seconds += exchanges * max(np.bincount(ends, costs, ranks).max() for ends in pairs[:, :2].T)
    return float(seconds)
