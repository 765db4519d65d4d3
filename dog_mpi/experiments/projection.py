"""What a config would send, and how long that would take, without running it."""

import math
from typing import NamedTuple

import numpy as np

from dog_mpi.comm.codecs import make_codec
from dog_mpi.config import Config
from dog_mpi.engine.layout import Layout, plan_layout
from dog_mpi.errors import InputError
from dog_mpi.learning.algorithms import find_algorithm


class Projection(NamedTuple):
    layout: Layout
    mpi_bytes: int
    seconds: float


def plan_traffic(config: Config, ranks: int, parameters: int) -> tuple[Layout, int]:
    """The layout, and the bytes of one message."""
    if not 1 <= ranks <= (config.nodes or 0):
        raise InputError(f"--ranks must be from 1 to the {config.nodes} nodes, not {ranks}")
    width = parameters + find_algorithm(config.algorithm)[0].extra_columns
    return plan_layout(config, ranks)[0], make_codec(config.gossip, width, config.seed, np.arange(0)).row_bytes


def project_time(
    config: Config, ranks: int, rounds: int, parameters: int, latency: float, bandwidth: float
) -> Projection:
    """An exchange lasts as long as the busiest rank needs to send, or to receive, its messages one after another."""
    layout, row_bytes = plan_traffic(config, ranks, parameters)
    seconds = 0.0
    for exchanges, pairs in zip(layout.exchanges(rounds), layout.rank_traffic, strict=True):
        costs = latency + pairs[:, 2] * row_bytes / bandwidth
        seconds += exchanges * max(np.bincount(ends, costs, ranks).max() for ends in pairs[:, :2].T)
    if layout.graph["name"] == "all-reduce" and config.gossip.codec == "none":
        seconds = rounds * math.ceil(math.log2(ranks)) * (latency + row_bytes / bandwidth)  # Recursive doubling.
    return Projection(layout, layout.models_between_ranks(rounds) * row_bytes, float(seconds))
