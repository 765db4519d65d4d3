"""From a matrix or a networkx graph to a checked mixing matrix."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from dog_mpi.arrays import Array, Sparse
from dog_mpi.errors import InputError
from dog_mpi.graphs import weights
from dog_mpi.graphs.balance import Balance, balance_of, balance_of_sums, refined
from dog_mpi.kernels import split_weights
from dog_mpi.kernels.definitions.mixing import Weights
from dog_mpi.support.plugins import is_instance

ROUNDING = 1e-13  # What a sum of 64-bit weights may miss 1 by.


def checked_weights(graph: Any) -> tuple[Weights, Balance]:
    """W, which shares no memory with the graph. A symmetric one counts as only doubly stochastic."""
    found = _split(_of_networkx(graph)) if is_instance(graph, "networkx", "Graph") else _of_matrix(graph)
    if (balance := balance_of_sums(found.sums)) is None:
        row, column = map(_furthest_from_1, found.sums)
        raise InputError(f"the rows or the columns of W must each sum to 1, but row {row} and column {column}")
    if balance == "column-stochastic" and found.kept.min() <= 0:
        raise InputError(f"node {found.kept.argmin()} sends all its weight away; it must keep some")
    return found, balance


def as_matrix(found: Weights) -> Sparse:
    edges = sparse.csr_array((found.weights, found.senders, found.starts), shape=(len(found.kept),) * 2)
    return weights.with_diagonal(edges, found.kept)


def exact_mixing_matrix(graph: Any) -> tuple[Sparse, Balance]:
    """For a graph that is used again and again, so that the rounding of its weights would add up."""
    found, balance = checked_weights(graph)
    matrix = as_matrix(found)
    if (balance := refined(matrix, balance)) == "symmetric":
        matrix = (matrix + matrix.T) / 2
    by_sender = matrix if balance == "column-stochastic" else matrix.T.tocsr()
    if np.abs(by_sender.sum(axis=0) - 1).max() > ROUNDING:
        by_sender = weights.rescaled(by_sender, directed=balance != "symmetric")
    return (by_sender if balance == "column-stochastic" else by_sender.T.tocsr()), balance


def _furthest_from_1(sums: Array) -> str:
    place = np.abs(sums - 1).argmax()
    return f"{place} sums to {sums[place]:.9g}"


def has_mixing_weights(graph: Any) -> bool:
    """Whether a networkx graph's weights are a whole W, loops included, and so no lengths or counts."""
    if not (all(isinstance(one, Real) for *_, one in graph.edges(data="weight")) and graph.number_of_edges()):
        return False
    matrix = _weights_of(graph, list(graph))
    return bool(0 <= matrix.data.min() < 1 and matrix.diagonal().any() and balance_of(matrix))


def _weights_of(graph: Any, nodes: Iterable[object]) -> Sparse:
    import networkx

    return networkx.to_scipy_sparse_array(graph, list(nodes), dtype=float).T.tocsr()


def _of_networkx(graph: Any) -> Sparse:
    nodes = len(graph)
    if not nodes or not all(map(graph.has_node, range(nodes))):
        raise InputError("a networkx graph's nodes must be the numbers from 0 up, with none left out")
    if has_mixing_weights(graph):
        return _weights_of(graph, range(nodes))
    senders, receivers = np.fromiter(graph.edges(), dtype=np.dtype((np.int32, 2))).reshape(-1, 2).T
    if not graph.is_directed():
        return weights.metropolis(weights.undirected(nodes, senders, receivers))
    is_edge = senders != receivers
    adjacency = sparse.csr_array((is_edge[is_edge], (receivers[is_edge], senders[is_edge])), shape=(nodes, nodes))
    return weights.push_weights(adjacency, np.zeros(nodes))  # Weight may come back over a later graph.


def _of_matrix(given: Any) -> Sparse:
    if len(shape := tuple(getattr(given, "shape", ()))) != 2:
        kind = f"an array of the shape {shape}" if shape else type(given).__name__
        hint = "; give rows to np.array, or edges to networkx.Graph" * isinstance(given, list | tuple)
        raise InputError(f"a graph must be a NumPy or SciPy matrix or a networkx graph, not {kind}{hint}")
    given = given if sparse.issparse(given) else np.asarray(given)
    if shape[0] != shape[1] or not shape[0] or given.dtype.kind not in "biuf":
        raise InputError(f"a graph's matrix must be a square of real numbers, not {given.dtype} of the shape {shape}")
    found = _split(given.tocsr() if sparse.issparse(given) else sparse.csr_array(given.astype(float, copy=False)))
    if not found.least > 0:
        raise InputError(f"a graph's weights must be finite and at least 0, not {found.least:g}")
    if found.least < 1 or max(found.weights.max(initial=1), found.kept.max()) > 1:
        return found
    if ((matrix := as_matrix(found)) != matrix.T).nnz:
        raise InputError(
            "a matrix of zeros and ones must be symmetric; for one-way links, give the weights W or a networkx.DiGraph"
        )
    return _split(weights.metropolis(weights.undirected(shape[0], *matrix.nonzero())))


def _split(matrix: Sparse, is_sorted: bool = False) -> Weights:
    """Neighbours are summed in the order of their numbers, on any number of ranks."""
    starts, columns = (np.ascontiguousarray(part, np.int32) for part in (matrix.indptr, matrix.indices[: matrix.nnz]))
    if found := split_weights(starts, columns, np.ascontiguousarray(matrix.data[: matrix.nnz], float)):
        return found
    if is_sorted:
        raise InputError("the matrix has an entry outside its shape")
    return _split(matrix.copy().sorted_indices(), is_sorted=True)
