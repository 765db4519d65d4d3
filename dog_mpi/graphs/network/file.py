"""The file of a physical network: numbers its nodes, and lists its links in each direction."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Topology
from dog_mpi.config.schema.network import NetworkKeys
from dog_mpi.errors import InputError, listing
from dog_mpi.graphs.from_files import are_numbers, similar_names
from dog_mpi.graphs.network.link_values import LinkValues, link_values
from dog_mpi.graphs.readers import read_graph_file
from dog_mpi.graphs.readers.base import USE_DISCONNECTED, GraphFile


class NetworkFile(NamedTuple):
    """A link that works both ways stands twice."""

    path: str
    names: list[str]  # Of the nodes, in the order of their numbers.
    senders: Array
    receivers: Array
    values: LinkValues
    notes: list[str]


NetworkReader = Callable[[str, NetworkKeys, int | None, list[str] | None], NetworkFile]


def read_network_file(path: str, keys: NetworkKeys, nodes: int | None, graph_names: list[str] | None) -> NetworkFile:
    """`graph_names` are those that topology.path gives the nodes, if it gives any."""
    file = read_links(path, keys, nodes)
    _refuse_doubts(file)
    return numbered(file, link_values(file, keys), nodes, graph_names)


def read_links(path: str, keys: NetworkKeys, nodes: int | None) -> GraphFile:
    """By the readers of graphs, whose advice is put in terms of the `network` keys."""
    try:
        file = read_graph_file(path, Topology(format=keys.format, header=keys.header, weights="metropolis"), nodes)
    except InputError as error:
        raise InputError(f"network.path: {_with_network_keys(str(error))}") from error
    file.notes = [_with_network_keys(note) for note in file.notes if "topology.directed" not in note]
    return file


def numbered(file: GraphFile, values: LinkValues, nodes: int | None, graph_names: list[str] | None) -> NetworkFile:
    order = _in_order(file, nodes, graph_names)
    senders, receivers = np.argsort(order)[file.ends].T
    lacks_reverse = ~np.isin(receivers * len(order) + senders, senders * len(order) + receivers) & (not file.directed)
    links = np.append(np.arange(len(senders)), np.flatnonzero(lacks_reverse))
    return NetworkFile(
        file.path,
        list(map(file.called, order)),
        np.append(senders, receivers[lacks_reverse]),
        np.append(receivers, senders[lacks_reverse]),
        LinkValues(*(column[links] for column in values)),
        file.notes,
    )


def _with_network_keys(message: str) -> str:
    return re.sub(r"topology\.(?=format\b|header\b)", "network.", message.removesuffix(USE_DISCONNECTED))


def _refuse_doubts(file: GraphFile) -> None:
    if file.doubt:
        raise InputError(file.doubt)
    if file.shifted_line:
        raise InputError(
            f"{file.path}, line {file.shifted_line}: spaces cannot show which cell is empty; write NA in it"
        )
    if not file.declares_nodes and (similar := similar_names(file.names)):
        raise InputError(
            f"the network {file.path} has both {similar[0]!r} and {similar[1]!r}; spell a node's name in one way, "
            "or give two nodes names that differ by more"
        )


def _in_order(file: GraphFile, nodes: int | None, graph_names: list[str] | None) -> list[int]:
    """For each node, its place among the file's names."""
    count = len(file.names)
    if nodes not in (None, count):
        raise InputError(
            f"the network {file.path} has {count:,} nodes ({listing(map(file.called, range(count)), 4)}) and the run "
            f"has {nodes:,}; set nodes={count}"
        )
    own = sorted(range(count), key=lambda place: int(file.names[place])) if are_numbers(file.names) else [*range(count)]
    if not graph_names:
        return own
    key = str.casefold if len({name.casefold() for name in graph_names}) == count else str
    names = file.labels if file.labels and not are_numbers(graph_names) else file.names
    places = {key(name): place for place, name in enumerate(names)}
    if not (strangers := sorted(name for name in graph_names if key(name) not in places)):
        if (matched := [places[key(name)] for name in graph_names]) != own:
            file.notes.append(
                f"the nodes of {file.path} were matched by name to those of topology.path, and have their numbers"
            )
        return matched
    if are_numbers(graph_names) == are_numbers(names):
        raise InputError(f"topology.path names {listing(map(repr, strangers))}, which the network {file.path} lacks")
    file.notes.append(f"{file.path} and topology.path call the nodes differently, so they were matched by their order")
    return own
