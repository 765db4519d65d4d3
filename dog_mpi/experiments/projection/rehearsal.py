"""The channels that an algorithm opens, found by building it for one node that has no neighbours. Needs no MPI."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from dog_mpi.arrays import Array, RowType, Shape
from dog_mpi.comm.codecs import CodecChoice, make_codec, with_codec
from dog_mpi.config import ResolvedConfig
from dog_mpi.graphs.edges import HostedEdges
from dog_mpi.learning.algorithms import find_algorithm
from dog_mpi.learning.context import Context

if TYPE_CHECKING:
    from dog_mpi.comm.gossip import Gossip
    from dog_mpi.kernels import Clock

ROUNDS = 60  # A multiple of the usual short periods.


class ModelSize(NamedTuple):
    features: int
    parameters: int
    row_type: RowType
    statistics: int  # The running means and variances of a module.
    layer_shapes: list[Shape] | None = None  # Runs before 0.7.0 did not record them.


@dataclass
class LoneChannel:
    """A channel on which W is the identity, and which counts its sends."""

    width: int
    row_bytes: int
    is_partial: bool
    is_by_edge: bool = False
    sends: int = 0
    _sent: Array | float = 0.0
    talks = True

    def adopt(self, values: Array) -> Array:
        return values

    def send(self, values: Array, where: Array | None = None) -> Array:
        self.sends, self._sent = self.sends + 1, values
        return values

    def mix(self, out: Array, gradient: Array | None = None, step: float = 0.0) -> None:
        out[:] = self._sent if gradient is None else self._sent - step * gradient

    def receive(self, out: Array) -> Array:
        return np.zeros(len(out))


class Rehearsal:
    """It is the algorithm's gossip handle. Channels are opened in `__init__`, so `channels` has them all at once."""

    talks = True

    def __init__(self, config: ResolvedConfig, model: ModelSize, rho: float | None) -> None:
        features, parameters, self._row_type, _, shapes = model
        self._config, self._clock, chosen = config, SimpleNamespace(round=0), find_algorithm(config)
        self.channels: list[LoneChannel] = []
        first = self.open(chosen.row_width(parameters))
        self.send, self.mix, self.adopt = first.send, first.mix, first.adopt
        start, clock = np.zeros(parameters, self._row_type), cast("Clock", self._clock)
        edges = HostedEdges(np.arange(1), config.nodes, []) if chosen.audience.uses_edges else None
        context = Context(config, np.arange(1), rho, features, start, clock, _evaluate, self._row_type, shapes, edges)
        self._algorithm = chosen.build(start[None].copy(), cast("Gossip", self), context)
        self.sends_every = self._algorithm.sends_every

    def open(
        self, width: int, *, partial: bool = False, codec: CodecChoice = None, start: Array | None = None
    ) -> LoneChannel:
        keys = with_codec(self._config.gossip, codec)
        row_bytes = make_codec(keys, int(width), self._config.seed, np.arange(0), self._row_type).row_bytes
        self.channels.append(LoneChannel(int(width), row_bytes, partial))
        return self.channels[-1]

    def open_edges(self, width: int, *, codec: CodecChoice = None) -> LoneChannel:
        (channel := self.open(width, codec=codec)).is_by_edge = True
        return channel

    def mean(self, values: Array, out: Array | None = None) -> Array:
        return np.positive(values[0], out)

    def sends_per_round(self) -> list[float]:
        """On each channel, in some of the rounds in which the algorithm may send, on made-up gradients."""
        random, algorithm, every = np.random.default_rng(0), self._algorithm, self.sends_every
        totals = [0]
        with np.errstate(all="ignore"):
            for self._clock.round in range(every, every * ROUNDS + 1, every):
                algorithm.share()
                algorithm.learn(np.asarray(random.normal(size=algorithm.models.shape), self._row_type), 0.01)
                totals.append(sum(channel.sends for channel in self.channels))
        self.busy_share = np.count_nonzero(np.diff(totals)) / ROUNDS  # Of those rounds, the share with any send.
        return [channel.sends / ROUNDS for channel in self.channels]


def _evaluate(points: Array, losses: Array, gradient: Array) -> None:
    losses[:], gradient[:] = 1 + (points * points).sum(axis=-1) / 2, points
