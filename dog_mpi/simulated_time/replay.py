"""Replays what the channels did, to find each node's simulated time."""

import json
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array, prefixed, under
from dog_mpi.comm.faults import Faults
from dog_mpi.comm.transcript import Event, ExchangeKey, MeanOverNodes, Mix, Send
from dog_mpi.config.schema import NetworkKeys
from dog_mpi.kernels import draw_uniform, time_messages, wait_for_arrivals
from dog_mpi.kernels.definitions.simulated_time import OF_SLOWEST, Cost
from dog_mpi.kernels.threefry import Purpose, standard_normal
from dog_mpi.simulated_time.link_state import (
    FROM_SERVER,
    TO_SERVER,
    AccessLines,
    Arrivals,
    Durations,
    FixedLinks,
    FreshLinks,
    Messages,
)
from dog_mpi.simulated_time.slowest import columns_of, find_slowest, go_between
from dog_mpi.support.memory import keep_freed_memory

HEADER_BYTES = 1
STATE = ("times", "paths", "computing")


class Step(NamedTuple):
    round: int
    is_computing: bool  # Otherwise the nodes waited.
    times: Array  # Theirs after it.


class Replay:
    """It has all nodes, and is kept by rank 0 alone. So its numbers cannot depend on the ranks."""

    def __init__(
        self,
        keys: NetworkKeys,
        nodes: int,
        seed: int,
        faults: Faults,
        links: FixedLinks | FreshLinks,
        for_means: FixedLinks | None,
    ) -> None:
        """`for_means` are the links to the server, for an algorithm that takes means beside its gossip on `links`."""
        keep_freed_memory()
        self.links, self._for_means = links, for_means
        self._ids, self._seed, self._faults = np.arange(nodes), seed, faults
        self._compute, self._access = np.full(nodes, keys.compute or 0.0), np.full(nodes, keys.access or np.inf)
        self._log_deviation = math.sqrt(math.log1p((keys.jitter or 0) ** 2))
        self._usual_durations: dict[object, Durations] = {}  # By graph and size, where all edges carry a row.
        self._in_flight: dict[ExchangeKey, Arrivals] = {}
        self.slowest = find_slowest(links, self._compute, self._access)
        access_columns = columns_of(Cost.ACCESS, np.isin(self._ids, self.slowest[Cost.ACCESS]))
        self._lines = AccessLines(access_columns, np.zeros((2, nodes)))
        self.times, self.computing = np.zeros(nodes), np.zeros(nodes)
        self.paths = np.zeros((nodes, 2 * len(Cost)))  # The nodes' critical paths, as the kernels define them.
        self.watched = range(0)  # For a timeline: the rounds whose `steps` are kept, after the times at their start.
        self.steps: list[Step] = []

    def play(self, events: list[Event], rounds: range) -> Array:
        """Returns the run's time after each of the rounds. The events' `senders` must cover all nodes."""
        upcoming, after_rounds = deque(events), np.empty(len(rounds))
        for place, round in enumerate(rounds):
            if not self.steps and round in self.watched:
                self.steps.append(Step(round, False, self.times.copy()))
            while upcoming and (upcoming[0].round, upcoming[0].is_after_scoring) < (round, True):
                self._follow(upcoming.popleft())
            self._score(round)
            while upcoming and upcoming[0].round == round:
                self._follow(upcoming.popleft())
            after_rounds[place] = self.times[self.times.argmax()]  # `max` takes three times as long on few nodes.
        return after_rounds

    def _score(self, round: int) -> None:
        seconds = self._compute
        if deviation := self._log_deviation:  # The times are log-normal, with network.compute as their mean.
            draw_uniform(draws := np.empty((len(self._ids), 4)), self._ids, round, self._seed, Purpose.JITTER)
            normal = standard_normal(draws[:, 0], draws[:, 1])
            seconds = seconds * np.exp(deviation * normal - deviation**2 / 2)
        self.times += seconds
        self.computing += seconds
        self.paths[:, Cost.COMPUTE] += seconds
        for node in self.slowest[Cost.COMPUTE]:
            self.paths[node, OF_SLOWEST + Cost.COMPUTE] += seconds[node]
        if round in self.watched:
            self.steps.append(Step(round, True, self.times.copy()))

    def _follow(self, event: Event) -> None:
        action = event.action
        if isinstance(action, Send):
            self._in_flight[action.key] = self._send(
                self.links, event.round, action.number, action.row_bytes, action.senders
            )
        elif isinstance(action, MeanOverNodes):
            for turn in (TO_SERVER, FROM_SERVER):
                arrived = self._send(self._for_means or self.links, event.round, turn, action.row_bytes)
                wait_for_arrivals(self.times, self.paths, *arrived)
        # An exchange is not in flight if it was sent in the run that this one starts from.
        elif isinstance(action, Mix) and (arrivals := self._in_flight.pop(action.key, None)):
            wait_for_arrivals(self.times, self.paths, *arrivals)
        if self.steps and event.round in self.watched and not isinstance(action, Send):
            self.steps.append(Step(event.round, False, self.times.copy()))

    def _send(
        self, links: FixedLinks | FreshLinks, round: int, turn: int, row_bytes: int, senders: Array | None = None
    ) -> Arrivals:
        """`turn` counts through the sequence of graphs."""
        messages, graphs = links.messages(turn), links.graphs
        is_usual = senders is None and not self._faults.silences_links
        key = (links, turn % graphs, row_bytes) if graphs and is_usual else None
        if (durations := self._usual_durations.get(key)) is None:
            sizes = np.full(len(self._ids), float(row_bytes))
            sizes = sizes if senders is None else HEADER_BYTES + sizes * senders
            durations = self._durations(messages, sizes, turn, round)
            if key:
                self._usual_durations[key] = durations
        return links.carry(self.times, self.paths, messages, durations, self._lines)

    def _durations(self, messages: Messages, sizes: Array, turn: int, round: int) -> Durations:
        """`sizes` has the bytes of each node's message."""
        senders, receivers = messages.senders, messages.receivers
        is_sent = np.ones(len(senders), dtype=bool)
        if self._faults.silences_links:
            is_sent = ~self._faults.is_silent(senders.astype(np.int64), receivers.astype(np.int64), round)
        link_columns = np.array([self._link_columns(messages, cost) for cost in (Cost.LATENCY, Cost.BANDWIDTH)])
        nodes = sizes, self._access, self._lines.columns
        found = Durations(*time_messages(*nodes, senders, receivers, messages.seconds_per_byte, link_columns, is_sent))
        if self.links.graphs == 1 and not (self._faults.silences_links or self._for_means):
            found.on_lines[:] = 0  # Each link outlasts its lines, so following those would only take time.
        return found

    def _link_columns(self, messages: Messages, cost: Cost) -> Array:
        return columns_of(cost, go_between(messages, self.slowest[cost]))

    def save(self) -> dict[str, Array]:
        saved = {name: getattr(self, name) for name in STATE} | {"lines_free": self._lines.free}
        saved["in_flight"] = np.array(json.dumps(list(self._in_flight)))
        for part in Arrivals._fields:
            saved[f"in_flight.{part}"] = np.array([getattr(one, part) for one in self._in_flight.values()])
        saved |= prefixed("for_means.", self._for_means.save() if self._for_means else {})
        return saved | prefixed("links.", self.links.save())

    def restore(self, saved: dict[str, Array]) -> None:
        for name in STATE:
            getattr(self, name)[:] = saved[name]
        self._lines.free[:] = saved["lines_free"]
        keys, parts = json.loads(str(saved["in_flight"])), (saved[f"in_flight.{part}"] for part in Arrivals._fields)
        self._in_flight = {tuple(key): Arrivals(*own) for key, *own in zip(keys, *parts, strict=True)}
        self.links.restore(under("links.", saved))
        if self._for_means:
            self._for_means.restore(under("for_means.", saved))
