"""Simulated time recomputed message by message, straight from its rules, with none of the package's code for it."""

import math
from collections import Counter, defaultdict, deque
from itertools import permutations, product

import networkx as nx
import numpy as np

from dog_mpi.kernels.threefry import Purpose, uniforms
from oracle.methods import Wire


def matchings(nodes, count, seed=0):
    """The mixing matrices of the first exchanges: the nodes pair off in the order of their keyed draws."""
    matrices = np.tile(np.eye(nodes), (count, 1, 1))
    draws = uniforms(seed, Purpose.MATCHING, np.arange(nodes), np.arange(count)[:, None], np.arange(nodes))[0]
    for matrix, order in zip(matrices, draws.argsort(), strict=True):
        for pair in zip(order[::2], order[1::2], strict=False):
            matrix[np.ix_(pair, pair)] = 0.5
    return list(matrices)


def paths(graph, latency=0, bandwidth=math.inf):
    """For each pair of nodes, a message's latency and seconds per byte. `graph` is a physical network, or a size."""
    if isinstance(graph, int):
        return dict.fromkeys(permutations(range(graph), 2), (latency, 1 / bandwidth))

    def delay(i, j, link):
        return link.get("latency", 8.5e-6 * link.get("distance", 0))

    found = {}
    for i, j in permutations(graph, 2):
        is_listed = "latency" in graph[i].get(j, {})
        route = [i, j] if is_listed else nx.shortest_path(graph, i, j, weight=delay)
        hops = [graph.edges[hop] for hop in nx.utils.pairwise(route)]
        per_byte = sum(1 / link.get("bandwidth", bandwidth) for link in hops)
        found[i, j] = latency + sum(delay(i, j, link) for link in hops), per_byte
    return found


def spanning_tree(paths, size):
    pairs = nx.Graph()
    pairs.add_weighted_edges_from((*pair, latency + size * per_byte) for pair, (latency, per_byte) in paths.items())
    return nx.minimum_spanning_tree(pairs)


class Clocks:
    """Each node's time. Rounds count from 1."""

    def __init__(self, paths, matrices, compute=0, access=math.inf, jitter=0, server=0, delay=0, faults=None):
        self.nodes = range(len(matrices[0]))
        self.paths, self.matrices, self.jitter, self.server, self.delay = paths, matrices, jitter, server, delay
        self.compute, self.access = (np.broadcast_to(value, len(self.nodes)) for value in (compute, access))
        self.times, self.computing, self.after_rounds = [0.0] * len(self.nodes), [0.0] * len(self.nodes), []
        self.free, self.exchanges, self.in_flight = Counter(), Counter(), defaultdict(deque)
        self.line_free = Counter()  # By the node, and by its end of the messages: 0 for sending, and 1 for receiving.
        self.round, self.wire = 0, Wire(matrices, faults=faults)
        self.begin_round()

    def begin_round(self):
        self.wire.round, self.round = self.round, self.round + 1
        self.is_down = np.zeros(self.matrices[0].shape, dtype=bool)
        if self.wire.faults:
            down, (first, second) = self.wire.down, np.sort(np.indices(self.is_down.shape), axis=0)
            self.is_down = self.wire.strikes("link", Purpose.LINK_FAILURE, first, second) | down[first] | down[second]

    def score(self):
        spread = math.sqrt(math.log(1 + self.jitter**2))
        for node, (size, angle, *_) in enumerate(uniforms(0, Purpose.JITTER, np.array(self.nodes), self.round, 0).T):
            normal = math.sqrt(-2 * math.log(size)) * math.cos(2 * math.pi * angle)
            seconds = self.compute[node] * math.exp(spread * normal - spread**2 / 2)
            self.times[node] += seconds
            self.computing[node] += seconds

    def end_round(self):
        self.after_rounds.append(max(self.times))
        self.begin_round()

    def carry(self, sizes):
        """From the bytes for each (sender, receiver) to a list of receivers and arrivals."""
        arrivals = []
        for node, end in product(self.nodes, (0, 1)):
            if (own := [pair for pair in sizes if pair[end] == node]) and self.access[node] < math.inf:
                start = max(self.line_free[node, end], min(self.times[sender] for sender, _ in own))
                self.line_free[node, end] = start + sum(sizes[pair] for pair in own) / self.access[node]
        for (i, j), size in sizes.items():
            leaving = sum(size for pair, size in sizes.items() if pair[0] == i)
            entering = sum(size for pair, size in sizes.items() if pair[1] == j)
            latency, per_byte = self.paths[i, j]
            busy = max(size * per_byte, leaving / self.access[i], entering / self.access[j])
            self.free[i, j] = max(self.times[i], self.free[i, j]) + busy
            self.free[i, j] = max(self.free[i, j], self.line_free[i, 0], self.line_free[j, 1])
            arrivals.append((j, self.free[i, j] + latency))
        return arrivals

    def wait(self, arrivals):
        for node, arrival in arrivals:
            self.times[node] = max(self.times[node], arrival)

    def send(self, size, channel=0, use=0, senders=None):
        matrix = self.matrices[self.exchanges[channel] % len(self.matrices)]
        self.exchanges[channel] += 1
        pairs = [(i, j) for i, j in permutations(self.nodes, 2) if matrix[j, i]]
        pairs = [pair for pair in pairs if not self.is_down[pair]]
        sizes = {(i, j): size if senders is None else 1 + size * senders[i] for i, j in pairs}
        self.in_flight[channel, use].append((self.round, self.carry(sizes)))

    def mix(self, channel=0, use=0):
        if self.in_flight[channel, use][0][0] <= self.round - self.delay:
            self.wait(self.in_flight[channel, use].popleft()[1])

    def mean(self, size):
        others = [node for node in self.nodes if node != self.server]
        self.wait(self.carry({(node, self.server): size for node in others}))
        self.wait(self.carry({(self.server, node): size for node in others}))

    def play(self, calls, rounds, sizes, every=1, steps=1):
        """`calls` is a round of plugins_for_tests.Scripted, and `sizes` has the bytes of a row on each channel."""
        for round in range(1, rounds + 1):
            uses = Counter()
            for call in calls.split():
                channel = "abp".find(call.lower())
                if call == "|":
                    self.score()
                elif call == "mean":
                    self.mean(sizes[0])
                elif round % every == 0 and call.islower():
                    draws = call == "p" and uniforms(0, Purpose.ALGORITHM, np.array(self.nodes), round, 0)[0]
                    self.send(sizes[channel], channel, uses[channel], draws < 0.5 if call == "p" else None)
                elif round % every == 0:
                    for step in range(steps):
                        if step:
                            self.send(sizes[channel], channel, uses[channel])
                        self.mix(channel, uses[channel])
                        uses[channel] += 1
            self.end_round()
        return self

    def assert_agrees_with(self, result):
        np.testing.assert_allclose(result.rounds["simulated_seconds"], self.after_rounds, rtol=1e-12)
        np.testing.assert_allclose(result.nodes["simulated_computing_seconds"], self.computing, rtol=1e-12)
        waiting = np.subtract(self.times, self.computing)
        np.testing.assert_allclose(result.nodes["simulated_waiting_seconds"], waiting, rtol=1e-12, atol=1e-12)
        assert math.isclose(sum(result.summary["network"]["critical_path_seconds"].values()), max(self.times))
        assert result.summary["seconds"]["simulated"] == result.rounds["simulated_seconds"][-1]
