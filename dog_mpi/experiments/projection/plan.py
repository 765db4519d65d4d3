"""The exchanges, messages and bytes of a config."""

from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.wiring import Wiring
from dog_mpi.config import ResolvedConfig
from dog_mpi.engine.setup.distribution import plan_layout
from dog_mpi.errors import InputError
from dog_mpi.experiments.projection.rehearsal import ModelSize, Rehearsal
from dog_mpi.experiments.projection.usage import Usage, assumed_usage, counted_usage, share_of_links_up
from dog_mpi.graphs.layout import Layout, times_used
from dog_mpi.learning.algorithms import find_algorithm
from dog_mpi.results.reading import Result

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
        rate, graphs = self.steps / self.every, len(self.layout.messages)
        sends = rate * sum(one.sends * one.share for one in self.channels)
        size = rate * sum(one.sends * one.share * one.row_bytes for one in self.channels)
        messages = float(np.mean(self.layout.messages))
        within, between = (int(rows.sum()) / graphs for rows in self.rows_of_messages())
        return messages * sends, messages * size, (within + between) * size, between * size

    def mpi_bytes(self, rounds: int, *, across_hosts: bool = False) -> int:
        return round(sum(self._rows(one, rounds, across_hosts) * one.share * one.row_bytes for one in self.channels))

    def header_bytes(self, rounds: int) -> int:
        """A partial channel first tells other ranks, in a byte for each row, whether the row follows."""
        return sum(self._rows(one, rounds, across_hosts=False) for one in self.channels if one.is_partial)

    def rows_of_messages(self) -> tuple[Array, Array]:
        """The rows in each of the ranks' messages within hosts, and between hosts, over all graphs of the sequence."""
        pairs = np.vstack(self.layout.rank_traffic)
        crosses = self._crosses_hosts(pairs)
        return pairs[~crosses, 2], pairs[crosses, 2]

    def _crosses_hosts(self, pairs: Array) -> Array:
        return self.layout.hosts[pairs[:, 0]] != self.layout.hosts[pairs[:, 1]]

    def _rows(self, channel: Usage, rounds: int, across_hosts: bool) -> int:
        traffic = (pairs[self._crosses_hosts(pairs)] if across_hosts else pairs for pairs in self.layout.rank_traffic)
        used = zip(self.exchanges(channel, rounds), traffic, strict=True)
        return sum(count * int(pairs[:, 2].sum()) for count, pairs in used)


def forecast(
    config: ResolvedConfig, ranks: int, ranks_per_host: int, model: ModelSize, run: Result | None = None
) -> Forecast:
    """The ranks fill one host after another. `run` shows how often the algorithm sends."""
    if ranks_per_host < 1:
        raise InputError(f"--ranks-per-host must be at least 1, not {ranks_per_host}")
    if not 1 <= ranks <= config.nodes:
        raise InputError(f"--ranks must be from 1 to the {config.nodes} nodes, not {ranks}")
    if (audience := find_algorithm(config).audience).takes_mean and audience.uses_graph:
        raise InputError(f"there is no forecast for {config.algorithm.name}, which both gossips and takes means")
    hosts = np.arange(ranks) // min(ranks_per_host, ranks)
    layout, gossip = plan_layout(config, hosts, parameters=model.parameters, row_type=model.row_type)[0], config.gossip
    rehearsal = Rehearsal(config, model, layout.rho)
    takes_mean = audience.takes_mean
    counted = counted_usage(run, config.algorithm, rehearsal) if run else None
    channels = counted or assumed_usage(rehearsal, takes_mean)
    if any(one.is_partial for one in channels):
        Wiring.of(config).check_partial_channel(config.algorithm.name)
    used = [one._replace(share=one.share * share_of_links_up(config.faults)) for one in channels if one.sends]
    every = 1 if takes_mean else gossip.every  # A mean is taken whenever the algorithm asks for one.
    return Forecast(layout, used, every, gossip.steps, COUNTED if counted else ASSUMED)
