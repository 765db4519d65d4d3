"""The user's own graphs: edge lists and GraphML."""

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
from scipy import sparse

from dog_mpi.config.schema import Topology
from dog_mpi.errors import InputError
from dog_mpi.network.graphs import Graph

HEADERS = (("source", "target"), ("from", "to"), ("src", "dst"), ("node1", "node2"), ("sender", "receiver"))


class Edge(NamedTuple):
    sender: str
    receiver: str
    weight: float | None


class Drawing(NamedTuple):
    """A graph as its file gives it."""

    names: set[str]
    edges: list[Edge]
    directed: bool


def read_drawing(path: str, directed: bool) -> Drawing:
    try:
        if path.lower().endswith((".graphml", ".xml")):
            return _graphml(path, directed)
        edges = list(_edge_list(path))
    except OSError as error:
        raise InputError(f"cannot read the graph {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"the graph {path} is not UTF-8 text; save it as UTF-8") from error
    if not edges:
        raise InputError(f"the graph {path} has no edges; for none, use topology.name=disconnected")
    return Drawing({name for edge in edges for name in edge[:2]}, edges, directed)


def read_graphs(paths: list[str], topology: Topology, nodes: int) -> list[Graph]:
    """A name means the same node in every file."""
    drawings = [read_drawing(path, topology.directed) for path in paths]
    number = _numbering({name for drawing in drawings for name in drawing.names}, nodes, " with ".join(paths))
    return [_graph(drawing, path, number, topology, nodes) for drawing, path in zip(drawings, paths, strict=True)]


def _graph(drawing: Drawing, path: str, number: dict[str, int], topology: Topology, nodes: int) -> Graph:
    _, edges, directed = drawing
    with_weight = sum(edge.weight is not None for edge in edges)
    weighted = topology.weights == "file" or (topology.weights is None and with_weight > 0)
    if weighted and with_weight < len(edges):
        raise InputError(f"{path}: only {with_weight} of {len(edges)} edges have a weight; see topology.weights")
    entries: dict[tuple[int, int], float | None] = {}
    for sender, receiver, weight in edges:
        i, j, value = number[receiver], number[sender], weight if weighted else 1.0
        for entry in [(i, j)] if directed else [(i, j), (j, i)]:
            if (weighted or i != j) and entries.setdefault(entry, value) != value:
                raise InputError(f"{path}: the edge {sender} - {receiver} has two weights; they must be symmetric")
    ends = np.array(list(entries), dtype=np.int32).reshape(-1, 2).T
    values = np.array(list(entries.values()), dtype=float)
    return Graph(sparse.csr_array((values, tuple(ends)), shape=(nodes, nodes)), directed, weighted)


def node_count(names: set[str]) -> int:
    """The fewest nodes that hold the graph."""
    numbers = [int(name) for name in names if name.isdecimal()]
    return max(numbers) + (0 in numbers) if len(numbers) == len(names) > 0 else len(names)


def _numbering(names: set[str], nodes: int, path: str) -> dict[str, int]:
    """Numbers count from 0, or from 1 if they reach `nodes`. Other names are numbered in their natural order."""
    numbered, needed = all(name.isdecimal() for name in names), node_count(names)
    if needed > nodes or (needed < nodes and not numbered):
        raise InputError(f"the graph {path} has {needed} nodes and the run has {nodes}; set nodes={needed}")
    if numbered:
        from_one = any(int(name) == nodes for name in names)
        return {name: int(name) - from_one for name in names}
    natural = sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))
    return {name: number for number, name in enumerate(natural)}


def _edge_list(path: str) -> Iterator[Edge]:
    columns: list[int] = []  # Where a header has put the sender, the receiver and perhaps the weight.
    for number, line in enumerate(Path(path).read_text(encoding="utf-8-sig").splitlines(), 1):
        cells = _cells(line)
        if header := next((names for names in HEADERS if set(names) <= set(cells)), None):
            columns = [cells.index(name) for name in (*header, "weight") if name in cells]
            continue
        cells = [cell for cell in ([cells[at] for at in columns if at < len(cells)] if columns else cells) if cell]
        if not cells:
            continue
        if len(cells) not in (2, 3):
            raise InputError(f"{path}, line {number}: expected two nodes and perhaps a weight, not {line!r}")
        yield Edge(_name(cells[0]), _name(cells[1]), _weight(cells[2], f"{path}, line {number}") if cells[2:] else None)


def _cells(line: str) -> list[str]:
    line = re.sub(r"(^|\s)#.*|^sep=.$", "", line)
    line = re.sub(r"\{(?:.*'weight': ([^,}]+))?.*\}", r"\1", line).strip(" ")  # How networkx writes attributes.
    delimiter = next((mark for mark in ";\t," if mark in line), " ")
    return [
        cell.strip().casefold() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]


def _name(cell: str) -> str:
    """NumPy and spreadsheets write node 3 as 3.0 or 3.000e+00."""
    is_whole = re.fullmatch(r"\d+\.\d*(e\+\d\d)?", cell) and float(cell).is_integer()
    return str(int(float(cell))) if is_whole else cell


def _graphml(path: str, directed: bool) -> Drawing:
    import networkx

    try:
        graph = networkx.read_graphml(path)
    except (ParseError, networkx.NetworkXError, ValueError, KeyError) as error:
        raise InputError(f"{path} is not valid GraphML: {error}") from error
    if directed and not graph.is_directed():
        raise InputError(f"topology.directed is set, but {path} declares its edges undirected")
    edges = [
        Edge(sender, receiver, None if weight is None else _weight(str(weight), path))
        for sender, receiver, weight in graph.edges(data="weight")
    ]
    return Drawing(set(graph), edges, graph.is_directed())


def _weight(text: str, where: str) -> float:
    try:
        weight = float(text.replace(",", "."))  # No weight reaches 1,000, so a comma is a decimal mark.
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise InputError(f"{where}: the weight {text!r} is not a number of at least 0")
    return weight
