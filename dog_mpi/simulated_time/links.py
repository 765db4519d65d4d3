"""The links between the nodes that talk, and until when each is busy. A link goes one way."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.graphs.matching import RandomMatching
from dog_mpi.kernels import deliver
from dog_mpi.support.memory import require_memory

if TYPE_CHECKING:
    from dog_mpi.graphs.overlay import Overlay
    from dog_mpi.graphs.physical import PhysicalNetwork

LINK_BYTES = 160  # All that the simulation keeps for a link, with its copy for a checkpoint.
TO_SERVER, FROM_SERVER = 0, 1  # The two graphs of a mean over all nodes.
PAIR_BYTES = 80  # For each pair of nodes, while their paths are found.


class Messages(NamedTuple):
    """Those of one exchange."""

    senders: Array
    receivers: Array
    links: Array
    latency: Array
    seconds_per_byte: Array

    def only(self, chosen: Array) -> "Messages":
        return Messages(*(column[chosen] for column in self))


class Durations(NamedTuple):
    seconds: Array  # For which each message keeps its link busy.
    limits: Array  # The Cause of that.


class Arrivals(NamedTuple):
    """For each node, as `deliver` describes them."""

    times: Array
    under_way: Array
    reasons: Array


def _deliver(times: Array, messages: Messages, durations: Durations, busy_until: Array) -> Arrivals:
    senders, receivers, links, latency, _ = messages
    return Arrivals(*deliver(times, senders, receivers, links, latency, *durations, busy_until))


class FixedLinks:
    """Those of one graph, or of several that take turns. Graphs that have the same edge share its link."""

    def __init__(self, graphs: list[tuple[Array, Array]], nodes: int, network: "PhysicalNetwork") -> None:
        """Each graph is the senders and the receivers of its edges."""
        edges = sum(len(senders) for senders, _ in graphs)
        require_memory(LINK_BYTES * edges, f"simulating the time of {edges:,} links on rank 0", "use a sparser graph")
        pairs = [receivers.astype(np.int64) * nodes + senders for senders, receivers in graphs]
        distinct = np.unique(np.concatenate(pairs))
        self._receivers, self._senders = (ends.astype(np.int32) for ends in np.divmod(distinct, nodes))
        self.count, self.turns = len(distinct), len(graphs)
        links = np.arange(self.count, dtype=np.int32)
        every = Messages(self._senders, self._receivers, links, *network.paths(self._senders, self._receivers))
        self._messages = [every.only(np.searchsorted(distinct, own)) for own in pairs]
        self._busy_until = np.zeros(self.count)

    def messages(self, exchange: int) -> Messages:
        return self._messages[exchange % self.turns]

    def carry(self, times: Array, messages: Messages, durations: Durations) -> Arrivals:
        return _deliver(times, messages, durations, self._busy_until)

    def ends(self, link: int) -> tuple[int, int]:
        """Its sender and its receiver."""
        return int(self._senders[link]), int(self._receivers[link])

    def save(self) -> dict[str, Array]:
        return {"busy_until": self._busy_until}

    def restore(self, saved: dict[str, Array]) -> None:
        self._busy_until[:] = saved["busy_until"]


class MatchedLinks:
    """Those of random matchings. Any two nodes may meet, so only the links that are still busy are remembered.

    For the count of waits, all links to one node are one link, which has that node's number.
    """

    turns = None

    def __init__(self, matching: RandomMatching, network: "PhysicalNetwork") -> None:
        self._matching, self._network, self.count = matching, network, matching.nodes
        self._pairs, self._busy_until = np.zeros(0, dtype=np.int64), np.zeros(0)  # A pair is sender * nodes + receiver.
        self._all_paths = None
        if network.is_routed:  # Finding each exchange's paths anew would take far longer than the exchange.
            what = f"the paths between all pairs of {self.count:,} nodes on rank 0"
            require_memory(PAIR_BYTES * self.count**2, what, "use a fixed graph, or no network.path")
            self._all_paths = np.array(network.paths(*np.divmod(np.arange(self.count**2), self.count)))

    def messages(self, exchange: int) -> Messages:
        partners = self._matching.partners(exchange)
        receivers = np.flatnonzero(partners != np.arange(self.count)).astype(np.int32)
        senders = partners[receivers]
        if self._all_paths is None:
            latency, seconds_per_byte = self._network.paths(senders, receivers)
        else:
            latency, seconds_per_byte = self._all_paths.take(senders * self.count + receivers, axis=1)
        return Messages(senders.astype(np.int32), receivers, receivers, latency, seconds_per_byte)

    def carry(self, times: Array, messages: Messages, durations: Durations) -> Arrivals:
        senders, receivers = np.divmod(self._pairs, self.count)
        partners, busy_until = np.full(self.count, -1), np.zeros(self.count)
        partners[messages.receivers] = messages.senders
        meet_again = partners[receivers] == senders
        busy_until[receivers[meet_again]] = self._busy_until[meet_again]
        arrivals = _deliver(times, messages, durations, busy_until)
        kept = ~meet_again & (self._busy_until > times[senders])
        self._pairs = np.append(self._pairs[kept], messages.senders.astype(np.int64) * self.count + messages.receivers)
        self._busy_until = np.append(self._busy_until[kept], busy_until[messages.receivers])
        return arrivals

    def ends(self, link: int) -> tuple[int, int]:
        """There is no one sender, so both ends are the receiver."""
        return link, link

    def save(self) -> dict[str, Array]:
        return {"pairs": self._pairs, "busy_until": self._busy_until}

    def restore(self, saved: dict[str, Array]) -> None:
        self._pairs, self._busy_until = saved["pairs"], saved["busy_until"]


def links_of(overlay: "Overlay", server: int | None) -> FixedLinks | MatchedLinks:
    """Those of the overlay's graph or, given a server, those between it and every other node."""
    graph, network = overlay
    nodes = graph.matrices[0].shape[0]
    if server is not None:
        clients, at_server = np.delete(np.arange(nodes), server), np.full(nodes - 1, server)
        return FixedLinks([(clients, at_server), (at_server, clients)], nodes, network)
    if graph.matching:
        return MatchedLinks(graph.matching, network)
    entries = [matrix.nonzero() for matrix in graph.matrices]
    return FixedLinks([(senders[senders != to], to[senders != to]) for to, senders in entries], nodes, network)
