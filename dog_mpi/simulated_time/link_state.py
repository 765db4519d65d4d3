"""The links between the nodes that talk, and until when each is busy. A link goes one way."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.kernels import deliver
from dog_mpi.support.memory import require_memory

if TYPE_CHECKING:
    from dog_mpi.graphs.network.physical import PhysicalNetwork
    from dog_mpi.graphs.overlay import Overlay

LINK_BYTES = 160  # All that the simulation keeps for a link, with its copy for a checkpoint.
TO_SERVER, FROM_SERVER = 0, 1  # The two graphs of a mean over all nodes.
PAIR_BYTES = 16  # The latency and the seconds for a byte.


class Network(Protocol):
    def paths(self, senders: Array, receivers: Array) -> tuple[Array, Array]:
        """For each pair, a message's latency, and its seconds per byte."""


class Messages(NamedTuple):
    """Those of one exchange, in the order of their receivers."""

    senders: Array
    receivers: Array
    latency: Array
    seconds_per_byte: Array
    starts: Array  # Where each node's incoming messages begin, and where the last node's end.
    links: Array | slice  # Their places in `busy_until`.


class Durations(NamedTuple):
    seconds: Array  # For which each message keeps its link busy.
    columns: Array  # Where it counts in a critical path; see `deliver`.
    on_lines: Array  # The seconds that each node's access line needs for what it sends, and for what it receives.


class AccessLines(NamedTuple):
    columns: Array  # Where each counts in a critical path.
    free: Array  # From when each has nothing more to send, and nothing more to receive.


class Arrivals(NamedTuple):
    """For each node, as `deliver` describes them."""

    times: Array
    paths: Array


def _messages(nodes: int, senders: Array, receivers: Array, costs: Array, links: Array | slice) -> Messages:
    """`costs` has two rows: the latency, and the seconds for a byte."""
    starts = np.append(0, np.bincount(receivers, minlength=nodes).cumsum())
    return Messages(senders.astype(np.int32), receivers.astype(np.int32), costs[0], costs[1], starts, links)


def _deliver(
    times: Array, paths: Array, messages: Messages, durations: Durations, busy_until: Array, lines: AccessLines
) -> Arrivals:
    senders, _, latency, _, starts, links = messages
    busy = busy_until[links]
    arrivals = deliver(times, paths, starts, senders, latency, *durations, busy, *lines)
    busy_until[links] = busy
    return Arrivals(*arrivals)


class FixedLinks:
    """Those of one graph, or of several that take turns. Graphs that have the same edge share its link."""

    def __init__(self, graphs: list[tuple[Array, Array]], nodes: int, network: Network) -> None:
        """Each graph is the senders and the receivers of its edges."""
        edges = sum(len(senders) for senders, _ in graphs)
        require_memory(LINK_BYTES * edges, f"simulating the time of {edges:,} links on rank 0", "use a sparser graph")
        pairs = [receivers.astype(np.int64) * nodes + senders for senders, receivers in graphs]
        distinct = np.unique(np.concatenate(pairs))
        receivers, senders = np.divmod(distinct, nodes)
        costs = np.array(network.paths(senders, receivers))
        self.every = _messages(nodes, senders, receivers, costs, slice(None))  # One on each link; a slice saves copies.
        self._messages = [self.every]
        if len(graphs) > 1:
            places = (np.searchsorted(distinct, np.sort(own)) for own in pairs)
            self._messages = [_messages(nodes, senders[at], receivers[at], costs.take(at, axis=1), at) for at in places]
        self.graphs, self.busy_until = len(graphs), np.zeros(len(distinct))

    def messages(self, turn: int) -> Messages:
        return self._messages[turn % self.graphs]

    def carry(
        self, times: Array, paths: Array, messages: Messages, durations: Durations, lines: AccessLines
    ) -> Arrivals:
        return _deliver(times, paths, messages, durations, self.busy_until, lines)

    def save(self) -> dict[str, Array]:
        return {"busy_until": self.busy_until}

    def restore(self, saved: dict[str, Array]) -> None:
        self.busy_until[:] = saved["busy_until"]


class EndlessGraphs(Protocol):
    @property
    def nodes(self) -> int: ...

    def edges(self, exchange: int) -> tuple[Array, Array]:
        """Their senders and receivers, in the order of the receivers and then of the senders."""


class FreshLinks:
    """Those of graphs that never repeat. Any two nodes may meet, so only the links that are still busy are kept."""

    graphs = None

    def __init__(self, sequence: EndlessGraphs, network: "PhysicalNetwork") -> None:
        from dog_mpi.graphs.network.physical import RoutedNetwork  # Workers are spared SciPy.

        self._sequence, self._network, self._nodes = sequence, network, sequence.nodes
        self._pairs, self.busy_until = np.zeros(0, dtype=np.int64), np.zeros(0)  # A pair is sender * nodes + receiver.
        self._all_paths = None
        if isinstance(network, RoutedNetwork):  # Finding each exchange's paths anew would take far longer.
            what = f"the paths between all pairs of {self._nodes:,} nodes on rank 0"
            require_memory(PAIR_BYTES * self._nodes**2, what, "use a fixed graph, or no network.path")
            self._all_paths = network.all_paths()

    def messages(self, turn: int) -> Messages:
        senders, receivers = self._sequence.edges(turn)
        if self._all_paths is None:
            costs = np.array(self._network.paths(senders, receivers))
        else:
            costs = self._all_paths.take(senders * self._nodes + receivers, axis=1)
        return _messages(self._nodes, senders, receivers, costs, links=slice(None))

    def carry(
        self, times: Array, paths: Array, messages: Messages, durations: Durations, lines: AccessLines
    ) -> Arrivals:
        senders, receivers = np.divmod(self._pairs, self._nodes)
        keys = np.append(messages.receivers.astype(np.int64) * self._nodes + messages.senders, self._nodes**2)
        wanted, busy_until = receivers * self._nodes + senders, np.zeros(len(messages.senders))
        # Where no node hears two others, a link can only be its receiver's first.
        places = messages.starts[receivers] if np.diff(messages.starts).max() < 2 else keys.searchsorted(wanted)
        meet_again = keys[places] == wanted
        busy_until[places[meet_again]] = self.busy_until[meet_again]
        arrivals = _deliver(times, paths, messages, durations, busy_until, lines)
        kept = ~meet_again & (self.busy_until > times[senders])
        self._pairs = np.append(self._pairs[kept], messages.senders.astype(np.int64) * self._nodes + messages.receivers)
        self.busy_until = np.append(self.busy_until[kept], busy_until)
        return arrivals

    def save(self) -> dict[str, Array]:
        return {"pairs": self._pairs, "busy_until": self.busy_until}

    def restore(self, saved: dict[str, Array]) -> None:
        self._pairs, self.busy_until = saved["pairs"], saved["busy_until"]


def server_links(overlay: "Overlay", server: int) -> FixedLinks:
    """Those between the server and every other node."""
    nodes = overlay.graph.matrices[0].shape[0]
    clients, at_server = np.delete(np.arange(nodes), server), np.full(nodes - 1, server)
    return FixedLinks([(clients, at_server), (at_server, clients)], nodes, overlay.network)


def graph_links(overlay: "Overlay") -> FixedLinks | FreshLinks:
    graph, network = overlay
    nodes = graph.matrices[0].shape[0]
    if graph.endless:
        return FreshLinks(graph.endless, network)
    entries = [matrix.nonzero() for matrix in graph.matrices]
    return FixedLinks([(senders[senders != to], to[senders != to]) for to, senders in entries], nodes, network)
