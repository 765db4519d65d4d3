"""The exchanges, messages and bytes of a config."""

import math
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.codecs import is_verbatim
from dog_mpi.comm.wiring import Wiring
from dog_mpi.config import ResolvedConfig
from dog_mpi.engine.round.statistics import codec_of_statistics
from dog_mpi.engine.setup.distribution import plan_layout
from dog_mpi.errors import InputError
from dog_mpi.experiments.projection.rehearsal import ModelSize, Rehearsal
from dog_mpi.experiments.projection.split_mean import SplitMean
from dog_mpi.experiments.projection.usage import (
    Usage,
    assumed_usage,
    counted_usage,
    share_of_links_up,
    statistics_bytes,
)
from dog_mpi.graphs.layout import Layout, times_used
from dog_mpi.learning.algorithms import find_algorithm
from dog_mpi.results.reading import Result
from dog_mpi.simulated_time.replay import HEADER_BYTES

ASSUMED = "every node sends one message to each neighbour in each exchange"
COUNTED = "each channel is used as often, and by as large a share of the nodes, as in the run"


class Forecast(NamedTuple):
    layout: Layout
    channels: list[Usage]
    every: int
    steps: int
    assumption: str

    def exchanges(self, channel: Usage, rounds: int) -> list[int]:
        """Over each graph of the sequence."""
        return times_used(round(rounds // self.every * channel.sends * self.steps), len(self.layout.messages))

    def each_round(self) -> tuple[float, float, float, float]:
        """The messages, their bytes, and the bytes between ranks and between hosts, in the long run."""
        rates = [self.steps / self.every * one.sends * one.share for one in self.channels]
        size = float(np.dot(rates, [one.row_bytes for one in self.channels]))
        messages, graphs = float(np.mean(self.layout.messages)), len(self.layout.messages)
        sent = [rate / graphs * self.between_ranks(one)[1] for rate, one in zip(rates, self.channels, strict=True)]
        within, between = sum(sent, np.zeros(2)).tolist()
        return messages * sum(rates), messages * size, within + between, between

    def mpi_bytes(self, rounds: int, *, across_hosts: bool = False) -> int:
        within, between = sum((one.share * self._bytes(one, rounds) for one in self.channels), np.zeros(2)).tolist()
        return round(between if across_hosts else within + between)

    def header_bytes(self, rounds: int) -> int:
        """A partial channel first tells other ranks, in a byte for each row, whether the row follows."""
        headers = [one._replace(row_bytes=HEADER_BYTES) for one in self.channels if one.is_partial]
        return round(sum(self._bytes(one, rounds).sum() for one in headers))

    def between_ranks(self, channel: Usage) -> Array:
        """The messages and, in a second row, the bytes of one exchange over each graph: within hosts, and between."""
        return np.sum(self._by_graph(channel), axis=0)

    def traffic(self, channel: Usage) -> list[Array]:
        """The (sender, receiver, rows) between ranks, for each graph."""
        return (channel.is_by_edge and self.layout.edge_traffic) or self.layout.rank_traffic

    def _by_graph(self, channel: Usage) -> list[Array]:
        if channel.split_bytes:
            return [SplitMean(self.layout, channel.row_bytes, channel.split_bytes).between_ranks()]
        found, hosts = [], self.layout.hosts
        for senders, receivers, rows in (pairs.T for pairs in self.traffic(channel)):
            crosses = hosts[senders] != hosts[receivers]
            found.append(np.array([np.bincount(crosses, own, 2) for own in (None, rows * channel.row_bytes)]))
        return found

    def _bytes(self, channel: Usage, rounds: int) -> Array:
        return np.dot(self.exchanges(channel, rounds), [sizes for _, sizes in self._by_graph(channel)])


def forecast(
    config: ResolvedConfig, ranks: int, ranks_per_host: int, model: ModelSize, run: Result | None = None
) -> Forecast:
    """The ranks fill one host after another. `run` shows how often the algorithm sends."""
    if ranks_per_host < 1:
        raise InputError(f"--ranks-per-host must be at least 1, not {ranks_per_host}")
    if not 1 <= ranks <= config.nodes:
        raise InputError(f"--ranks must be from 1 to the {config.nodes} nodes, not {ranks}")
    algorithm = find_algorithm(config)
    if (audience := algorithm.audience).takes_mean and audience.uses_graph:
        raise InputError(f"there is no forecast for {config.algorithm.name}, which both gossips and takes means")
    hosts = np.arange(ranks) // min(ranks_per_host, ranks)
    layout, gossip = plan_layout(config, hosts, parameters=model.parameters, row_type=model.row_type)[0], config.gossip
    rehearsal = Rehearsal(config, model, layout.rho)
    takes_mean = audience.takes_mean
    statistics = statistics_bytes(config, model, layout.graph)
    counted = counted_usage(run, config.algorithm, rehearsal, statistics) if run else None
    channels = counted or assumed_usage(rehearsal, takes_mean, statistics)
    if takes_mean and algorithm.splits_means(row_type := model.row_type):
        channels = [
            one._replace(split_bytes=row_type.itemsize * is_verbatim(codec, row_type))
            for one, codec in zip(channels, (gossip.codec, codec_of_statistics(gossip.codec)), strict=False)
        ]
    if any(one.is_partial for one in channels):
        Wiring.of(config).check_partial_channel(config.algorithm.name)
    used = [
        one._replace(share=one.share * share_of_links_up(config.faults))
        for one in channels
        if one.sends and one.row_bytes
    ]
    every = 1 if takes_mean else gossip.every  # A mean is taken whenever the algorithm asks for one.
    return Forecast(layout, used, math.lcm(every, rehearsal.sends_every), gossip.steps, COUNTED if counted else ASSUMED)
