"""The physical network, over which the messages between any two nodes would travel."""

import hashlib

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra, minimum_spanning_tree

from dog_mpi.arrays import Array, Sparse
from dog_mpi.config.schema.network import NetworkKeys
from dog_mpi.errors import InputError
from dog_mpi.graphs.from_files import unless_node_numbers
from dog_mpi.graphs.network.file import NetworkFile
from dog_mpi.graphs.weights import undirected

TABLE_ENTRIES = 1 << 21  # Paths are found from so many nodes at a time that their table has this size.
CACHED_ENTRIES = 1 << 16  # The same for a table that is gone through many times, and so should fit the CPU's cache.
TIE_SECONDS = 1e-12  # Of paths with the same latency, this prefers that with the fewest seconds per byte, then hops.


class UniformNetwork:
    """Every pair of nodes has a link of its own, and all links are alike."""

    names: list[str] | None = None  # Of the nodes, unless those are their numbers.
    fingerprint: str | None = None

    def __init__(self, keys: NetworkKeys) -> None:
        self._latency, self._seconds_per_byte = keys.latency or 0.0, 1 / (keys.bandwidth or np.inf)
        self.notes: list[str] = []

    def paths(self, senders: Array, receivers: Array) -> tuple[Array, Array]:
        """For each pair of nodes, a message's latency, and its seconds per byte."""
        return np.full(len(senders), self._latency), np.full(len(senders), self._seconds_per_byte)


class RoutedNetwork:
    """The links are those of network.path. A message takes the path of least latency, unless its pair was measured."""

    def __init__(self, file: NetworkFile, keys: NetworkKeys) -> None:
        self._nodes = nodes = len(file.names)
        self._added_latency, self.names, self.notes = keys.latency or 0.0, unless_node_numbers(file.names), file.notes
        latency, bandwidth, is_measured = file.values
        seconds_per_byte = 1 / np.where(np.isnan(bandwidth), keys.bandwidth or np.inf, bandwidth)
        # Of parallel links, only the best is ever used. A link from a node to itself never is.
        pairs = file.senders * nodes + file.receivers
        order = np.lexsort((seconds_per_byte, latency, pairs))
        best = order[(np.diff(pairs[order], prepend=-1) > 0) & (file.senders != file.receivers)[order]]
        self._pairs, self._costs = pairs[best], np.array([latency[best], seconds_per_byte[best]])
        self._measured = np.flatnonzero(is_measured[best])
        self.fingerprint = hashlib.sha256(self._pairs.tobytes() + self._costs.tobytes()).hexdigest()
        latency, seconds_per_byte = self._costs
        lengths = latency + TIE_SECONDS * (1e-3 + seconds_per_byte / (seconds_per_byte.max(initial=0) or 1))
        self._lengths = self._matrix(lengths, *np.divmod(self._pairs, nodes))
        count, parts = connected_components(self._lengths, connection="strong")
        if count > 1:
            first, other = file.names[0], file.names[int(np.argmax(parts != parts[0]))]
            raise InputError(
                f"the network {file.path} is not connected: it has {count} separate parts, and messages cannot go "
                f"both ways between the nodes {first} and {other}"
            )

    def _matrix(self, values: Array, senders: Array, receivers: Array) -> Sparse:
        ends = senders.astype(np.int32), receivers.astype(np.int32)
        return sparse.csr_array((values, ends), shape=(self._nodes, self._nodes))

    def paths(self, senders: Array, receivers: Array) -> tuple[Array, Array]:
        """For each pair of nodes, a message's latency, and its seconds per byte."""
        totals, pairs = np.zeros((2, len(senders))), senders.astype(np.int64) * self._nodes + receivers
        is_measured = np.isin(pairs, self._pairs[self._measured])
        totals[:, is_measured] = self._costs[:, np.searchsorted(self._pairs, pairs[is_measured])]
        routed = np.flatnonzero(~is_measured)
        by_sender = routed[np.argsort(senders[routed], kind="stable")]
        firsts, at_once = np.unique(senders[by_sender], return_index=True)[1], max(1, TABLE_ENTRIES // self._nodes)
        for part in np.split(by_sender, firsts[at_once::at_once]) if len(routed) else []:
            totals[:, part] = self._along_paths(senders[part], receivers[part])
        return totals[0] + self._added_latency, totals[1]

    def all_paths(self) -> Array:
        """The two rows of `paths` for every pair, at the place sender * nodes + receiver."""
        nodes, measured = self._nodes, self._pairs[self._measured]
        totals, at_once = np.zeros((2, nodes, nodes)), max(1, CACHED_ENTRIES // nodes)
        routing = np.flatnonzero(np.bincount(measured // nodes, minlength=nodes) < nodes - 1)
        for first in range(0, len(routing), at_once):
            sources = routing[first : first + at_once]
            totals[:, sources] = self._to_every_node(sources)
        totals[:, measured // nodes, measured % nodes] = self._costs[:, self._measured]
        totals[0] += self._added_latency
        return totals.reshape(2, -1)

    def _to_every_node(self, sources: Array) -> Array:
        """The sums of the links' costs. Each step doubles the hops that a sum covers, so that long paths take few."""
        before, nodes = dijkstra(self._lengths, indices=sources, return_predecessors=True)[1], self._nodes
        rows = np.arange(len(sources))
        before[rows, sources] = sources
        last_hops = np.searchsorted(self._pairs, before.astype(np.int64) * nodes + np.arange(nodes))
        totals = self._costs.T.take(last_hops, axis=0, mode="clip")
        totals[rows, sources] = 0
        totals, reached = totals.reshape(-1, 2), (before + nodes * rows[:, None]).ravel()
        while not np.array_equal(further := reached.take(reached), reached):
            totals += totals.take(reached, axis=0)
            reached = further
        return totals.T.reshape(2, -1, nodes)

    def _along_paths(self, senders: Array, receivers: Array) -> Array:
        """The sums of the links' costs. All pairs walk back together, hop by hop, until they are at their senders."""
        sources, rows = np.unique(senders, return_inverse=True)
        before = dijkstra(self._lengths, indices=sources, return_predecessors=True)[1]
        totals, walking = np.zeros((2, len(senders))), np.flatnonzero(senders != receivers)
        here = receivers[walking]
        while len(walking):
            previous = before[rows[walking], here].astype(np.int64)
            totals[:, walking] += self._costs[:, np.searchsorted(self._pairs, previous * self._nodes + here)]
            goes_on = previous != senders[walking]
            walking, here = walking[goes_on], previous[goes_on]
        return totals

    def spanning_tree(self, message_bytes: int) -> Sparse:
        """The tree over all pairs of nodes in which the times of such a message have the least sum.

        A path takes longer than any of its hops, so only pairs that have a link need be looked at.
        """
        firsts, seconds = np.divmod(self._pairs, self._nodes)
        latency, seconds_per_byte = self.paths(np.append(firsts, seconds), np.append(seconds, firsts))
        times = (latency + message_bytes * seconds_per_byte).reshape(2, -1).max(axis=0)
        # SciPy takes a time of 0 for no link, and does not say how it breaks ties. Ranks in a stable order mend both.
        ranks = 1.0 + np.argsort(np.argsort(times, kind="stable"))
        return undirected(self._nodes, *minimum_spanning_tree(self._matrix(ranks, firsts, seconds)).nonzero())


PhysicalNetwork = UniformNetwork | RoutedNetwork
