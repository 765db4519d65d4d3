"""Mixing matrices: W[i, j] is the weight that node i gives to what node j sends."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dog_mpi.arrays import Array, Sparse
from dog_mpi.errors import InputError
from dog_mpi.graphs.balance import balance_of

MAX_LINKS = 200_000_000  # Edges, each direction counted.
TOLERANCE = 1e-9
MOST_ROUNDING = 0.05  # A sum of weights that is further from 1 is never put down to rounding.


def undirected(nodes: int, first: Array, second: Array) -> Sparse:
    """The adjacency matrix of these edges. Loops are dropped and repeated edges merged: a ring of 2 has one edge."""
    proper = first != second
    ends = first[proper].astype(np.int32), second[proper].astype(np.int32)
    one_way = sparse.csr_array((np.ones(len(ends[0]), dtype=bool), ends), shape=(nodes, nodes))
    return (one_way + one_way.T).tocsr()


def metropolis(adjacency: Sparse) -> Sparse:
    """1 / (1 + the larger degree) on each edge: symmetric and doubly stochastic on any undirected graph."""
    degrees = np.diff(adjacency.indptr)
    values = 1 / (1 + np.maximum(np.repeat(degrees, degrees), degrees[adjacency.indices]))
    edges = sparse.csr_array((values, adjacency.indices, adjacency.indptr), shape=adjacency.shape)
    return with_diagonal(edges, 1 - edges.sum(axis=1))


def with_partners(partners: Array) -> Sparse:
    """Each node averages with what its partner sends, which may be the node itself."""
    nodes = len(partners)
    edges = sparse.csr_array((np.full(nodes, 0.5), (np.arange(nodes), partners)), shape=(nodes, nodes))
    return with_diagonal(edges, np.full(nodes, 0.5))


def with_edge_weights(nodes: int, edges: Iterable[tuple[Array, Array, float]]) -> Sparse:
    """From groups of undirected edges: their two ends, and their weight. Each node keeps the remainder."""
    groups = [(first.ravel(), second.ravel(), np.full(first.size, weight)) for first, second, weight in edges]
    first, second, values = map(np.concatenate, zip(*groups, strict=True)) if groups else ([], [], [])
    one_way = sparse.csr_array((values, (first, second)), shape=(nodes, nodes))
    both_ways = one_way + one_way.T
    return with_diagonal(both_ways, 1 - both_ways.sum(axis=1))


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
    return with_diagonal(sparse.csr_array((values, (receivers, senders)), shape=adjacency.shape), kept * shares)


def users_weights(adjacency: Sparse, directed: bool, path: str, names: Sequence[object], notes: list[str]) -> Sparse:
    """The file's weights, checked. A node with no loop keeps what its edges leave over."""
    given = adjacency.tocoo()
    has_loop = np.isin(np.arange(given.shape[0]), given.row[given.row == given.col])
    totals = given.sum(axis=0)
    errors = np.where(has_loop, np.abs(totals - 1), totals - 1)
    weights = with_diagonal(adjacency, np.where(has_loop, 0, np.maximum(1 - totals, 0)))
    if errors.max() > TOLERANCE:
        allowed = np.bincount(given.col, _rounding_errors(given.data), len(totals))
        if len(wrong := np.flatnonzero(errors > np.minimum(allowed, MOST_ROUNDING) + TOLERANCE)):
            raise InputError(
                f"{path}: the weights of node {names[wrong[0]]} sum to {totals[wrong[0]]:.12g}, not 1; mend them, "
                "leave out the loops to have them filled in, or set topology.weights=metropolis"
                + "; if its edges go one way, set topology.directed=true"
                * (not directed)
            )
        weights = rescaled(weights, directed)
        notes.append(f"{path}: the sums of its rounded weights were off by up to {errors.max():.2g}, and were mended")
    if directed and weights.diagonal().min() <= 0 and balance_of(weights) != "doubly stochastic":
        node = names[weights.diagonal().argmin()]
        raise InputError(f"{path}: node {node} sends all its weight away; it must keep some")
    return weights


def _rounding_errors(values: Array) -> Array:
    """Half a unit of each value's last decimal, from the second on; at least the error of a 32-bit float."""
    errors = np.full(len(values), 1e-7)
    for decimals in range(6, 1, -1):
        errors[np.round(values, decimals) == values] = 0.5 * 10.0**-decimals
    return errors


def rescaled(weights: Sparse, directed: bool) -> Sparse:
    """Weights whose sums are 1. Dividing by the larger of two nodes' sums keeps an undirected graph's symmetric."""
    totals, entries = weights.sum(axis=0), weights.tocoo()
    divisors = totals[entries.col] if directed else np.maximum(totals[entries.row], totals[entries.col])
    entries.data = np.where(entries.row == entries.col, 0, entries.data / divisors)
    kept = 1 - entries.sum(axis=0)
    return with_diagonal(entries.tocsr(), np.where(kept > 1e-14, kept, 0))


def with_diagonal(edges: Sparse, diagonal: Array) -> Sparse:
    weights = (edges + sparse.diags_array(diagonal)).tocsr()
    weights.eliminate_zeros()
    weights.sort_indices()  # Neighbours are summed in this order, on any number of ranks.
    return weights
