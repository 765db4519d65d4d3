"""GraphML, GML and adjacency lists, by networkx."""

import io
import re
from collections import Counter
from xml.etree.ElementTree import ParseError

import numpy as np

from dog_mpi.config.schema import Topology
from dog_mpi.errors import InputError
from dog_mpi.graphs.readers.base import GraphFile, by_title

FORMAT_NAMES = {"graphml": "GraphML", "gml": "GML", "adjacency-list": "as an adjacency list"}


def read_with_networkx(path: str, content: bytes, format: str, topology: Topology) -> GraphFile:
    import networkx

    try:
        if format == "graphml":
            graph = networkx.read_graphml(io.BytesIO(content))
        elif format == "gml":
            graph = networkx.parse_gml(_as_multigraph(content.decode("utf-8-sig")), label=None)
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
        found.labels = _distinct_labels({node: str(label or node) for node, label in graph.nodes(data="label")})
    node_defaults = graph.graph.get("node_default", {})
    found.node_attributes = lambda: by_title([node_defaults | data for _, data in graph.nodes(data=True)])
    defaults = graph.graph.get("edge_default", {})
    found.attributes = lambda: by_title([defaults | data for *_, data in edges])
    default = defaults.get("weight", "")
    found.take_weights([str(data.get("weight", data.get("Weight", default))) for *_, data in edges], topology.weights)
    return found


def _distinct_labels(labels: dict[object, str]) -> list[str]:
    """The Topology Zoo gives one label to all of a city's routers, so a label that repeats gets its node's id."""
    counts = Counter(labels.values())
    return [label if counts[label] == 1 else f"{label} ({node})" for node, label in labels.items()]


def _as_multigraph(gml: str) -> str:
    """The Topology Zoo's files repeat edges and labels, which networkx takes only from a multigraph read by id."""
    gml = re.sub(r"(?m)^\s*multigraph\s+\d\s*$", "", gml)
    gml = re.sub(r"\bNP\.\w+\(([^()]*)\)", r"\1", gml)  # How some releases of networkx write NumPy 2's numbers.
    return re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", gml, count=1)
