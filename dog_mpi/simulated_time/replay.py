"""Replays what the channels did, to find each node's simulated time."""

import json
import math
from collections import deque

import numpy as np

from dog_mpi.arrays import Array, prefixed, under
from dog_mpi.comm.faults import Faults
from dog_mpi.comm.trace import Event, ExchangeKey, MeanOverNodes, Mix, Send
from dog_mpi.config import ResolvedConfig
from dog_mpi.kernels import draw_uniform, wait_for_arrivals
from dog_mpi.kernels.definitions.simulated_time import Cause
from dog_mpi.kernels.threefry import Purpose
from dog_mpi.simulated_time.links import FROM_SERVER, TO_SERVER, Arrivals, Durations, FixedLinks, MatchedLinks, Messages

HEADER_BYTES = 1


class Replay:
    """It has all nodes, and is kept by rank 0 alone. So its numbers cannot depend on the ranks."""

    def __init__(self, config: ResolvedConfig, links: FixedLinks | MatchedLinks) -> None:
        keys, nodes = config.network, config.nodes
        self.links, self._seed, self._ids = links, config.seed, np.arange(nodes)
        self._compute, self._access = np.full(nodes, keys.compute or 0.0), np.full(nodes, keys.access or np.inf)
        self._log_deviation = math.sqrt(math.log1p((keys.jitter or 0) ** 2))
        self._faults = Faults(config.faults, config.seed)
        self._usual_durations: dict[tuple[int, int], Durations] = {}  # By graph and size, if all edges carry a row.
        self._in_flight: dict[ExchangeKey, Arrivals] = {}
        self.times, self.computing = np.zeros(nodes), np.zeros(nodes)
        self.waits = np.zeros(len(Cause) * links.count)  # For each link and Cause; see `wait_for_arrivals`.

    def play(self, events: list[Event], rounds: range) -> Array:
        """Returns the run's time after each of the rounds. The events' `senders` must cover all nodes."""
        upcoming, times = deque(events), np.empty(len(rounds))
        for place, round in enumerate(rounds):
            while upcoming and (upcoming[0].round, upcoming[0].is_after_scoring) < (round, True):
                self._follow(upcoming.popleft())
            seconds = self._compute_seconds(round)
            self.times += seconds
            self.computing += seconds
            while upcoming and upcoming[0].round == round:
                self._follow(upcoming.popleft())
            times[place] = self.times.max()
        return times

    def _compute_seconds(self, round: int) -> Array:
        """Under jitter they are log-normal, with network.compute as their mean."""
        if not (deviation := self._log_deviation):
            return self._compute
        draw_uniform(draws := np.empty((len(self._ids), 4)), self._ids, round, self._seed, Purpose.JITTER)
        normal = np.sqrt(-2 * np.log(draws[:, 0])) * np.cos(2 * np.pi * draws[:, 1])
        return self._compute * np.exp(deviation * normal - deviation**2 / 2)

    def _follow(self, event: Event) -> None:
        action = event.action
        if isinstance(action, Send):
            self._in_flight[action.key] = self._send(event.round, action.number, action.row_bytes, action.senders)
        elif isinstance(action, MeanOverNodes):
            for graph in (TO_SERVER, FROM_SERVER):
                wait_for_arrivals(self.times, *self._send(event.round, graph, action.row_bytes), self.waits)
        # An exchange is not in flight if it has been mixed before, or was sent in the run that this one starts from.
        elif isinstance(action, Mix) and (arrivals := self._in_flight.pop(action.key, None)):
            wait_for_arrivals(self.times, *arrivals, self.waits)

    def _send(self, round: int, exchange: int, row_bytes: int, senders: Array | None = None) -> Arrivals:
        messages, turns = self.links.messages(exchange), self.links.turns
        if self._faults.silences_links:
            ends = messages.senders.astype(np.int64), messages.receivers.astype(np.int64)
            messages = messages.only(np.flatnonzero(~self._faults.is_silent(*ends, round)))
        if senders is not None:
            durations = self._durations(messages, (HEADER_BYTES + float(row_bytes) * senders)[messages.senders])
        elif turns is None or self._faults.silences_links:
            durations = self._durations(messages, np.full(len(messages.senders), float(row_bytes)))
        else:
            if (key := (exchange % turns, row_bytes)) not in self._usual_durations:
                self._usual_durations[key] = self._durations(messages, np.full(len(messages.senders), float(row_bytes)))
            durations = self._usual_durations[key]
        return self.links.carry(self.times, messages, durations)

    def _durations(self, messages: Messages, sizes: Array) -> Durations:
        """Each message takes as long as its link, its sender's line or its receiver's line needs, if that is longer."""
        seconds, limits = sizes * messages.seconds_per_byte, np.full(len(sizes), Cause.BANDWIDTH, dtype=np.uint8)
        for cause, ends in ((Cause.SENDERS_ACCESS, messages.senders), (Cause.RECEIVERS_ACCESS, messages.receivers)):
            on_line = (np.bincount(ends, sizes, len(self._access)) / self._access)[ends]
            limits[on_line > seconds], seconds = cause, np.maximum(seconds, on_line)
        return Durations(seconds, limits)

    def save(self) -> dict[str, Array]:
        saved = {"times": self.times, "computing": self.computing, "waits": self.waits}
        saved["in_flight"] = np.array(json.dumps(list(self._in_flight)))
        for part in Arrivals._fields:
            saved[f"in_flight.{part}"] = np.array([getattr(one, part) for one in self._in_flight.values()])
        return saved | prefixed("links.", self.links.save())

    def restore(self, saved: dict[str, Array]) -> None:
        self.times[:], self.computing[:], self.waits[:] = saved["times"], saved["computing"], saved["waits"]
        keys, parts = json.loads(str(saved["in_flight"])), (saved[f"in_flight.{part}"] for part in Arrivals._fields)
        self._in_flight = {tuple(key): Arrivals(*own) for key, *own in zip(keys, *parts, strict=True)}
        self.links.restore(under("links.", saved))
