"""The route on which each edge carries a row of its own."""

import numpy as np

from dog_mpi.arrays import Array, RowType
from dog_mpi.comm.exchange import Exchange, Neighbourhood
from dog_mpi.comm.faults import Faults
from dog_mpi.comm.routes.base import Routes
from dog_mpi.comm.transcript import TranscribedRoute, Transcript
from dog_mpi.graphs.edges import EdgeLinks, HostedEdges
from dog_mpi.kernels import Meter
from dog_mpi.kernels.definitions.codecs import Codec
from dog_mpi.kernels.definitions.stepping import Gradient
from dog_mpi.support.memory import keep_freed_memory


class EdgeRoutes(Routes):
    """Its `mix` gives each edge the row that it heard, or else the row that it sent."""

    mixes = False

    def __init__(
        self,
        edges: HostedEdges,
        width: int,
        meter: Meter,
        codec: Codec,
        is_verbatim: bool,
        faults: Faults | None,
        row_type: RowType,
    ) -> None:
        super().__init__()
        self._edges, self._meter, self._codec, self._faults = edges, meter, codec, faults
        count, (sent, received) = len(edges.nodes), edges.most_rows
        self._table = np.zeros((count + received, width), row_type)
        self._is_verbatim = is_verbatim
        encoded = self._table.view(np.uint8) if is_verbatim else np.zeros((count + received, codec.row_bytes), np.uint8)
        self._known, self._encoded, self._inbox = self._table[:count], encoded[:count], encoded[count:]
        self._outbox = np.zeros((sent, codec.row_bytes), np.uint8)
        self._messages = [int(np.count_nonzero(links.weights)) for links in edges.graphs]
        self._silences_links = bool(faults and faults.silences_links)
        self._exchanges: list[Exchange] = []
        self.in_turn = [self]
        keep_freed_memory()

    def connect(self, neighbourhoods: list[Neighbourhood]) -> None:
        for links, neighbourhood in zip(self._edges.graphs, neighbourhoods, strict=True):
            counts = links.leaving.counts, links.arriving.counts
            buffers = self._outbox[: sum(counts[0])], self._inbox[: sum(counts[1])]
            self._exchanges.append(Exchange(neighbourhood, *buffers, whole=not self._silences_links, counts=counts))

    def record_in(self, transcript: Transcript, channel: int) -> None:
        self.in_turn = [TranscribedRoute(self, transcript, channel, self._codec.row_bytes)]

    def send(self, values: Array, where: Array | None, number: int, round: int, draw: int) -> Array:
        turn, row_bytes = number % len(self._messages), self._codec.row_bytes
        links, messages = self._edges.graphs[turn], self._messages[turn]
        if self._faults:
            links, messages = self._strike(links, self._faults, round)
        if len(values):
            self._codec.encode(values, self._encoded, round, draw)
        self.links, self._exchange = links, self._exchanges[turn] if self._exchanges else None
        leaving = links.leaving.edges
        if self._exchange:
            self._encoded.take(leaving, 0, self._outbox[: len(leaving)], "clip")
            if self._silences_links:
                self._exchange.start_some(links.leaving.counts, links.arriving.counts)
            else:
                self._exchange.start()
        self._meter.charge(messages, messages * row_bytes, len(leaving) * row_bytes)
        if len(values) and not self._is_verbatim:
            self._codec.decode(self._encoded, self._known)
        return self._known

    def _strike(self, links: EdgeLinks, faults: Faults, round: int) -> tuple[EdgeLinks, int]:
        """Also returns the messages to hosted nodes, of which some are then lost."""
        senders, receivers = self._edges.neighbours, self._edges.nodes
        if faults.silences_links:
            links = links.without(faults.is_silent(senders, receivers, round))
        is_lost = faults.is_lost(senders, receivers, round) & (links.weights != 0)
        self.lost_messages += int(np.count_nonzero(is_lost))
        slots = np.where(is_lost, np.arange(len(is_lost)), links.slots)
        return links._replace(slots=slots, weights=links.weights * ~is_lost), int(np.count_nonzero(links.weights))

    def mix(self, out: Array, gradient: Gradient | None, step: float) -> None:
        table, slots = self._table, self.links.slots
        if self._exchange:
            self._exchange.wait()
            if not self._is_verbatim and (count := len(self.links.arriving.edges)):
                self._codec.decode(self._inbox[:count], table[len(slots) : len(slots) + count])
        if out.dtype == table.dtype:
            table.take(slots, 0, out, "clip")  # In its default mode, `take` would go through a copy.
        else:
            out[:] = table[slots]
