"""Brings what earlier releases stored of a run's state to today's form, which is all that other code knows.

Format 1 counted no traffic. Format 2 gave each exchange in flight arrays of its own. Format 3 kept other times of the
access lines. Format 4 had the whole ledger in its manifest, all ranks' files in one folder, and the seconds among the
losses. Up to release 0.6.0, a user's algorithm could mix in a later round than it sent, and `trust` had no
recent sums.
"""

import json
import math
import re
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.ledger import NO_ENTRIES, PURPOSES
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.storage.checkpoints import Checkpoints, Snapshot
from dog_mpi.errors import InputError, on_every_rank
from dog_mpi.graphs.layout import Layout, times_used
from dog_mpi.support.plugins import is_plugin

FLIGHT = re.compile(r"(channel\.\d+)\.\d+\.round")  # In format 2.
TRUSTS_SUMS = re.compile(r"(channel\.\d+\.rule\.)(\d+\.)sums")
SECONDS_COLUMN = 4
COUNTED_MIXES = (
    "its algorithm went by the number of its mixes, and not by rounds, as only releases up to 0.6.0 allow. Now every "
    "send has one mix in the same round, and share or gossip.delay lets exchanges overlap. Nothing is lost: go on with "
    "the release that stored it"
)
CANNOT_RESUME = f"cannot resume the run: {COUNTED_MIXES}, or give its folder as start_from to a new run"


def upgraded(snapshot: Snapshot, team: Team, config: Config, loop: RoundLoop, layout: Layout | None) -> Snapshot:
    """All ranks call it together. It refuses a checkpoint from which the run would go on with other numbers."""
    if has_counted_mixes(snapshot.nodes):
        raise on_every_rank(InputError(CANNOT_RESUME))
    snapshot.nodes = upgraded_state(snapshot.nodes, keeps_rules=True)
    if "simulation.on_lines" in snapshot.root:  # The seconds that each line had needed in all. It is free no sooner.
        snapshot.root["simulation.lines_free"] = snapshot.root.pop("simulation.on_lines")
    if snapshot.version == 1:
        exchanges = team.broadcast(team.on_root_with(layout, partial(_add_traffic, snapshot, config, loop)))
        snapshot.nodes["channel.0.exchanges"] = np.array(exchanges)
    if snapshot.root and snapshot.version < 5:
        _separate_seconds(snapshot.root)
        snapshot.root |= _ledger_as_array(snapshot.root["ledger"])
    return snapshot


def _separate_seconds(root: dict[str, Any]) -> None:
    """They were a column of the losses' curve, and nothing but the held-out scores could be told apart in them."""
    for part in ("rows", "latest"):
        losses, tests = root[f"curve.{part}"], root.get(f"held_out.seconds.{part}")
        seconds = losses[..., SECONDS_COLUMN] - (0 if tests is None else tests[..., 1])
        root[f"time.{part}"] = np.stack([losses[..., 0], seconds], axis=-1)
        root[f"curve.{part}"] = np.delete(losses, SECONDS_COLUMN, axis=-1)
    root["time.stride"] = root["curve.stride"]
    root["seconds"] = {"learning": float(seconds), "loop": float(seconds), "test": 0.0 if tests is None else tests[1]}


def _ledger_as_array(listed: list[list[Any]]) -> dict[str, Any]:
    """Rank 0 goes on holding these entries, as it does those of the rooted collectives."""
    rows, sizes = [], Counter[str]()
    for purpose, sender, receiver, within_host, size, messages in listed:
        rows.append([sender, PURPOSES.index(purpose), receiver, within_host, size, messages])
        sizes[purpose] += size
    return {"ledger": np.array(rows or NO_ENTRIES, dtype=np.int64), "rooted_bytes": sizes}


def has_counted_mixes(state: dict[str, Array]) -> bool:
    """Whether the algorithm had overlapped its exchanges, or had declared that gossip.every counts its mixes."""
    return bool(state.get("channel.overlap.counts_mixes", False))


def upgraded_state(stored: dict[str, Array], keeps_rules: bool = False) -> dict[str, Array]:
    """What `RoundLoop.save` gave for a checkpoint, a run's models or a saved Learner.

    Only a run that resumes `keeps_rules` as they were when it began.
    """
    state = {name: array for name, array in stored.items() if not name.startswith("channel.overlap.")}
    flights = Counter(found[1] for name in state if (found := FLIGHT.fullmatch(name)))
    for channel, count in flights.items():
        places = [
            [int(state.pop(f"{channel}.{at}.{part}")) for part in ("graph", "round", "use")] for at in range(count)
        ]
        state[f"{channel}.flights"] = np.array(json.dumps(places))
        for part in ("encoded", "senders"):
            state[f"{channel}.{part}"] = np.stack([state.pop(f"{channel}.{at}.{part}") for at in range(count)], axis=1)
    for name, array in stored.items():
        if found := TRUSTS_SUMS.fullmatch(name):
            rule, graph = found.groups()
            state.setdefault(f"{rule}{graph}recent_sums", np.zeros_like(array))
            state.setdefault(f"{rule}recent_squares", stored[f"{rule}squared_radii"])
            state[f"{rule}has_recent"] = stored.get(f"{rule}has_recent", np.array(False)) | np.array(not keeps_rules)
    return state


def upgraded_models(stored: dict[str, Array], checkpoints: Checkpoints, rounds: int, every: int) -> dict[str, Array]:
    """The state in the models' files of a run that played so many rounds. All ranks call it together."""
    if "channel.0.exchanges" not in stored:  # Format 1 kept further state only in the checkpoints of a stopped run.
        stopped = checkpoints.restore()
        stored = stored | (stopped.nodes if stopped.round == rounds else {})
        stored["channel.0.exchanges"] = np.array(rounds // every)
    return upgraded_state(stored)


# Format 1


def _add_traffic(snapshot: Snapshot, config: Config, loop: RoundLoop, layout: Layout) -> int:
    """Returns the exchanges so far."""
    root, row_bytes = snapshot.root, loop.channels.opened[0].row_bytes
    rounds = np.append(root["curve.rows"][:, 0], snapshot.round).astype(np.int64)
    charged = rounds // config.gossip.every
    exchanges = _rehearsed(loop, config.gossip.every, rounds) if is_plugin(config.algorithm.name) else charged
    messages = sum(map(np.multiply, times_used(exchanges, len(layout.messages)), layout.messages))
    # The ledger charged one exchange to every round that talks.
    share = exchanges[-1] / max(charged[-1], 1)
    root["ledger"] = [
        [*entry[:4], *(round(share * amount) for amount in entry[4:])] if entry[0] == "models" else entry
        for entry in root["ledger"]
    ]
    rows = np.column_stack([rounds, messages, messages * row_bytes, np.full(len(rounds), math.nan)])
    rows[rounds == snapshot.round, 3] = sum(entry[4] for entry in root["ledger"] if entry[0] == "models")
    by_channel = np.zeros((len(loop.channels.meters), 2), dtype=np.int64)
    by_channel[-1 if loop.channels.takes_mean else 0] = rows[-1, 1:3]
    root |= {"traffic.rows": rows[:-1], "traffic.latest": rows[-1], "traffic.stride": root["curve.stride"]}
    root |= {"channels": by_channel.tolist(), "lost_messages": 0}
    return int(exchanges[-1])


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
            raise InputError(CANNOT_RESUME)
        self.unmixed = values
        return values

    def adopt(self, values: Array) -> Array:
        return values

    def mix(self, out: Array, gradient: Array | None = None, step: float = 0.0) -> None:
        if self.unmixed is None:
            raise InputError(CANNOT_RESUME)
        out[:], self.unmixed = self.unmixed, None
        self.exchanges, self.mixes = self.exchanges + self.talks, self.mixes + 1

    def mean(self, values: Array) -> Array:
        self.exchanges += 1
        return values[0]


def _rehearsed(loop: RoundLoop, every: int, rounds: Array) -> Array:
    """The exchanges up to these rounds. A user's algorithm has the same schedule at every node, and for any data."""
    gossip: Any = _CountingGossip(every)
    zeros = np.zeros((2, 1, loop.models.rows.shape[1]))
    algorithm, done, counts = loop.chosen.build(zeros[0], gossip, loop.algorithm.context), 0, []
    gossip.exchanges = 0  # A mean in `__init__` is set-up.
    with np.errstate(all="ignore"):
        for until in rounds.tolist():
            for _ in range(done, until):
                algorithm.share()
                algorithm.learn(zeros[1], 1.0)
                if gossip.unmixed is not None:
                    raise InputError(CANNOT_RESUME)
            done = until
            counts.append(gossip.exchanges)
    return np.array(counts)
