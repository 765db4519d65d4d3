"""The built-in graphs, as sparse matrices in which entry (i, j) says that node i hears from node j."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from dog_mpi.arrays import Array, Sparse
from dog_mpi.config.schema import Topology
from dog_mpi.errors import InputError

if TYPE_CHECKING:
    import networkx

MAX_LINKS = 200_000_000  # Edges, each direction counted.
USUAL_DEGREES = {"random-regular": 3, "watts-strogatz": 4}
NETWORKX_REGULAR_NODES = 50_000  # Beyond this, its sets of edges cost minutes and gigabytes.


class Graph(NamedTuple):
    adjacency: Sparse
    directed: bool = False
    weighted: bool = False  # The entries are the user's mixing weights.
    lattice: tuple[int, ...] | None = None  # The shape of the wrap-around grid whose shifts leave the graph unchanged.


def build_graph(topology: Topology, nodes: int, seed: int) -> Graph:
    match topology.name:
        case "disconnected":
            return _lattice((nodes,), [])
        case "ring":
            return _lattice((nodes,), [(1,)])
        case "complete":
            _check_size(nodes, nodes - 1)
            return _lattice((nodes,), [(shift,) for shift in range(1, nodes // 2 + 1)])
        case "exponential":
            return _lattice((nodes,), [(shift,) for shift in powers_of_two(nodes)])
        case "torus":
            return _lattice(_torus_shape(nodes, topology.rows), [(0, 1), (1, 0)])
        case "star":
            return Graph(undirected(nodes, np.zeros(nodes - 1, dtype=np.int32), np.arange(1, nodes)))
    return Graph(_random_graph(topology, nodes, seed))


def powers_of_two(nodes: int) -> list[int]:
    return [2**power for power in range((nodes - 1).bit_length())]


def undirected(nodes: int, first: Array, second: Array) -> Sparse:
    """Loops are dropped and repeated edges merged: a ring of 2 has one edge."""
    proper = first != second
    ends = first[proper].astype(np.int32), second[proper].astype(np.int32)
    one_way = sparse.csr_array((np.ones(len(ends[0]), dtype=bool), ends), shape=(nodes, nodes))
    return (one_way + one_way.T).tocsr()


def _check_size(nodes: int, degree: float) -> None:
    if nodes * degree > MAX_LINKS:
        raise InputError(f"{nodes:,} nodes of degree {degree:,.0f} exceed the limit of {MAX_LINKS // 2:,} edges")


def _lattice(shape: tuple[int, ...], shifts: list[tuple[int, ...]]) -> Graph:
    nodes = math.prod(shape)
    _check_size(nodes, min(2 * len(shifts), nodes - 1))
    grid = np.arange(nodes, dtype=np.int32).reshape(shape)
    others = np.array([np.roll(grid, shift, axis=tuple(range(len(shape)))) for shift in shifts], dtype=np.int32)
    return Graph(undirected(nodes, np.tile(grid.ravel(), len(shifts)), others.ravel()), lattice=shape)


def _torus_shape(nodes: int, rows: int | None) -> tuple[int, int]:
    if rows is None:
        rows = max(divisor for divisor in range(1, math.isqrt(nodes) + 1) if nodes % divisor == 0)
    if nodes % rows:
        raise InputError(f"topology.rows={rows} does not divide {nodes} nodes")
    return rows, nodes // rows


def _random_graph(topology: Topology, nodes: int, seed: int) -> Sparse:
    import networkx

    name = topology.name
    degree = USUAL_DEGREES.get(name, 0) if topology.degree is None else topology.degree
    if degree >= nodes:
        raise InputError(f"a {name} graph of degree {degree} needs more than {nodes} nodes; lower topology.degree")
    if name == "erdos-renyi":
        probability = _edge_probability(topology, nodes)
        _check_size(nodes, probability * nodes)
        return _from_networkx(networkx.fast_gnp_random_graph(nodes, probability, seed=seed))
    _check_size(nodes, degree)
    if name == "watts-strogatz":
        if degree % 2:
            raise InputError(f"a watts-strogatz graph needs an even topology.degree, not {degree}")
        return _from_networkx(networkx.watts_strogatz_graph(nodes, degree, topology.rewire, seed=seed))
    if nodes * degree % 2:
        raise InputError(f"no graph has {nodes} nodes of degree {degree}: nodes x topology.degree must be even")
    if nodes > NETWORKX_REGULAR_NODES:
        return pair_stubs(nodes, degree, np.random.default_rng(seed))
    if 2 * degree > nodes:  # Pairing at random seldom completes a dense graph, but does complete its complement.
        return _from_networkx(networkx.complement(networkx.random_regular_graph(nodes - 1 - degree, nodes, seed=seed)))
    return _from_networkx(networkx.random_regular_graph(degree, nodes, seed=seed))


def _edge_probability(topology: Topology, nodes: int) -> float:
    if topology.probability is not None and topology.degree is not None:
        raise InputError("an erdos-renyi graph takes topology.probability or topology.degree, not both")
    if topology.probability is not None:
        return topology.probability
    if topology.degree is not None:
        return topology.degree / max(nodes - 1, 1)
    return 2 * math.log(nodes) / nodes


def _from_networkx(graph: "networkx.Graph") -> Sparse:
    edges = np.fromiter(graph.edges, dtype=np.dtype((np.int32, 2)), count=graph.number_of_edges())
    return undirected(len(graph), edges[:, 0], edges[:, 1])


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
