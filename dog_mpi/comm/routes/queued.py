"""The route that keeps each heard row apart: for delay, faults, partial channels, fresh links, mixing rules and liars.

With q what the neighbours know of each node, and `lag` newer exchanges in flight, mixing by the mean gives

    values[i] + sum over what arrived of W[i,j] (q[j] - q[i]) / (1 + 2 lag)

The divisor keeps old values from making the nodes oscillate, on any graph. Another rule replaces the sum.
A liar's own q[i] is what the neighbours would know if it were honest.
"""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array, prefixed, under
from dog_mpi.comm.exchange import Exchange, Neighbourhood
from dog_mpi.comm.faults import Faults
from dog_mpi.comm.ledger import Purpose, Sent
from dog_mpi.comm.routes.base import Routes
from dog_mpi.comm.routes.mixing_rule import MixingRule
from dog_mpi.comm.trace import Mix, Send, Trace
from dog_mpi.graphs.links import EdgeEnds, Links
from dog_mpi.kernels import Clock, FactoredGradient, Meter, count_flags, descend, pack_rows, unpack_rows
from dog_mpi.kernels.definitions.codecs import Codec
from dog_mpi.kernels.definitions.rules import Heard, edge_owners
from dog_mpi.support.state import DeclaredState

MOST_UNFINISHED = 64  # MPI visits every unfinished exchange at each poll, so thousands of them are slow.

Lie = Callable[[Array], Array]  # From the hosted nodes' rows to those that they send.


class Handling(NamedTuple):
    """What becomes of a channel's rows on their way."""

    delay: int
    faults: Faults | None
    is_partial: bool
    rule: MixingRule
    lie: Lie | None


class Flight:
    """The buffers of one exchange, from its send to its mix. They are then used again."""

    def __init__(self, side: "Side", turn: int, row_bytes: int) -> None:
        self.side, self.round, self.heard = side, 0, side.heard
        self.turn = turn  # The number of its graph in the sequence.
        self.use = 0  # How many exchanges its channel had already made in that round.
        self.encoded = np.zeros((len(side.own), row_bytes), dtype=np.uint8)
        self.truthful = np.zeros_like(self.encoded) if side.has_lies else self.encoded  # As if nobody lied.
        self.outbox = np.zeros((side.links.most_rows[0], row_bytes), dtype=np.uint8)
        self.outgoing = self.outbox  # The rows of it that the exchange's links may fill.
        self.inbox = np.zeros((len(side.received), row_bytes), dtype=np.uint8)
        self.decoded = np.zeros_like(side.own)
        self.present = np.ones(len(side.table), dtype=bool)  # For each row of the table, whether it is in the flight.
        self.senders, self.arriving = self.present[: len(side.own)], self.present[len(side.own) :]
        self.exchange: Exchange | None = None
        if side.neighbourhood:
            self.exchange = Exchange(side.neighbourhood, self.outbox, self.inbox, whole=side.is_whole)


class Side:
    """This rank's side of one graph. The table holds what has arrived, and keeps it for the nodes that do not send."""

    def __init__(self, links: Links, width: int, is_whole: bool, has_lies: bool) -> None:
        hosted = len(links.starts) - 1
        self.is_whole, self.has_lies = is_whole, has_lies
        self.table = np.zeros((hosted + links.most_rows[1], width))
        self.own, self.received = self.table[:hosted], self.table[hosted:]
        self.truthful = np.zeros_like(self.own) if has_lies else self.own
        self.known = np.zeros((hosted, width))  # What each hosted node last sent, though it may still be in flight.
        self.unpacked = np.zeros_like(self.received)
        self.take_links(links)
        self.readers = np.bincount(links.slots[self.is_edge], minlength=len(self.table))
        self.announced = np.ones(len(self.received), dtype=bool)  # The other ranks' `leaving`: the header.
        self.neighbourhood: Neighbourhood | None = None
        self.header: Exchange | None = None
        self.headers: dict[Purpose, int] = {"headers": 0, "setup": 0}  # How many were sent.
        self.idle: list[Flight] = []

    def take_links(self, links: Links) -> None:
        self.is_edge = links.slots != edge_owners(links.starts)  # Not a node's own weight.
        self.links, weights = links, links.weights * self.is_edge
        self.heard = Heard(self.truthful, self.table, links.starts, links.slots, weights)  # If all arrives.
        self.leaving = np.ones(len(links.sent), dtype=bool)  # For each row of a full outbox, whether it is sent now.
        self.sent_ends = np.cumsum(links.sent_counts, dtype=np.int64)
        self.received_ends = np.cumsum(links.received_counts, dtype=np.int64)


class QueuedRoutes(Routes):
    rule: MixingRule

    def __init__(
        self, graphs: list[Links], width: int, meter: Meter, codec: Codec, clock: Clock, handling: Handling
    ) -> None:
        self._delay, self._faults, self._is_partial, self.rule, self._lie = handling
        self._rule_state = DeclaredState(self.rule, len(graphs[0].starts) - 1)
        self._fresh_links = graphs[0].of_exchange
        is_whole = not (self._is_partial or self._fresh_links or (self._faults and self._faults.silences_links))
        self._sides = [Side(links, width, is_whole, self._lie is not None) for links in graphs]
        self._meter, self._codec, self._clock = meter, codec, clock
        self._flights: dict[Flight, None] = {}  # A set, in the order of their sends.
        # A round's second send may carry something else than its first, so each meets an earlier one of its own place.
        self._by_use: dict[int, deque[Flight]] = defaultdict(deque)
        self._latest: deque[Exchange] = deque(maxlen=max(MOST_UNFINISHED, self._delay + 1))
        self._sent: dict[tuple[Purpose, int], list[int]] = {}  # Bytes and messages for each purpose and rank.
        self._trace: Trace | None = None
        self.in_turn = [self]

    def record_in(self, trace: Trace, channel: int) -> None:
        self._trace, self._channel = trace, channel

    def assume_sent(self, row: Array) -> None:
        """Before the first send: as if every node had sent this row."""
        for side in self._sides:
            side.table[:] = side.truthful[:] = side.known[:] = row

    def connect(self, neighbourhoods: list[Neighbourhood]) -> None:
        for side, neighbourhood in zip(self._sides, neighbourhoods, strict=True):
            side.neighbourhood = neighbourhood
            if self._is_partial:
                side.header = Exchange(neighbourhood, side.leaving[:, None], side.announced[:, None], purpose="headers")

    def send(self, values: Array, where: Array | None, number: int, round: int, draw: int) -> Array:
        flight = self._new_flight(number, round, use=draw >> 8)
        self._codec.encode(values, flight.truthful, round, draw)
        if self._lie:
            self._codec.encode(self._lie(values), flight.encoded, round, draw)
        if self._is_partial:
            flight.senders[:] = True if where is None else where
        messages, lost, mpi_rows = self._launch(flight, "models", "headers")
        self._meter.charge(messages, messages * self._codec.row_bytes, mpi_rows * self._codec.row_bytes)
        self.lost_messages += lost
        if self._trace:
            senders = flight.senders.copy() if self._is_partial else None
            self._trace.add(Send((self._channel, flight.round, flight.use), number, self._codec.row_bytes, senders))
        self._values, self._queue = values, self._by_use[flight.use]
        return flight.side.known

    def mix(self, out: Array, gradient: Array | FactoredGradient | None, step: float) -> None:
        # The step is not taken in `out`, which the gradient may still read.
        stepped = self._values if gradient is None or out is self._values else self._values.copy()
        if gradient is not None:
            descend(stepped, gradient, step)
        if stepped is not out:
            out[:] = stepped
        if self._queue[0].round > self._clock.round - self._delay:
            return
        del self._flights[flight := self._queue.popleft()]
        if self._trace:
            self._trace.add(Mix((self._channel, flight.round, flight.use)))
        side = flight.side
        unpack_rows(side.truthful, flight.decoded, flight.senders, packed=False)
        if self._lie:
            self._codec.decode(flight.encoded, flight.decoded)
            unpack_rows(side.own, flight.decoded, flight.senders, packed=False)
        if flight.exchange:
            flight.exchange.wait()
            self._codec.decode(flight.inbox, side.unpacked)
            unpack_rows(side.received, side.unpacked, flight.arriving, packed=True)
        self.rule.add_pull(out, flight.heard, flight.turn % len(self._sides), 1 / (1 + 2 * len(self._flights)))
        side.idle.append(flight)

    def _new_flight(self, number: int, round: int, use: int) -> Flight:
        side = self._sides[turn := number % len(self._sides)]
        flight = side.idle.pop() if side.idle else Flight(side, turn, self._codec.row_bytes)
        flight.round, flight.use = round, use
        if self._fresh_links:
            side.take_links(self._fresh_links(number))
            flight.turn, flight.heard, flight.outgoing = number, side.heard, flight.outbox[: len(side.links.sent)]
        self._flights[flight] = None
        self._by_use[use].append(flight)
        return flight

    def _launch(self, flight: Flight, purpose: Purpose, header_purpose: Purpose) -> tuple[int, int, int]:
        """Returns the messages to hosted nodes, how many of them are lost, and the rows that were handed to MPI."""
        side, links = flight.side, flight.side.links
        messages, lost = links.messages, 0
        if self._faults and links.ends:
            messages, lost = self._strike(flight, self._faults, links.ends)
        if side.header:
            flight.senders.take(links.sent, None, side.leaving, "clip")  # This mode spares a copy.
            side.header.start()
            side.headers[header_purpose] += 1
        self._codec.decode(flight.truthful, flight.decoded)
        unpack_rows(side.known, flight.decoded, flight.senders, packed=False)
        pack_rows(flight.outgoing, flight.encoded, links.sent, side.leaving)
        counts = count_flags(side.leaving, side.sent_ends)
        if side.header:
            side.header.wait()
            flight.arriving[:] = side.announced
        if self._is_partial:
            messages = side.readers.dot(flight.present)
        if exchange := flight.exchange:
            self.is_persistent = exchange.is_persistent
            if side.is_whole:
                exchange.start()
            else:
                exchange.start_some(counts, count_flags(flight.arriving, side.received_ends))
            self._latest.append(exchange)
            if len(self._flights) > len(self._latest) == self._latest.maxlen:
                self._latest[0].wait()
            if any(counts):
                self._count(side, purpose, counts, self._codec.row_bytes)
        return messages, lost, sum(counts)

    def _strike(self, flight: Flight, faults: Faults, ends: EdgeEnds) -> tuple[int, int]:
        """Leave out the weights of what will not arrive, and the rows that no working link needs."""
        side = flight.side
        is_sent = side.is_edge & ~faults.is_silent(ends.senders, ends.receivers, flight.round)
        is_lost = is_sent & faults.is_lost(ends.senders, ends.receivers, flight.round)
        flight.heard = side.heard._replace(weights=side.links.weights * (is_sent & ~is_lost))
        if not side.is_whole:
            flight.arriving[:], side.leaving[:] = False, False
            flight.present[side.links.slots[is_sent]] = True
            side.leaving[ends.outbox_rows[~faults.is_silent(ends.own_senders, ends.far_receivers, flight.round)]] = True
        return int(np.count_nonzero(is_sent)), int(np.count_nonzero(is_lost))

    def _count(self, side: Side, purpose: Purpose, counts: list[int], row_bytes: int) -> None:
        for rank, rows in zip(side.links.destinations, counts, strict=True):
            if rows:
                totals = self._sent.setdefault((purpose, rank), [0, 0])
                totals[0] += rows * row_bytes
                totals[1] += 1

    def sent(self) -> Iterator[Sent]:
        yield from (Sent(*key, *totals) for key, totals in self._sent.items())
        for side in self._sides:
            for rank, rows in zip(side.links.destinations, side.links.sent_counts, strict=True):
                yield from (Sent(purpose, rank, count * rows, count) for purpose, count in side.headers.items())

    def save(self) -> dict[str, Array]:
        saved = prefixed("rule.", self._rule_state.arrays())
        for graph, side in enumerate(self._sides if self._is_partial else []):
            saved |= {f"table.{graph}": side.own} | ({f"truthful.{graph}": side.truthful} if self._lie else {})
        self._wait()  # Some libraries advance an exchange only while it is asked about.
        if self._flights:  # Side by side in three arrays, since each array of a file takes its time.
            places = [(flight.turn, flight.round, flight.use) for flight in self._flights]
            saved["flights"] = np.array(json.dumps(places))
            saved["encoded"] = np.stack([flight.encoded for flight in self._flights], axis=1)
            saved["senders"] = np.stack([flight.senders for flight in self._flights], axis=1)
            if self._lie:
                saved["truthful"] = np.stack([flight.truthful for flight in self._flights], axis=1)
        return saved

    def _wait(self) -> None:
        for flight in self._flights:
            if flight.exchange:
                flight.exchange.wait()

    def restore(self, saved: dict[str, Array]) -> None:
        """Each node's own rows were saved, and are sent again, as set-up, to whichever ranks now need them."""
        self._wait()
        for flight in self._flights:  # Those of `start_from`, which a checkpoint supersedes.
            flight.side.idle.append(flight)
        self._flights.clear()
        self._by_use.clear()
        self._rule_state.restore(under("rule.", saved))
        for graph, side in enumerate(self._sides if self._is_partial else []):
            side.own[:] = saved[f"table.{graph}"]
            side.truthful[:] = side.known[:] = saved.get(f"truthful.{graph}", side.own)
            if side.neighbourhood:
                exchange = Exchange(side.neighbourhood, side.own[side.links.sent], side.received)
                exchange.start()
                exchange.close()
                self._count(side, "setup", side.links.sent_counts, side.own[0].nbytes)
        for at, place in enumerate(json.loads(str(saved.get("flights", "[]")))):
            flight = self._new_flight(*place)
            flight.encoded[:], flight.senders[:] = saved["encoded"][:, at], saved["senders"][:, at]
            flight.truthful[:] = saved.get("truthful", saved["encoded"])[:, at]
            self._launch(flight, "setup", "setup")

    def close(self) -> None:
        flights = [*self._flights, *(flight for side in self._sides for flight in side.idle)]
        for exchange in filter(None, [*(one.exchange for one in flights), *(side.header for side in self._sides)]):
            exchange.close()
