"""The user's own graphs: gives the nodes of their files numbers, and turns the edges into matrices."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from dog_mpi.arrays import Sparse
from dog_mpi.config.schema import MAX_NODES, Topology, as_list
from dog_mpi.errors import InputError, listing
from dog_mpi.graphs import weights
from dog_mpi.graphs.balance import Balance, balance_of, refined
from dog_mpi.graphs.mixing_graph import MixingGraph
from dog_mpi.graphs.readers import read_graph_file
from dog_mpi.graphs.readers.base import GraphFile

MAX_TURNS = 256  # Each has a communicator, and MPICH has about 2,000.


class GraphFiles:
    """The files of topology.path, taken together: a name means the same node in every one."""

    def __init__(self, topology: Topology, nodes: int | None) -> None:
        self.files = [read_graph_file(path, topology, nodes) for path in as_list(topology.path)]
        self.paths = " with ".join(file.path for file in self.files)
        self.names = {name for file in self.files for name in file.names}
        self.declare_nodes = all(file.declares_nodes for file in self.files)
        self.notes = [note for file in self.files for note in file.notes]

    def other_size(self, count: int, nodes: int) -> str:
        return f"the graph {self.paths} has {count} nodes and the run has {nodes}; set nodes={count}"


def from_files(topology: Topology, nodes: int, seed: int) -> MixingGraph:
    """The graphs of topology.path, which take turns."""
    if (turns := len(as_list(topology.path))) > MAX_TURNS:
        raise InputError(f"topology.path lists {turns} graphs; the limit is {MAX_TURNS}, but a function has none")
    graph = GraphFiles(topology, nodes)
    numbers, names = _number_nodes(graph, nodes)
    for file in graph.files:
        if file.mixing and len(file.names) != nodes:
            raise InputError(graph.other_size(len(file.names), nodes))
    adjacencies = [file.mixing[0] if file.mixing else _adjacency(file, numbers, nodes) for file in graph.files]
    components, matrices = weights.strong_components(adjacencies), []
    for file, adjacency in zip(graph.files, adjacencies, strict=True):
        if file.mixing:
            matrices.append(adjacency)
        elif file.weights is not None:
            matrices.append(weights.users_weights(adjacency, file.directed, file.path, names, graph.notes))
        elif file.directed:
            matrices.append(weights.push_weights(adjacency, components))
        else:
            matrices.append(weights.metropolis(adjacency))
    components, balances = weights.strong_components(matrices), list(map(_balance, graph.files, matrices))
    for file, matrix, balance in zip(graph.files, matrices, balances, strict=True):
        receivers, senders = matrix.nonzero()
        drained = senders[components[receivers] != components[senders]]
        if (file.weights is not None or file.mixing) and balance == "column-stochastic" and len(drained):
            raise InputError(
                f"{file.path}: weight that node {names[drained[0]]} sends never comes back, so push-sum would divide "
                "by zero; set topology.weights=metropolis for weights that allow this"
            )
    if "row-stochastic" in balances:
        graph.notes.append("the columns of W do not sum to 1, so some nodes' samples count for more than others'")
    return MixingGraph(
        topology.name,
        matrices,
        directed=any(file.directed for file in graph.files),
        node_names=unless_node_numbers(names),
        notes=graph.notes,
        balances=tuple(dict.fromkeys(balances)),
    )


def _balance(file: GraphFile, matrix: Sparse) -> Balance:
    """A directed file's weights are made for push-sum, even where an edge with no way back keeps a column from 1."""
    if file.mixing:
        return file.mixing[1]
    if not file.directed:
        return "symmetric"
    balance = balance_of(matrix)
    return refined(matrix, balance) if balance == "doubly stochastic" else "column-stochastic"


def graph_names(topology: Topology, nodes: int) -> list[str] | None:
    """Each node's name. None without files, and where their ids are the node numbers."""
    return unless_node_numbers(_number_nodes(GraphFiles(topology, nodes), nodes)[1]) if topology.path else None


def unless_node_numbers(names: list[str]) -> list[str] | None:
    return None if all(name == str(number) for number, name in enumerate(names)) else names


def count_nodes(topology: Topology) -> int:
    """The nodes that the files declare, or else the fewest that hold their ids. It is 0 without files."""
    graph = GraphFiles(topology, None)
    if not are_numbers(graph.names):
        return len(graph.names)
    ids = set(map(int, graph.names))
    if graph.declare_nodes:
        return len(ids)
    if (span := _span(ids)) > MAX_NODES:
        raise InputError(
            f"the graph {graph.paths} has the node id {max(ids)}, past the limit of {MAX_NODES:,} nodes; "
            f"to number its {len(ids):,} ids in order, set nodes={len(ids)}"
        )
    return span


def graph_doubt(topology: Topology, nodes: int, algorithm: str) -> str | None:
    """Why the run would not be on the graph that its files give, if it would not."""
    graph = GraphFiles(topology, nodes)
    if doubt := next((file.doubt for file in graph.files if file.doubt), None):
        return doubt
    if graph.declare_nodes and len(graph.names) < nodes:
        return graph.other_size(len(graph.names), nodes)
    # Only push-sum has the choice: other algorithms need each edge both ways.
    if algorithm == "push-sum" and (directed := [file.path for file in graph.files if file.seems_directed]):
        return (
            f"the graph {' with '.join(directed)} has directions, which push-sum would lose; set "
            "topology.directed=true, or use an algorithm for undirected graphs, such as dog"
        )
    return None


def is_whole(name: str) -> bool:
    return name.isdecimal() and len(name) < 100


def are_numbers(names: Iterable[str]) -> bool:
    return all(map(is_whole, names))


def _span(ids: set[int]) -> int:
    """The fewest nodes that have these ids, counted from 0 or from 1."""
    return max(ids) + (0 in ids)


def _number_nodes(graph: GraphFiles, nodes: int) -> tuple[dict[str, int], list[str]]:
    """The node of each name in the files, and what people call each node."""
    first = graph.files[0]
    if len(graph.files) == 1 and first.is_ordered and len(graph.names) == nodes:
        numbers, called = {name: number for number, name in enumerate(first.names)}, list(first.names)
    elif are_numbers(graph.names):
        numbers, called = _number_by_id(graph, nodes)
    else:
        numbers, called = _number_by_name(graph, nodes)
    if first.labels:
        for name, label in zip(first.names, first.labels, strict=True):
            called[numbers[name]] = label
    return numbers, called


def _number_by_id(graph: GraphFiles, nodes: int) -> tuple[dict[str, int], list[str]]:
    """In order if there is an id for each node. Otherwise ids count from 0, or from 1 if they reach `nodes`."""
    ids = set(map(int, graph.names))
    in_order, count, span = sorted(ids), len(ids), _span(ids)
    if count != nodes:
        if span > nodes:
            gaps = f", or set nodes={span} to make unused ids isolated nodes" if count < span <= MAX_NODES else ""
            raise InputError(graph.other_size(count, nodes) + gaps)
        first = int(nodes in ids)
        in_order = list(range(first, first + nodes))
        graph.notes.append(
            f"the graph {graph.paths} has {count:,} ids, so {nodes - count:,} of the {nodes:,} nodes are isolated; "
            f"to have only those in the file, set nodes={count}"
        )
    number = {id: number for number, id in enumerate(in_order)}
    return {name: number[int(name)] for name in graph.names}, list(map(str, in_order))


def _number_by_name(graph: GraphFiles, nodes: int) -> tuple[dict[str, int], list[str]]:
    def natural(name: str) -> tuple[str, str, str]:
        key = name if graph.declare_nodes else name.casefold()
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), key), key, name

    names, notes = sorted(graph.names, key=natural), graph.notes
    if 4 * len(words := [name for name in names if not is_whole(name)]) <= len(names):
        notes.append(f"the graph {graph.paths} has nodes named {listing(map(repr, words))} among numbered ones")
    if len(names) == nodes:
        if twins := similar_names(names):
            notes.append(f"the graph {graph.paths} has both {twins[0]!r} and {twins[1]!r}, which are different nodes")
        return {name: number for number, name in enumerate(names)}, names
    caseless = {name.casefold(): name for name in names}
    if len(caseless) != nodes or any(file.declares_nodes for file in graph.files):
        header = ", or topology.header=true if its first line is a header" if len(names) == nodes + 2 else ""
        raise InputError(graph.other_size(len(names), nodes) + header)
    notes.append(f"names in {graph.paths} that differ only in letter case are one node, since nodes={nodes}")
    number = {key: number for number, key in enumerate(caseless)}
    return {name: number[name.casefold()] for name in names}, list(caseless.values())


def similar_names(names: list[str]) -> tuple[str, str] | None:
    """The first two names that may be one name, mistyped."""
    seen: dict[str, str] = {}
    for name in names:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")
        if seen.setdefault(plain, name) != name:
            return seen[plain], name
    return None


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
