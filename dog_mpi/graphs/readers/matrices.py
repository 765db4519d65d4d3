"""Adjacency and mixing matrices, in which row i and column j hold the edge from i to j."""

import io
import re

import numpy as np
from scipy import sparse

from dog_mpi.arrays import Matrix
from dog_mpi.config.schema import MAX_NODES, Topology
from dog_mpi.errors import InputError
from dog_mpi.graphs.own.objects import exact_mixing_matrix
from dog_mpi.graphs.readers.base import UNNAMED, USE_METROPOLIS, GraphFile
from dog_mpi.graphs.weights import MAX_LINKS, MOST_ROUNDING


def read_matrix_market(path: str, content: bytes, topology: Topology) -> GraphFile:
    from scipy.io import mminfo, mmread

    # The Network Repository's banners have one % for two.
    content = re.sub(rb"\A(\xef\xbb\xbf)?\s*%+", b"%%", content).rstrip() + b"\n"
    try:
        rows, columns, entries, _, _, symmetry = mminfo(io.BytesIO(content))
        _check_shape(path, (rows, columns))
        if entries > min(MAX_LINKS, 2 * len(content)):
            raise ValueError(f"it declares {entries:,} entries, and is too short to hold them")
        matrix = mmread(io.BytesIO(content))
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} is not valid Matrix Market: {error}") from error
    if topology.directed and symmetry != "general":
        raise InputError(f"topology.directed is set, but {path} declares its matrix {symmetry}")
    return graph_of_matrix(path, matrix, [str(row + 1) for row in range(rows)], topology, any_values=True)


def read_numpy_matrix(path: str, content: bytes, topology: Topology) -> GraphFile:
    return graph_of_matrix(path, _loaded(path, content), None, topology)


def read_mixing_matrix(path: str, content: bytes, topology: Topology) -> GraphFile:
    """Unlike the others, it holds W itself: row i has the weights that node i gives to what it hears."""
    given = _loaded(path, content)
    try:
        matrix, balance = exact_mixing_matrix(given)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    names, ends = list(map(str, range(matrix.shape[0]))), np.column_stack(matrix.nonzero()[::-1])
    graph = GraphFile(path, names, ends, declares_nodes=True, is_ordered=True)
    if topology.weights == "metropolis":
        graph.directed = bool(((matrix != 0) != (matrix.T != 0)).nnz)
    else:
        graph.mixing, graph.directed = (matrix, balance), balance != "symmetric"
    return graph


def _loaded(path: str, content: bytes) -> Matrix:
    try:
        matrix = np.load(io.BytesIO(content))
        if not isinstance(matrix, np.ndarray):
            matrix = matrix[matrix.files[0]] if len(matrix.files) == 1 else sparse.load_npz(io.BytesIO(content))
        if matrix.dtype.kind not in "biuf":
            raise ValueError(f"it holds {matrix.dtype}")
    except (ValueError, KeyError, EOFError) as error:
        raise InputError(f"{path} is not one NumPy or SciPy matrix (pickles are never loaded): {error}") from error
    _check_shape(path, matrix.shape)
    return matrix


def _check_shape(path: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise InputError(f"{path}: a graph's matrix must be square, not of shape {shape}")
    if shape[0] > MAX_NODES:
        raise InputError(f"{path} has {shape[0]:,} nodes; the limit is {MAX_NODES:,}")


def graph_of_matrix(
    path: str,
    matrix: Matrix,
    names: list[str] | None,
    topology: Topology,
    any_values: bool = False,
    may_be_weights: bool = True,
) -> GraphFile:
    """`any_values` is for collections whose matrices come from other problems, and seldom hold mixing weights."""
    entries = sparse.coo_array(abs(matrix) if matrix.dtype.kind == "c" else matrix.astype(float))
    entries.eliminate_zeros()
    values, size = entries.data, entries.shape[0]
    if not np.isfinite(values).all():
        raise InputError(f"{path}: the matrix has a missing or infinite entry")
    ends = np.column_stack([entries.row, entries.col])
    graph = GraphFile(path, names or list(map(str, range(size))), ends, None, topology.directed, True, True)
    graph.attributes = lambda: {UNNAMED: list(map(str, values.tolist()))}
    edges = entries.tocsr().astype(bool)
    if not topology.directed and (edges != edges.T).nnz:
        graph.notes.append(f"{path} is not symmetric, but each edge was taken both ways; see topology.directed")
        # One triangle is a usual way to store an undirected graph.
        graph.seems_directed = bool((entries.row < entries.col).any() and (entries.row > entries.col).any())
    if topology.weights == "metropolis" or (topology.weights is None and (values == 1).all()):
        return graph
    sums = entries.sum(axis=1)
    is_stochastic = any((abs(entries.sum(axis=axis) - 1) <= MOST_ROUNDING).all() for axis in (0, 1))
    are_shares = ((values > 0) & (values <= 1)).all()
    leaves_remainder = not entries.diagonal().any() and sums.max() <= 1 + MOST_ROUNDING
    are_weights = may_be_weights and (is_stochastic or (are_shares and (leaves_remainder or not any_values)))
    if topology.weights is None and not are_weights:
        graph.leave_weights("its entries are not mixing weights")
    elif (values < 0).any():
        raise InputError(f"{path}: the weight {values.min():g} is below 0; {USE_METROPOLIS}")
    else:
        graph.weights = values
    return graph
