"""The edges of one rank's nodes, for a channel that sends each neighbour a row of its own. Needs no SciPy."""

from typing import NamedTuple, cast

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.graphs.links import EdgeEnds, Links


class Crossing(NamedTuple):
    """The edges whose rows go to other ranks, or those whose rows come from there, in the buffer's order."""

    edges: Array
    peers: Array  # For each, the place of its rank among the links' destinations or sources.
    peer_count: int

    @property
    def counts(self) -> list[int]:
        return np.bincount(self.peers, minlength=self.peer_count).tolist()

    def without(self, is_silent: Array) -> "Crossing":
        stays = ~is_silent[self.edges]
        return Crossing(self.edges[stays], self.peers[stays], self.peer_count)


class EdgeLinks(NamedTuple):
    """What one graph carries over a rank's edges. Its table has a row for each edge, and then the arriving rows."""

    slots: Array  # For each edge, the row of the table that it hears. It is the edge's own if it hears nothing.
    weights: Array  # For each edge, the entry of W for what it hears, or else 0.
    leaving: Crossing
    arriving: Crossing

    def without(self, is_silent: Array) -> "EdgeLinks":
        """The links that are left if nothing is sent over the flagged edges."""
        arriving, slots = self.arriving.without(is_silent), np.where(is_silent, np.arange(len(is_silent)), self.slots)
        slots[arriving.edges] = len(slots) + np.arange(len(arriving.edges))
        return EdgeLinks(slots, self.weights * ~is_silent, self.leaving.without(is_silent), arriving)


class HostedEdges:
    """A hosted node has one edge to each node that it hears or sends to, in any of the graphs.

    The edges are in the order of the hosted nodes, and then of their neighbours, so the ranks do not change it.
    """

    def __init__(self, nodes: Array, node_count: int, graphs: list[Links]) -> None:
        """The graphs must have their `ends`."""
        self._node_count = node_count
        ends = [cast(EdgeEnds, links.ends) for links in graphs]
        names = [self._named(one.receivers, one.senders) for one in ends]
        names += [self._named(one.senders, one.receivers)[np.isin(one.senders, nodes)] for one in ends]
        names += [self._named(one.own_senders, one.far_receivers) for one in ends]
        self._names = np.unique(np.concatenate([np.empty(0, dtype=np.int64), *names]))
        self._names = self._names[self._names % (node_count + 1) != 0]  # A node's own weight is no edge.
        self.nodes, self.neighbours = np.divmod(self._names, node_count)
        self.starts = np.append(np.searchsorted(self.nodes, nodes), len(self.nodes))
        self.graphs = [self._links_in(links, own, len(nodes)) for links, own in zip(graphs, ends, strict=True)]

    @property
    def most_rows(self) -> tuple[int, int]:
        """The most that the rank sends, and the most that it receives, in an exchange."""
        sent = max((len(links.leaving.edges) for links in self.graphs), default=0)
        return sent, max((len(links.arriving.edges) for links in self.graphs), default=0)

    def _named(self, nodes: Array, neighbours: Array) -> Array:
        return nodes.astype(np.int64) * self._node_count + neighbours

    def _places(self, nodes: Array, neighbours: Array) -> Array:
        return np.searchsorted(self._names, self._named(nodes, neighbours))

    def _links_in(self, links: Links, ends: EdgeEnds, hosted: int) -> EdgeLinks:
        count, hearing = len(self.nodes), self._places(ends.receivers, ends.senders)
        is_edge, is_far = ends.senders != ends.receivers, links.slots >= hosted
        slots, weights, is_near = np.arange(count), np.zeros(count), is_edge & ~is_far
        weights[hearing[is_edge]] = links.weights[is_edge]
        slots[hearing[is_near]] = self._places(ends.senders[is_near], ends.receivers[is_near])
        far = ends.senders[is_far], ends.receivers[is_far]
        arriving = _crossing(hearing[is_far], links.slots[is_far] - hosted, links.received_counts, *far)
        slots[arriving.edges] = count + np.arange(len(arriving.edges))
        weights.flags.writeable = False  # An algorithm is given them.
        far = ends.own_senders, ends.far_receivers
        return EdgeLinks(
            slots, weights, _crossing(self._places(*far), ends.outbox_rows, links.sent_counts, *far), arriving
        )


def _crossing(edges: Array, rows: Array, counts: list[int], senders: Array, receivers: Array) -> Crossing:
    """`rows` are the places of the senders' rows in a usual exchange's buffer, which has `counts` for each rank."""
    peers = np.repeat(np.arange(len(counts)), counts)[rows]
    order = np.lexsort((receivers, senders, peers))
    return Crossing(edges[order], peers[order], len(counts))
