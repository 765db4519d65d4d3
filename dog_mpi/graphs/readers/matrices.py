"""Adjacency and mixing matrices, in which row i and column j hold the edge from i to j."""

import io
import re

import numpy as np
from scipy import sparse

from dog_mpi.arrays import Array, Matrix
from dog_mpi.config.schema import MAX_NODES, Topology
from dog_mpi.errors import InputError
from dog_mpi.graphs.built_in import MAX_LINKS
from dog_mpi.graphs.readers.base import UNNAMED, USE_METROPOLIS, GraphFile
from dog_mpi.graphs.readers.lines import Lines, is_number
from dog_mpi.graphs.weights import MOST_ROUNDING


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
    return _graph(path, matrix, [str(row + 1) for row in range(rows)], topology, any_values=True)


def read_numpy_matrix(path: str, content: bytes, topology: Topology) -> GraphFile:
    try:
        matrix = np.load(io.BytesIO(content))
        if not isinstance(matrix, np.ndarray):
            matrix = matrix[matrix.files[0]] if len(matrix.files) == 1 else sparse.load_npz(io.BytesIO(content))
        if matrix.dtype.kind not in "biuf":
            raise ValueError(f"it holds {matrix.dtype}")
    except ValueError as error:
        raise InputError(f"{path} is not one NumPy or SciPy matrix (pickles are never loaded): {error}") from error
    _check_shape(path, matrix.shape)
    return _graph(path, matrix, None, topology)


def read_text_matrix(path: str, lines: Lines, topology: Topology) -> GraphFile:
    names, values = _square(lines.rows)
    if values is None:
        raise InputError(f"{path} is not a square table of numbers, as topology.format=matrix says")
    return _graph(path, values, names, topology)


def is_matrix(path: str, lines: Lines) -> bool:
    """Whether a table of text is a matrix. Three weighted edges are a square table too."""
    names, values = _square(lines.rows)
    if values is None or lines.konect_kind or len(values) < 2:
        return False
    has_row_names = names is not None and len(lines.rows[1]) > len(values)
    if has_row_names or (values[:, :2] % 1).any():
        return True
    if len(values) == 2:
        return False
    if np.array_equal(values, values.T) or np.isin(values, (0, 1)).all():
        return True
    if len(values) > 3 and names is None:
        raise InputError(f"{path} may be a matrix or a list of edges; set topology.format to matrix or edges")
    return False


def _square(rows: list[list[str]]) -> tuple[list[str] | None, Array | None]:
    """The names above the columns, if any, and the values, if they form a square."""
    if abs(len(rows[-1]) - len(rows)) > 1:
        return None, None
    rows = [row[:-1] if not row[-1] else row for row in rows]
    first, *body = rows
    names = None
    has_corner = len(first) == len(body) or not is_number(first[0])
    if body and has_corner and first[-len(body) :] == [row[0] for row in body] and len(body[0]) == len(rows):
        names, rows = first[-len(body) :], [row[1:] for row in body]
    elif len(first) == len(body) and (not all(map(is_number, first)) or first == list(map(str, range(len(body))))):
        names, rows = first, body
    if names and len(set(names)) < len(names):
        return None, None
    if not all(len(row) == len(rows) and all(map(is_number, row)) for row in rows):
        return None, None
    return names, np.array([[cell.replace(",", ".") for cell in row] for row in rows], dtype=float)


def _check_shape(path: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise InputError(f"{path}: a graph's matrix must be square, not of shape {shape}")
    if shape[0] > MAX_NODES:
        raise InputError(f"{path} has {shape[0]:,} nodes; the limit is {MAX_NODES:,}")


def _graph(
    path: str, matrix: Matrix, names: list[str] | None, topology: Topology, any_values: bool = False
) -> GraphFile:
    """`any_values` is for collections whose matrices come from other problems, and seldom hold mixing weights."""
    entries = sparse.coo_array(abs(matrix) if matrix.dtype.kind == "c" else matrix.astype(float))
    entries.eliminate_zeros()
    values, size = entries.data, entries.shape[0]
    if not np.isfinite(values).all():
        raise InputError(f"{path}: the matrix has a missing or infinite entry")
    ends = np.column_stack([entries.row, entries.col])
    graph = GraphFile(path, names or list(map(str, range(size))), ends, None, topology.directed, True, True)
    graph.attributes = lambda: {} if (values == 1).all() else {UNNAMED: list(map(str, values.tolist()))}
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
    if topology.weights is None and not (is_stochastic or (are_shares and (leaves_remainder or not any_values))):
        graph.leave_weights("its entries are not mixing weights")
    elif (values < 0).any():
        raise InputError(f"{path}: the weight {values.min():g} is below 0; {USE_METROPOLIS}")
    else:
        graph.weights = values
    return graph
