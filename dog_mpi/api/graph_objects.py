"""Graphs that are given as Python objects become files, and so take the same way as a user's file."""

import hashlib
import io
from collections.abc import Callable
from numbers import Real
from typing import Any

from dog_mpi.errors import InputError
from dog_mpi.support.plugins import is_instance

Keys = dict[str, object]
Store = Callable[[str, bytes], str]  # Given a file's name and content, it returns the path.
GRAPH_KEYS = ("topology", "topology.name", "topology.path")


def is_networkx(value: object) -> bool:
    return is_instance(value, "networkx", "Graph")


def holds_graphs(value: object) -> bool:
    parts = value if isinstance(value, list | tuple) else [value]
    return any(is_networkx(part) or len(getattr(part, "shape", ())) > 1 or _is_row(part) for part in parts)


def _is_row(value: object) -> bool:
    """Of a matrix, or an edge, in plain lists. Such a graph is refused, since it may be either."""
    return isinstance(value, list | tuple) and any(isinstance(entry, Real) for entry in value)


def graph_keys(value: Any, store: Store) -> tuple[Keys, Keys]:
    """For one graph, or several that take turns: the keys that name their files, and the defaults that they imply."""
    from dog_mpi.graphs.own.objects import has_mixing_weights

    graphs = list(value) if isinstance(value, list | tuple) or len(getattr(value, "shape", ())) == 3 else [value]
    if all(map(is_networkx, graphs)) and len(are_weighted := set(map(has_mixing_weights, graphs))) == 1:
        paths, nodes = [networkx_file(graph, store) for graph in graphs], len(set().union(*graphs))
        implied: Keys = {"topology.format": None, "topology.weights": "file" if any(are_weighted) else "metropolis"}
    else:
        paths, sizes = map(list, zip(*(_matrix_file(graph, store) for graph in graphs), strict=True))
        if (nodes := min(sizes)) != max(sizes):
            raise InputError(f"topology: graphs that take turns need the same nodes, not {nodes} and {max(sizes)}")
        implied = {"topology.format": "mixing-matrix", "topology.weights": None}
    return {"topology.name": "file", "topology.path": paths if len(paths) > 1 else paths[0]}, implied | {"nodes": nodes}


def _matrix_file(graph: Any, store: Store) -> tuple[str, int]:
    from scipy import sparse

    from dog_mpi.graphs.own.objects import as_matrix, checked_weights

    try:
        matrix = as_matrix(checked_weights(graph)[0])
    except InputError as error:
        raise InputError(f"topology: {error}") from None
    sparse.save_npz(file := io.BytesIO(), matrix, compressed=False)
    return _stored(file.getvalue(), ".npz", store), matrix.shape[0]


def networkx_file(graph: Any, store: Store, is_physical: bool = False) -> str:
    import networkx

    plain = networkx.DiGraph() if graph.is_directed() else networkx.Graph()
    plain = type(graph)() if is_physical else plain  # Parallel cables stay apart.
    plain.add_nodes_from(map(str, graph))
    if len(plain) < len(graph):
        raise InputError("two of the graph's nodes have the same name as text")
    for node, data in graph.nodes(data=True) if is_physical else []:  # They may hold its coordinates.
        plain.nodes[str(node)].update({str(title): str(value) for title, value in data.items()})
    for sender, receiver, data in graph.edges(data=True):
        if is_physical:
            kept: dict[str, object] = {str(title): str(value) for title, value in data.items()}
        else:
            kept = {} if data.get("weight") is None else {"weight": float(data["weight"])}
        plain.add_edges_from([(str(sender), str(receiver), kept)])
    return _stored("\n".join(networkx.generate_graphml(plain)).encode(), ".graphml", store)


def _stored(content: bytes, suffix: str, store: Store) -> str:
    """Its name follows from its content, so keys that are equal mean the same graph."""
    return store(hashlib.sha256(content).hexdigest()[:20] + suffix, content)
