"""The graphs that topology.name names. Each is a function of the keys, the number of nodes and a seed."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from dog_mpi.arrays import Sparse
from dog_mpi.config.schema import Topology
from dog_mpi.errors import InputError
from dog_mpi.graphs.balance import Balance, refined
from dog_mpi.graphs.base_graph import base_matrices
from dog_mpi.graphs.from_files import from_files
from dog_mpi.graphs.matching import RandomMatching
from dog_mpi.graphs.mixing_graph import MixingGraph
from dog_mpi.graphs.own.function import GraphFunction
from dog_mpi.graphs.own.objects import as_matrix
from dog_mpi.graphs.weights import MAX_LINKS, metropolis, undirected, with_partners
from dog_mpi.kernels.definitions.mixing import Weights

if TYPE_CHECKING:
    import networkx

NETWORKX_REGULAR_NODES = 50_000  # Beyond this, its sets of edges cost minutes and gigabytes.
# The first graphs of an endless sequence stand for all: this many, or fewer with this many nodes or weights in all.
SAMPLED_GRAPHS, SAMPLED_NODES, SAMPLED_WEIGHTS = 64, 100_000, 2_000_000
REPEATED_GRAPHS = 4  # The user's function is asked twice for so many.


def build_mixing_graph(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    """Any but the spanning tree, which needs a network. `seed` is the run's."""
    return TOPOLOGIES.get(keys.name, from_function)(keys, nodes, seed if keys.seed is None else keys.seed)


def ring(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    return _lattice(keys, (nodes,), [(1,)])


def complete(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    _check_size(nodes, nodes - 1)
    return _lattice(keys, (nodes,), [(shift,) for shift in range(1, nodes // 2 + 1)])


def disconnected(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    return _lattice(keys, (nodes,), [])


def star(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    hub = np.zeros(nodes - 1, dtype=np.int32)
    return MixingGraph(keys.name, [metropolis(undirected(nodes, hub, np.arange(1, nodes)))])


def binary_tree(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    """Node i's children are 2 i + 1 and 2 i + 2."""
    children = np.arange(1, nodes)
    return MixingGraph(keys.name, [metropolis(undirected(nodes, (children - 1) // 2, children))])


def torus(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    rows = keys.rows or max(divisor for divisor in range(1, math.isqrt(nodes) + 1) if nodes % divisor == 0)
    if nodes % rows:
        raise InputError(f"topology.rows={rows} does not divide {nodes} nodes")
    return _lattice(keys, (rows, nodes // rows), [(0, 1), (1, 0)])


def exponential(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    return _lattice(keys, (nodes,), [(shift,) for shift in _powers_of_two(nodes)])


def one_peer_exponential(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    """In turn k, node i averages with what node i - 2^k sends."""
    turns = [with_partners((np.arange(nodes) - shift) % nodes) for shift in _powers_of_two(nodes) or [0]]
    return MixingGraph(
        keys.name, turns, lattice=(nodes,), balances=("doubly stochastic" if nodes > 2 else "symmetric",)
    )


def base(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    if keys.degree == 0:
        raise InputError("a base graph needs a topology.degree of at least 1")
    degree = min(keys.degree or 1, max(nodes - 1, 1))
    _check_size(nodes, degree)
    return MixingGraph(keys.name, base_matrices(nodes, degree), is_exact=True)


def random_matching(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    matching, sampled = RandomMatching(nodes, seed), _sampled(nodes)
    turns = [with_partners(matching.partners(exchange)) for exchange in range(sampled)]
    return MixingGraph(keys.name, turns, endless=matching)


def from_function(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    function, graphs, failure = GraphFunction(keys, nodes, seed), list[tuple[Weights, Balance]](), None
    try:
        while len(graphs) < _sampled(nodes) and sum(len(one.weights) for one, _ in graphs) < SAMPLED_WEIGHTS:
            graphs.append(function.graph(len(graphs)))
    except InputError as error:  # It need not know any graphs after the run's last.
        if not graphs:
            raise
        failure = error
    for exchange, (found, _) in enumerate(graphs[:REPEATED_GRAPHS]):
        function.check_repeats(exchange, found)
    matrices = [as_matrix(found) for found, _ in graphs]
    balances = tuple(dict.fromkeys(map(refined, matrices, (balance for _, balance in graphs))))
    return MixingGraph(keys.name.rpartition(":")[2], matrices, endless=function, failure=failure, balances=balances)


def random_regular(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    import networkx

    degree = _degree(keys, nodes, usual=3)
    if nodes * degree % 2:
        raise InputError(f"no graph has {nodes} nodes of degree {degree}: nodes x topology.degree must be even")
    if nodes > NETWORKX_REGULAR_NODES:
        return MixingGraph(keys.name, [metropolis(pair_stubs(nodes, degree, np.random.default_rng(seed)))])
    if 2 * degree > nodes:  # Pairing at random seldom completes a dense graph, but does complete its complement.
        return _from_networkx(keys, networkx.complement(networkx.random_regular_graph(nodes - 1 - degree, nodes, seed)))
    return _from_networkx(keys, networkx.random_regular_graph(degree, nodes, seed))


def watts_strogatz(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    import networkx

    degree = _degree(keys, nodes, usual=4)
    if degree % 2:
        raise InputError(f"a watts-strogatz graph needs an even topology.degree, not {degree}")
    return _from_networkx(keys, networkx.watts_strogatz_graph(nodes, degree, keys.rewire, seed))


def erdos_renyi(keys: Topology, nodes: int, seed: int) -> MixingGraph:
    import networkx

    if keys.probability is not None and keys.degree is not None:  # Only an algorithm that uses the graph minds.
        raise InputError("an erdos-renyi graph takes topology.probability or topology.degree, not both")
    if keys.degree is not None:
        probability = _degree(keys, nodes, usual=0) / max(nodes - 1, 1)
    else:
        probability = 2 * math.log(nodes) / nodes if keys.probability is None else keys.probability
    _check_size(nodes, probability * nodes)
    return _from_networkx(keys, networkx.fast_gnp_random_graph(nodes, probability, seed))


TOPOLOGIES: dict[str, Callable[[Topology, int, int], MixingGraph]] = {
    "ring": ring,
    "complete": complete,
    "disconnected": disconnected,
    "star": star,
    "binary-tree": binary_tree,
    "torus": torus,
    "exponential": exponential,
    "one-peer-exponential": one_peer_exponential,
    "base": base,
    "random-matching": random_matching,
    "random-regular": random_regular,
    "watts-strogatz": watts_strogatz,
    "erdos-renyi": erdos_renyi,
    "file": from_files,
}


def _sampled(nodes: int) -> int:
    return min(SAMPLED_GRAPHS, math.ceil(SAMPLED_NODES / nodes))


def _powers_of_two(nodes: int) -> list[int]:
    return [2**power for power in range((nodes - 1).bit_length())]


def _degree(keys: Topology, nodes: int, usual: int) -> int:
    degree = usual if keys.degree is None else keys.degree
    if degree >= nodes:
        raise InputError(f"a {keys.name} graph of degree {degree} needs more than {nodes} nodes; lower topology.degree")
    _check_size(nodes, degree)
    return degree


def _check_size(nodes: int, degree: float) -> None:
    if nodes * degree > MAX_LINKS:
        raise InputError(f"{nodes:,} nodes of degree {degree:,.0f} exceed the limit of {MAX_LINKS // 2:,} edges")


def _lattice(keys: Topology, shape: tuple[int, ...], shifts: list[tuple[int, ...]]) -> MixingGraph:
    """A wrap-around grid, in which each node is joined to those that are one of the `shifts` away."""
    nodes = math.prod(shape)
    _check_size(nodes, min(2 * len(shifts), nodes - 1))
    grid = np.arange(nodes, dtype=np.int32).reshape(shape)
    others = np.array([np.roll(grid, shift, axis=tuple(range(len(shape)))) for shift in shifts], dtype=np.int32)
    adjacency = undirected(nodes, np.tile(grid.ravel(), len(shifts)), others.ravel())
    return MixingGraph(keys.name, [metropolis(adjacency)], lattice=shape)


def _from_networkx(keys: Topology, graph: "networkx.Graph") -> MixingGraph:
    edges = np.fromiter(graph.edges, dtype=np.dtype((np.int32, 2)), count=graph.number_of_edges())
    return MixingGraph(keys.name, [metropolis(undirected(len(graph), *edges.T))])


def pair_stubs(nodes: int, degree: int, random: np.random.Generator) -> Sparse:
    """A sparse random regular graph: pair edge ends at random, then re-pair loops and repeats with other edges."""
    edges = random.permutation(np.repeat(np.arange(nodes, dtype=np.int32), degree)).reshape(-1, 2)
    while True:
        first, second = edges.T
        names = np.minimum(first, second).astype(np.int64) * nodes + np.maximum(first, second)
        ordered = np.sort(names)
        faulty = np.flatnonzero(np.isin(names, ordered[1:][ordered[1:] == ordered[:-1]]) | (first == second))
        if not len(faulty):
            return undirected(nodes, first, second)
        redone = np.union1d(faulty, random.integers(len(edges), size=2 * len(faulty)))
        edges[redone] = random.permutation(edges[redone].ravel()).reshape(-1, 2)
