"""Mixing matrices: W[i, j] is the weight that node i gives to what node j sends."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dog_mpi.arrays import Array, Sparse
from dog_mpi.errors import InputError
from dog_mpi.network.graphs import Graph, powers_of_two

TOLERANCE = 1e-9


def metropolis(adjacency: Sparse) -> Sparse:
    """1 / (1 + the larger degree) on each edge: symmetric and doubly stochastic on any undirected graph."""
    degrees = np.diff(adjacency.indptr)
    values = 1 / (1 + np.maximum(np.repeat(degrees, degrees), degrees[adjacency.indices]))
    edges = sparse.csr_array((values, adjacency.indices, adjacency.indptr), shape=adjacency.shape)
    return _with_diagonal(edges, 1 - edges.sum(axis=1))


def one_peer_exponential(nodes: int) -> list[Sparse]:
    """In turn k, node i averages with what node i - 2^k sends."""
    ids = np.arange(nodes)
    return [
        _with_diagonal(sparse.csr_array((np.full(nodes, 0.5), (ids, (ids - shift) % nodes))), np.full(nodes, 0.5))
        for shift in powers_of_two(nodes) or [0]
    ]


def strong_components(matrices: list[Sparse]) -> Array:
    return connected_components(sum(matrices), connection="strong")[1]


def push_weights(adjacency: Sparse, components: Array) -> Sparse:
    """Each node splits its mass equally between itself and those it sends to.

    Mass that left a strongly connected component would never return, and push-sum divides by what remains. So an edge
    between components costs the sender nothing, and the receiver averages it in with weight 1 / (1 + its in-degree).
    """
    nodes = adjacency.shape[0]
    receivers, senders = adjacency.nonzero()
    inside = components[receivers] == components[senders]
    shares = 1 / (1 + np.bincount(senders[inside], minlength=nodes))
    outside_weight = 1 / (1 + np.bincount(receivers, minlength=nodes))
    kept = 1 - outside_weight * np.bincount(receivers[~inside], minlength=nodes)
    values = np.where(inside, kept[receivers] * shares[senders], outside_weight[receivers])
    return _with_diagonal(sparse.csr_array((values, (receivers, senders)), shape=adjacency.shape), kept * shares)


def users_weights(graph: Graph, path: str) -> Sparse:
    """The file's weights, checked. A node with no loop keeps what its edges leave over."""
    given = graph.adjacency.tocoo()
    has_loop = np.isin(np.arange(given.shape[0]), given.row[given.row == given.col])
    totals = given.sum(axis=0)
    wrong = np.flatnonzero((totals > 1 + TOLERANCE) | (has_loop & (totals < 1 - TOLERANCE)))
    if len(wrong):
        raise InputError(
            f"{path}: the weights of node {wrong[0]} sum to {totals[wrong[0]]:.12g}, not 1; mend them, "
            "leave out the loops to have them filled in, or set topology.weights=metropolis"
        )
    weights = _with_diagonal(graph.adjacency, np.where(has_loop, 0, np.maximum(1 - totals, 0)))
    if graph.directed and weights.diagonal().min() <= 0:
        raise InputError(f"{path}: node {weights.diagonal().argmin()} sends all its weight away; it must keep some")
    return weights


def _with_diagonal(edges: Sparse, diagonal: Array) -> Sparse:
    weights = (edges + sparse.diags_array(diagonal)).tocsr()
    weights.eliminate_zeros()
    weights.sort_indices()  # Neighbours are summed in this order, on any number of ranks.
    return weights
