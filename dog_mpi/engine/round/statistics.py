"""Mixes the running statistics of a module, such as those of batch normalisation."""

from typing import TYPE_CHECKING

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import GossipKeys
from dog_mpi.engine.round.stages import RoundCalls, Stage
from dog_mpi.learning.rules import rule_class

if TYPE_CHECKING:  # Forecasts load no MPI.
    from dog_mpi.engine.round.round_loop import RoundLoop

CHANNEL = "statistics"


def codec_of_statistics(of_models: str) -> str:
    return "none" if of_models == "none" else "float32"  # Others could ruin a variance.


def mixed_statistics(keys: GossipKeys, loop: "RoundLoop") -> Stage | None:
    if not (len(loop.family.statistics) and loop.channels.talks_every):
        return None
    if rule_class(keys.rule).keeps_records and loop.chosen.audience.uses_graph:
        loop.notes.append(f"gossip.rule={keys.rule} judges only models, so each node kept its statistics")
        return None
    return MixedStatistics(keys.codec, loop)


class MixedStatistics(Stage):
    """After a round in which the algorithm averaged models or made an exchange, the statistics go that way, once."""

    def __init__(self, codec: str, loop: "RoundLoop") -> None:
        family, channels = loop.family, loop.channels
        self._buffers, self._places, self._channels = loop.buffers, family.statistics, channels
        self._is_variance = np.isin(family.statistics, family.variances)
        self._codec = codec_of_statistics(codec)
        # Weights on a directed graph do not add up to 1 at the receiver, so a last column finds their sum.
        self._rows = np.ones((len(loop.buffers), len(self._places) + loop.hosting.is_directed))
        if not channels.takes_only_means:
            self._channel = channels.open(self._rows.shape[1], choice=self._codec, name=CHANNEL)

    def around(self, calls: RoundCalls) -> RoundCalls:
        return calls.preceded(self._count).followed(self._mix)

    def _count(self) -> None:
        self._before = self._channels.uses()

    def _mix(self) -> None:
        if (uses := self._channels.uses()) == self._before:
            return
        own = self._buffers.take(self._places, 1)
        mixed = self._channels.mean(own, self._codec) if uses[1] > self._before[1] else self._gossiped(own)
        is_spoilt = self._is_variance & ~(mixed > 0)  # As by an old row under gossip.delay, or by a lie.
        self._buffers[:, self._places] = np.where(is_spoilt, own, mixed)

    def _gossiped(self, own: Array) -> Array:
        rows, width = self._rows, own.shape[1]
        rows[:, :width], rows[:, width:] = own, 1
        self._channel.send(rows)
        self._channel.mix(rows)
        return rows if rows.shape[1] == width else rows[:, :width] / rows[:, width:]
