"""The route that keeps each heard row apart: for delay, faults, partial channels, fresh links, mixing rules and liars.

With q what the neighbours know of each node, and `lag` newer exchanges in flight, mixing by the mean gives

    values[i] + sum over what arrived of W[i,j] (q[j] - q[i]) / (1 + 2 lag)

The divisor keeps old values from making the nodes oscillate, on any graph. Another rule replaces the sum.
A liar's own q[i] is what the neighbours would know if it were honest.
"""

import json
from collections import defaultdict, deque
from functools import partial
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array, RowType, prefixed, under
from dog_mpi.comm.exchange import Exchange, Neighbourhood
from dog_mpi.comm.faults import Faults
from dog_mpi.comm.routes.base import Routes
from dog_mpi.comm.routes.lie import Lie
from dog_mpi.comm.routes.mixing_rule import MixingRule
from dog_mpi.comm.transcript import Mix, Send, Transcript
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import Floats, Meter, Parcel, Transfer, step_from
from dog_mpi.kernels.definitions.codecs import Codec
from dog_mpi.kernels.definitions.rules import Heard, edge_owners
from dog_mpi.kernels.definitions.stepping import Gradient

MOST_UNFINISHED = 64  # MPI visits every unfinished exchange at each poll, so thousands of them are slow.
AIMED_DRAW = 1 << 23  # Keeps the rounding of aimed rows apart from that of their receivers' own.


class Handling(NamedTuple):
    """What becomes of a channel's rows on their way."""

    delay: int
    faults: Faults | None
    is_partial: bool
    rule: MixingRule
    lie: Lie | None


class Side:
    """This rank's side of one graph. The table holds what has arrived, and keeps it for the nodes that do not send."""

    def __init__(self, graph: int, links: Links, width: int, row_type: RowType, has_lies: bool) -> None:
        self.graph, hosted = graph, len(links.starts) - 1  # Its place in the sequence.
        self.table = np.zeros((hosted + links.most_rows[1], width), row_type)
        self.own, self.received = self.table[:hosted], self.table[hosted:]
        self.truthful = np.zeros_like(self.own) if has_lies else self.own
        self.known = np.zeros((hosted, width), row_type)  # What each hosted node last sent, even if it is in flight.
        self.links = links
        self.is_edge = links.slots != edge_owners(links.starts)  # Not a node's own weight.
        self.readers = np.bincount(links.slots[self.is_edge], minlength=len(self.table))
        self.heard = Heard(self.truthful, self.table, links.starts, links.slots, links.weights * self.is_edge)
        self.neighbourhood: Neighbourhood | None = None
        self.idle: list[Flight] = []

    def enlarged(self, links: Links) -> "Side":
        """One to take its place, for fresh links that need more room. Exchanges in flight keep the old buffers."""
        for flight in self.idle:
            if flight.exchange:
                flight.exchange.close()
        side = Side(self.graph, links, self.table.shape[1], self.table.dtype, self.truthful is not self.own)
        side.neighbourhood = self.neighbourhood
        return side


class Flight:
    """The buffers of one exchange, from its send to its mix. They are then used again."""

    def __init__(self, side: Side, codec: Codec, handling: Handling) -> None:
        self.side, self.round, self.links, self.heard = side, 0, side.links, side.heard
        self.turn = side.graph  # The number of its graph in the sequence.
        self.use = 0  # How many exchanges its channel had already made in that round.
        self.parcel = parcel = Parcel(side.links, codec)
        self.truthful = parcel.encoded if side.truthful is side.own else parcel.encoded.copy()  # As if nobody lied.
        has_silent_links = handling.faults and handling.faults.silences_links
        self.is_whole = not (handling.is_partial or side.links.of_exchange or has_silent_links)
        self.peers: tuple[int, ...] | None = None  # The ranks of its fresh links.
        self.exchange: Exchange | None = None
        self.header: Transfer | None = None  # It tells other ranks which of their rows will come.
        if neighbourhood := side.neighbourhood:
            self.exchange = Exchange(neighbourhood, parcel.outbox, parcel.inbox, whole=self.is_whole)
        if neighbourhood and handling.is_partial:
            flags = parcel.leaving[:, None], parcel.arriving[:, None]
            self.header = Exchange(neighbourhood, *flags, purpose="headers").transfer
        # A rank skips an exchange in which its nodes neither send nor hear, unless a collective or an attack needs it.
        self.may_be_void = not handling.lie and (self.exchange is None or self.exchange.is_point_to_point)
        self.is_void = False


class QueuedRoutes(Routes):
    rule: MixingRule

    def __init__(
        self, graphs: list[Links], width: int, meter: Meter, codec: Codec, handling: Handling, row_type: RowType
    ) -> None:
        super().__init__()
        self._handling = self._delay, self._faults, self._is_partial, self.rule, self._lie = handling
        self._lies_in_flight = bool(self._lie and self._lie.replaces_sent)
        self._is_verbatim = codec.row_bytes == width * row_type.itemsize and isinstance(codec, Floats)
        self._fresh_links = graphs[0].of_exchange
        self._sides = [Side(*graph, width, row_type, self._lies_in_flight) for graph in enumerate(graphs)]
        self._meter, self._codec, self._row_bytes = meter, codec, codec.row_bytes
        self._flights: dict[Flight, None] = {}  # A set, in the order of their sends.
        # A round's second send may carry something else than its first, so each meets an earlier one of its own place.
        self._by_use: dict[int, deque[Flight]] = defaultdict(deque)
        self._latest: deque[Exchange] = deque(maxlen=max(MOST_UNFINISHED, self._delay + 1))
        self._transcript: Transcript | None = None
        self.in_turn = [self]

    def record_in(self, transcript: Transcript, channel: int) -> None:
        self._transcript, self._channel = transcript, channel

    def assume_sent(self, row: Array) -> None:
        """Before the first send: as if every node had sent this row."""
        for side in self._sides:
            side.table[:] = side.truthful[:] = side.known[:] = row

    def connect(self, neighbourhoods: list[Neighbourhood]) -> None:
        for side, neighbourhood in zip(self._sides, neighbourhoods, strict=True):
            side.neighbourhood = neighbourhood

    def send(self, values: Array, where: Array | None, number: int, round: int, draw: int) -> Array:
        flight, row_bytes = self._new_flight(number, round, draw >> 8), self._row_bytes
        if self._is_partial:
            self._announce(flight, where)
        if not flight.is_void:
            self._codec.encode(values, flight.truthful, round, draw)
            if self._lie and self._lies_in_flight:
                self._codec.encode(self._lie.as_sent(values), flight.parcel.encoded, round, draw)
            messages, lost, mpi_rows = self._launch(flight)
            self._meter.charge(messages, messages * row_bytes, mpi_rows * row_bytes)
            self.lost_messages += lost
        if self._transcript:
            senders = flight.parcel.senders.copy() if self._is_partial else None
            self._transcript.add(Send((self._channel, round, flight.use), number, row_bytes, senders))
        self._values, self._round, self._draw, self._queue = values, round, draw, self._by_use[flight.use]
        return flight.side.known

    def mix(self, out: Array, gradient: Gradient | None, step: float) -> None:
        step_from(out, self._values, gradient, step)
        if self._queue[0].round > self._round - self._delay:
            return
        del self._flights[flight := self._queue.popleft()]
        if self._transcript:
            self._transcript.add(Mix((self._channel, flight.round, flight.use)))
        if not flight.is_void:
            self._land(flight)
        heard = flight.heard
        if self._lie and self._lie.is_aimed:
            coded = None if self._is_verbatim else partial(self._coded, flight)
            heard = self._lie.as_heard(heard, flight.side.graph, flight.links, coded)
        self.rule.add_pull(out, heard, flight.side.graph, flight.links, 1 / (1 + 2 * len(self._flights)))
        if flight.links.surplus is not None and type(self.rule) is MixingRule:  # The differences make a row sum to 1.
            out += flight.links.surplus[:, None] * flight.side.truthful
        flight.side.idle.append(flight)

    def _coded(self, flight: Flight, rows: Array) -> Array:
        encoded, decoded = np.empty_like(flight.truthful), np.empty_like(rows)
        self._codec.encode(rows, encoded, flight.round, self._draw | AIMED_DRAW)
        self._codec.decode(encoded, decoded)
        return decoded

    def _new_flight(self, number: int, round: int, use: int) -> Flight:
        links = self._fresh_links(number) if self._fresh_links else None
        if links and links.most_far > self._sides[0].links.most_far:
            self._sides = [self._sides[0].enlarged(links)]
        side = self._sides[number % len(self._sides)]
        flight = side.idle.pop() if side.idle else Flight(side, self._codec, self._handling)
        flight.round, flight.use = round, use
        if links:
            flight.parcel.links = flight.links = links
            flight.turn, flight.peers = number, tuple(links.destinations)
            flight.heard = Heard(side.truthful, side.table, links.starts, links.slots, links.weights)
        self._flights[flight] = None
        self._by_use[use].append(flight)
        return flight

    def _announce(self, flight: Flight, senders: Array | None) -> None:
        """On a partial channel, the ranks first tell each other which nodes send."""
        flight.parcel.choose(senders)
        if header := flight.header:
            header.start()
            header.wait()
        flight.is_void = flight.may_be_void and flight.parcel.is_empty()

    def _launch(self, flight: Flight) -> tuple[int, int, int]:
        """Returns the messages to hosted nodes, how many of them are lost, and the rows that were handed to MPI."""
        parcel, exchange = flight.parcel, flight.exchange
        if self._is_partial:
            messages, lost = parcel.messages(flight.side.readers), 0
        else:
            messages, lost = self._strike(flight, self._faults) if self._faults else (flight.links.messages, 0)
        counts = parcel.pack()
        if exchange:
            if flight.is_whole:
                exchange.start()
            else:
                exchange.start_some(counts, parcel.expected(), flight.peers)
            if self._delay:
                self._limit_unfinished(exchange)
        parcel.unpack_own(flight.side.known, flight.truthful)
        return messages, lost, sum(counts)

    def _land(self, flight: Flight) -> None:
        """Put its rows into the table."""
        side, parcel = flight.side, flight.parcel
        parcel.unpack_own(side.truthful, flight.truthful)
        if self._lies_in_flight:
            parcel.unpack_own(side.own, parcel.encoded)
        if flight.exchange:
            flight.exchange.wait()
            parcel.unpack_inbox(side.received)

    def _limit_unfinished(self, newest: Exchange) -> None:
        self._latest.append(newest)
        if len(self._flights) > len(self._latest) == self._latest.maxlen:
            self._latest[0].wait()

    def _strike(self, flight: Flight, faults: Faults) -> tuple[int, int]:
        """Leave out the weights of what will not arrive, and the rows that no working link needs."""
        parcel, links, round = flight.parcel, flight.links, flight.round
        if not (ends := links.ends):
            return links.messages, 0
        is_sent = ends.senders != ends.receivers if self._fresh_links else flight.side.is_edge
        if faults.silences_links:
            is_sent = is_sent & ~faults.is_silent(ends.senders, ends.receivers, round)
        if faults.silences_links and flight.exchange:
            parcel.arriving[:], parcel.leaving[:] = False, False
            parcel.present[links.slots[is_sent & (links.slots >= len(parcel.senders))]] = True
            parcel.leaving[ends.outbox_rows[~faults.is_silent(ends.own_senders, ends.far_receivers, round)]] = True
        is_heard = is_sent & ~faults.is_lost(ends.senders, ends.receivers, round)
        flight.heard = Heard(*flight.heard[:-1], links.weights * is_heard)
        messages = int(np.count_nonzero(is_sent))
        return messages, messages - int(np.count_nonzero(is_heard))

    def save(self) -> dict[str, Array]:
        saved = prefixed("rule.", self.rule.save())
        for graph, side in enumerate(self._sides if self._is_partial else []):
            saved |= {f"table.{graph}": side.own} | ({f"truthful.{graph}": side.truthful} if self._lie else {})
        self._wait()  # Some libraries advance an exchange only while it is asked about.
        if self._flights:  # Side by side in three arrays, since each array of a file takes its time.
            places = [(flight.turn, flight.round, flight.use) for flight in self._flights]
            saved["flights"] = np.array(json.dumps(places))
            saved["encoded"] = np.stack([flight.parcel.encoded for flight in self._flights], axis=1)
            saved["senders"] = np.stack([flight.parcel.senders for flight in self._flights], axis=1)
            if self._lies_in_flight:
                saved["truthful"] = np.stack([flight.truthful for flight in self._flights], axis=1)
        return saved

    def _wait(self) -> None:
        for flight in self._flights:
            if flight.exchange:
                flight.exchange.wait()

    def restore(self, saved: dict[str, Array]) -> None:
        """Each node's own rows were saved, and are sent again to whichever ranks now need them."""
        self._wait()
        for flight in self._flights:  # Those of `start_from`, which a checkpoint supersedes.
            flight.side.idle.append(flight)
        self._flights.clear()
        self._by_use.clear()
        self.rule.restore(under("rule.", saved))
        for graph, side in enumerate(self._sides if self._is_partial else []):
            side.own[:] = saved[f"table.{graph}"]
            side.truthful[:] = side.known[:] = saved.get(f"truthful.{graph}", side.own)
            if side.neighbourhood:
                exchange = Exchange(side.neighbourhood, side.own[side.links.sent], side.received)
                exchange.start()
                exchange.close()
        for at, place in enumerate(json.loads(str(saved.get("flights", "[]")))):
            flight = self._new_flight(*place)
            flight.parcel.encoded[:] = self._in_row_type(saved["encoded"][:, at])
            flight.truthful[:] = self._in_row_type(saved.get("truthful", saved["encoded"])[:, at])
            if self._is_partial:
                self._announce(flight, saved["senders"][:, at])
            self._launch(flight)

    def _in_row_type(self, encoded: Array) -> Array:
        """Without a codec, the earlier run of `start_from` may have sent its rows in the other type."""
        if encoded.shape[1] == self._row_bytes:
            return encoded
        table = self._sides[0].table
        return encoded.copy().view(f"f{encoded.shape[1] // table.shape[1]}").astype(table.dtype).view(np.uint8)
