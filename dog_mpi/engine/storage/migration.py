"""Checkpoints of format 1, which counted no traffic, brought up to the present format."""

import math
from functools import partial
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.graphs.layout import Layout, times_used
from dog_mpi.support.plugins import is_plugin


def upgraded(snapshot: Snapshot, team: Team, config: Config, loop: RoundLoop, layout: Layout | None) -> Snapshot | None:
    """None if the algorithm's exchanges overlap, since format 1 did not hold the last send."""
    # The queued route reads format 2's exchanges in flight itself, and the losses do without the marks of format 4.
    if snapshot.version > 1:
        return snapshot
    counts = team.broadcast(team.on_root_with(layout, partial(_add_traffic, snapshot, config, loop)))
    if counts is None:
        return None
    for name, count in zip(("0.exchanges", "overlap.sends", "overlap.mixes"), counts, strict=True):
        snapshot.nodes[f"channel.{name}"] = np.array(count)
    return snapshot


def _add_traffic(snapshot: Snapshot, config: Config, loop: RoundLoop, layout: Layout) -> tuple[int, int, int] | None:
    """Returns the exchanges, sends and mixes so far."""
    root, row_bytes = snapshot.root, loop.channels.opened[0].row_bytes
    rounds = np.append(root["curve.rows"][:, 0], snapshot.round).astype(np.int64)
    charged = rounds // config.gossip.every
    exchanges, mixes = charged, snapshot.round
    if is_plugin(config.algorithm.name):
        gossip = _CountingGossip(config.gossip.every)
        try:
            exchanges = _rehearsed(loop, gossip, rounds)
        except _OverlapError:
            return None
        mixes = gossip.mixes
    messages = sum(map(np.multiply, times_used(exchanges, len(layout.messages)), layout.messages))
    # The ledger charged one exchange to every round that talks.
    share = exchanges[-1] / max(charged[-1], 1)
    root["ledger"] = [
        [*entry[:4], *(round(share * amount) for amount in entry[4:])] if entry[0] == "models" else entry
        for entry in root["ledger"]
    ]
    rows = np.column_stack([rounds, messages, messages * row_bytes, np.full(len(rounds), math.nan)])
    rows[rounds == snapshot.round, 3] = sum(entry[4] for entry in root["ledger"] if entry[0] == "models")
    totals = rows[-1, 1:3].astype(np.int64).tolist()
    root |= {"traffic.rows": rows[:-1], "traffic.latest": rows[-1], "traffic.stride": root["curve.stride"]}
    root |= {"channels": [[0, 0], totals] if loop.channels.takes_mean else [totals], "lost_messages": 0}
    return int(exchanges[-1]), mixes, mixes


class _OverlapError(Exception):
    """A call was not one of a send and its mix in the same round."""


class _CountingGossip:
    """Stands in for the gossip of one node with no neighbours, and counts the exchanges as format 1 made them."""

    def __init__(self, every: int) -> None:
        self._every, self.mixes, self.exchanges = every, 0, 0
        self.unmixed: Array | None = None

    @property
    def talks(self) -> bool:
        return (self.mixes + 1) % self._every == 0

    def send(self, values: Array) -> Array:
        if self.unmixed is not None:
            raise _OverlapError
        self.unmixed = values
        return values

    def adopt(self, values: Array) -> Array:
        return values

    def mix(self, out: Array, gradient: Array | None = None, step: float = 0.0) -> None:
        if self.unmixed is None:
            raise _OverlapError
        out[:], self.unmixed = self.unmixed, None
        self.exchanges, self.mixes = self.exchanges + self.talks, self.mixes + 1

    def mean(self, values: Array) -> Array:
        self.exchanges += 1
        return values[0]


def _rehearsed(loop: RoundLoop, gossip: Any, rounds: Array) -> Array:
    """A user's algorithm may exchange on any schedule, but on the same one at every node and for any data."""
    zeros = np.zeros((2, 1, loop.models.rows.shape[1]))
    algorithm, done, counts = loop.chosen.build(zeros[0], gossip, loop.algorithm.context), 0, []
    if gossip.mixes or gossip.unmixed is not None:
        raise _OverlapError
    gossip.exchanges = 0  # A mean in `__init__` is set-up.
    with np.errstate(all="ignore"):
        for until in rounds.tolist():
            for _ in range(done, until):
                algorithm.share()
                algorithm.learn(zeros[1], 1.0)
                if gossip.unmixed is not None:
                    raise _OverlapError
            done = until
            counts.append(gossip.exchanges)
    return np.array(counts)
