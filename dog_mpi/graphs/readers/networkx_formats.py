"""GraphML, GML and adjacency lists, by networkx."""

import io
import re
from collections import Counter
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

import numpy as np

from dog_mpi.config.schema import Topology
from dog_mpi.errors import InputError
from dog_mpi.graphs.readers.base import GraphFile, by_title

if TYPE_CHECKING:
    import networkx

FORMAT_NAMES = {"graphml": "GraphML", "gml": "GML", "adjacency-list": "as an adjacency list"}


def read_with_networkx(path: str, content: bytes, format: str, topology: Topology) -> GraphFile:
    import networkx

    try:
        if format == "graphml":
            graph = networkx.read_graphml(io.BytesIO(content))
        elif format == "gml":
            graph = _parse_gml(content.decode("utf-8-sig"))
        else:
            lines = [line for line in content.decode("utf-8-sig").splitlines() if line.partition("#")[0].strip()]
            graph = networkx.parse_adjlist(lines, create_using=networkx.DiGraph if topology.directed else None)
    except UnicodeError:
        raise
    except (ParseError, networkx.NetworkXError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not valid {FORMAT_NAMES[format]}: {error}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error
    if not len(graph):
        raise InputError(f"the graph {path} has no nodes")
    if topology.directed and not graph.is_directed():
        raise InputError(f"topology.directed is set, but {path} declares its edges undirected")

    names, is_ordered = list(map(str, graph)), False
    labels = [str(label) for _, label in graph.nodes(data="label") if label is not None]
    if format == "gml" and len(set(labels)) == len(graph):  # networkx keeps a node's name there.
        names, is_ordered = labels, not all(label.isdecimal() for label in labels)
    place = {node: number for number, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    ends = np.array([(place[sender], place[receiver]) for sender, receiver, _ in edges], dtype=int).reshape(-1, 2)
    found = GraphFile(path, names, ends, None, graph.is_directed(), declares_nodes=True, is_ordered=is_ordered)
    if all(name.isdecimal() for name in names) and any(label and not label.isdecimal() for label in labels):
        found.labels = _distinct_labels(graph)
    node_defaults = graph.graph.get("node_default", {})
    found.node_attributes = lambda: by_title([node_defaults | data for _, data in graph.nodes(data=True)])
    defaults = graph.graph.get("edge_default", {})
    found.attributes = lambda: by_title([defaults | data for *_, data in edges])
    default = defaults.get("weight", "")
    found.take_weights([str(data.get("weight", data.get("Weight", default))) for *_, data in edges], topology.weights)
    return found


def _distinct_labels(graph: "networkx.Graph") -> list[str]:
    """The Topology Zoo gives one label to all of a city's routers, so a label that repeats gets its node's id."""
    labels = {node: str(label or node) for node, label in graph.nodes(data="label")}
    counts = Counter(labels.values())
    return [label if counts[label] == 1 else f"{label} ({node})" for node, label in labels.items()]


def _parse_gml(text: str) -> "networkx.Graph":
    """The Topology Zoo's files repeat edges and labels, which networkx takes only from a multigraph read by id."""
    import networkx

    text = re.sub(r"(?m)^\s*multigraph\s+\d\s*$", "", text)
    text = re.sub(r"\bNP\.\w+\(([^()]*)\)", r"\1", text)  # How some releases of networkx write NumPy 2's numbers.
    return networkx.parse_gml(re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1), label=None)
