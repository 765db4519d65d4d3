"""The user's own graphs: gives the nodes of their files numbers, and turns the edges into matrices."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dog_mpi.arrays import Sparse
from dog_mpi.config.schema import MAX_NODES, Topology, as_list
from dog_mpi.errors import InputError, listing
from dog_mpi.graphs import weights
from dog_mpi.graphs.mixing_graph import MixingGraph
from dog_mpi.graphs.readers import read_graph_file
from dog_mpi.graphs.readers.base import GraphFile

MAX_TURNS = 256  # Each has a communicator, and MPICH has about 2,000.


class NumberedGraphs(NamedTuple):
    files: list[GraphFile]
    numbers: dict[str, int]  # Each name's node.
    node_names: list[str] | None  # None where the files' ids are the node numbers.
    notes: list[str]


def from_files(topology: Topology, nodes: int, seed: int) -> MixingGraph:
    """The graphs of topology.path, which take turns."""
    if (turns := len(as_list(topology.path))) > MAX_TURNS:
        raise InputError(f"topology.path lists {turns} graphs; the limit is {MAX_TURNS}")
    files, numbers, node_names, notes = read_graphs(topology, nodes)
    names, graphs = node_names or range(nodes), [_adjacency(file, numbers, nodes) for file in files]
    components, matrices = weights.strong_components(graphs), []
    for file, adjacency in zip(files, graphs, strict=True):
        if file.weights is not None:
            matrices.append(weights.users_weights(adjacency, file.directed, file.path, names, notes))
        elif file.directed:
            matrices.append(weights.push_weights(adjacency, components))
        else:
            matrices.append(weights.metropolis(adjacency))
    components = weights.strong_components(matrices)
    for file, matrix in zip(files, matrices, strict=True):
        receivers, senders = matrix.nonzero()
        if file.weights is not None and len(drained := senders[components[receivers] != components[senders]]):
            raise InputError(
                f"{file.path}: weight that node {names[drained[0]]} sends never comes back, so push-sum would divide "
                "by zero; set topology.weights=metropolis for weights that allow this"
            )
    return MixingGraph(
        topology.name, matrices, any(file.directed for file in files), node_names=node_names, notes=notes
    )


def read_graphs(topology: Topology, nodes: int) -> NumberedGraphs:
    """A name means the same node in every file."""
    files = _read_files(topology, nodes)
    notes = [note for file in files for note in file.notes]
    numbers, node_names = _number_nodes(files, nodes, notes)
    if labels := files[0].labels:
        for name, label in zip(files[0].names, labels, strict=True):
            node_names[numbers[name]] = label
    return NumberedGraphs(files, numbers, unless_node_numbers(node_names), notes)


def unless_node_numbers(names: list[str]) -> list[str] | None:
    return None if all(name == str(number) for number, name in enumerate(names)) else names


def _read_files(topology: Topology, nodes: int | None) -> list[GraphFile]:
    return [read_graph_file(path, topology, nodes) for path in as_list(topology.path)]


def count_nodes(topology: Topology) -> int:
    """The nodes that the files declare, or else the fewest that hold their ids. It is 0 without files."""
    files = _read_files(topology, None)
    names = {name for file in files for name in file.names}
    if (ids := _whole_ids(names)) is None:
        return len(names)
    distinct, span = len(set(ids.values())), _span(ids)
    if all(file.declares_nodes for file in files):
        return distinct
    if span > MAX_NODES:
        raise InputError(
            f"the graph {_paths(files)} has the node id {max(ids.values())}, past the limit of {MAX_NODES:,} nodes; "
            f"to number its {distinct:,} ids in order, set nodes={distinct}"
        )
    return span


def graph_doubt(topology: Topology, nodes: int, algorithm: str) -> str | None:
    """Why the run would not be on the graph that its files give, if it would not."""
    files = _read_files(topology, nodes)
    if doubt := next((file.doubt for file in files if file.doubt), None):
        return doubt
    count = len({name for file in files for name in file.names})
    if all(file.declares_nodes for file in files) and count < nodes:
        return _other_size(_paths(files), count, nodes)
    # Only push-sum has the choice: other algorithms need each edge both ways.
    if algorithm == "push-sum" and (directed := [file for file in files if file.seems_directed]):
        return (
            f"the graph {_paths(directed)} has directions, which push-sum would lose; set topology.directed=true, "
            "or use an algorithm for undirected graphs, such as dog"
        )
    return None


def _other_size(path: str, count: int, nodes: int) -> str:
    return f"the graph {path} has {count} nodes and the run has {nodes}; set nodes={count}"


def _paths(files: list[GraphFile]) -> str:
    return " with ".join(file.path for file in files)


def is_whole(name: str) -> bool:
    return name.isdecimal() and len(name) < 100


def _whole_ids(names: set[str]) -> dict[str, int] | None:
    return {name: int(name) for name in names} if names and all(map(is_whole, names)) else None


def _span(ids: dict[str, int]) -> int:
    """The fewest nodes that have these ids, counted from 0 or from 1."""
    return max(ids.values()) + (0 in ids.values())


def _number_nodes(files: list[GraphFile], nodes: int, notes: list[str]) -> tuple[dict[str, int], list[str]]:
    """Each name's node, and each node's name."""
    names = {name for file in files for name in file.names}
    if len(files) == 1 and files[0].is_ordered and len(names) == nodes:
        return {name: number for number, name in enumerate(files[0].names)}, list(files[0].names)
    if (ids := _whole_ids(names)) is not None:
        return _number_by_id(ids, nodes, _paths(files), notes)

    def natural(name: str) -> tuple[str, str, str]:
        key = name if all(file.declares_nodes for file in files) else name.casefold()
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), key), key, name

    ordered = sorted(names, key=natural)
    if 0 < 4 * len(words := [name for name in ordered if not is_whole(name)]) <= len(names):
        notes.append(f"the graph {_paths(files)} has nodes named {listing(map(repr, words))} among numbered ones")
    if len(names) == nodes:
        if similar := similar_names(ordered):
            notes.append(
                f"the graph {_paths(files)} has both {similar[0]!r} and {similar[1]!r}, which are different nodes"
            )
        return {name: number for number, name in enumerate(ordered)}, ordered
    caseless = {name.casefold(): name for name in ordered}
    if len(caseless) != nodes or any(file.declares_nodes for file in files):
        raise InputError(
            _other_size(_paths(files), len(names), nodes)
            + (", or topology.header=true if its first line is a header" if len(names) == nodes + 2 else "")
        )
    notes.append(f"names in {_paths(files)} that differ only in letter case are one node, since nodes={nodes}")
    number = {key: number for number, key in enumerate(caseless)}
    return {name: number[name.casefold()] for name in names}, list(caseless.values())


def similar_names(names: list[str]) -> tuple[str, str] | None:
    """The first two names that may be one name, mistyped."""
    seen: dict[str, str] = {}
    for name in names:
        first = seen.setdefault(
            " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix("."), name
        )
        if first != name:
            return first, name
    return None


def _number_by_id(ids: dict[str, int], nodes: int, path: str, notes: list[str]) -> tuple[dict[str, int], list[str]]:
    """In order if there is an id for each node. Otherwise ids count from 0, or from 1 if they reach `nodes`."""
    in_order, span = sorted(set(ids.values())), _span(ids)
    count = len(in_order)
    if count != nodes:
        if span > nodes:
            gaps = f", or set nodes={span} to make unused ids isolated nodes" if count < span <= MAX_NODES else ""
            raise InputError(_other_size(path, count, nodes) + gaps)
        first = int(in_order[-1] == nodes)
        in_order = list(range(first, first + nodes))
        notes.append(
            f"the graph {path} has {count:,} ids, so {nodes - count:,} of the {nodes:,} nodes are isolated; "
            f"to have only those in the file, set nodes={count}"
        )
    number = {id: number for number, id in enumerate(in_order)}
    return {name: number[id] for name, id in ids.items()}, list(map(str, in_order))


def _adjacency(file: GraphFile, numbers: dict[str, int], nodes: int) -> Sparse:
    """Entry (i, j) says that node i hears from node j, and holds the file's weight if it has any."""
    senders, receivers = np.array([numbers[name] for name in file.names], dtype=np.int32)[file.ends].T
    if file.weights is None and not file.directed:
        return weights.undirected(nodes, senders, receivers)
    edges = np.flatnonzero(senders != receivers) if file.weights is None else np.arange(len(senders))
    rows, columns = receivers[edges], senders[edges]
    if not file.directed:
        rows, columns, edges = np.append(rows, columns), np.append(columns, rows), np.tile(edges, 2)
    # An edge that is listed twice, or both ways, takes the weight of its first line.
    order = np.argsort(edges, kind="stable")
    rows, columns, edges = rows[order], columns[order], edges[order]
    _, first, same = np.unique(rows.astype(np.int64) * nodes + columns, return_index=True, return_inverse=True)
    values = np.ones(len(edges)) if file.weights is None else file.weights[edges]
    if len(differing := edges[np.abs(values - values[first][same]) > 1e-12]):
        sender, receiver = (file.names[end] for end in file.ends[differing[0]])
        rule = "" if file.directed else "; they must be symmetric, unless topology.directed is set"
        raise InputError(f"{file.path}: the edge {sender} - {receiver} has two weights{rule}")
    return sparse.csr_array((values[first], (rows[first], columns[first])), shape=(nodes, nodes))
