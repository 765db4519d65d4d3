"""Networks whose nodes have coordinates, with the quirks of the Topology Zoo's files."""

import math

import networkx as nx
import numpy as np
import pytest

from dog_mpi import InputError
from helpers.networks import read_network

DEGREE = 8.5e-6 * 40_030.2 / 360  # The latency of one along a great circle.
NODES = [("Quito", 0, -78), ("Quito", 0, -78), ("Kisumu", 0, 34), ("Odesa", 46, 34), ("Nome", 64, -146)]
LINKS = [(0, 1, None), (1, 2, 1e9), (1, 2, 1e10), (2, 3, 8e6), (3, 4, 8e6)]


def zoo_file(format, nodes=NODES, links=LINKS):
    """Labels and links repeat, and a link's speed stands both in bits a second and in words."""
    places = [
        {"label": label} | ({} if north is None else {"Latitude": north, "Longitude": east})
        for label, north, east in nodes
    ]
    speeds = [{"LinkSpeed": "1", "LinkLabel": "1 Gbps", "LinkSpeedRaw": raw} if raw else {} for *_, raw in links]
    edges = [(source, target, speed) for (source, target, _), speed in zip(links, speeds, strict=True)]
    if format == "graphml":
        graph = nx.MultiGraph()
        graph.add_nodes_from(enumerate(places)), graph.add_edges_from(edges)
        return "\n".join(nx.generate_graphml(graph))

    def block(kind, values):
        return f"{kind} [ {' '.join(f'{title} {value!r}' for title, value in values.items())} ]\n".replace("'", '"')

    blocks = [block("node", {"id": node} | place) for node, place in enumerate(places)]
    blocks += [block("edge", {"source": source, "target": target} | speed) for source, target, speed in edges]
    return f'graph [\nNetwork "Made up"\n{"".join(blocks)}]\n'


def along(network, nodes):
    return network.paths(np.array(nodes[:-1]), np.array(nodes[1:]))


@pytest.mark.parametrize("format", ["gml", "graphml"])
def test_links_are_as_long_as_great_circles_and_as_fast_as_the_file_says(write, format):
    network = read_network(write(f"zoo.{format}", zoo_file(format)), 5, bandwidth=100)
    latency, seconds_per_byte = along(network, range(5))
    assert latency / DEGREE == pytest.approx([0, 112, 46, 70], rel=1e-5)  # The last goes over the pole.
    assert seconds_per_byte == pytest.approx([0.01, 8e-10, 1e-6, 1e-6])
    assert network.names == ["Quito (0)", "Quito (1)", "Kisumu", "Odesa", "Nome"] and not network.notes


@pytest.mark.parametrize("format", ["gml", "graphml"])
def test_a_node_without_coordinates_is_refused_or_put_amid_its_neighbours(write, format):
    nodes = [("West", 0, 170), ("None", None, None), ("East", 0, -170), ("Peer", None, None)]
    path = str(write(f"zoo.{format}", zoo_file(format, nodes, [(0, 1, None), (1, 2, None), (2, 3, None)])))
    with pytest.raises(InputError, match=r"no latitude and longitude for None, Peer.*network\.estimate_places=true"):
        read_network(path, 4)
    network = read_network(path, 4, estimate_places=True)
    assert along(network, range(4))[0] / DEGREE == pytest.approx([10, 10, 0], rel=1e-5, abs=1e-9)
    assert "None, Peer, so each was put amid" in network.notes[0]


@pytest.mark.parametrize("latitude", [91, "north"])
def test_coordinates_must_be_degrees(write, latitude):
    path = str(write("zoo.gml", zoo_file("gml", [("a", latitude, 0), ("b", 0, 0)], [(0, 1, None)])))
    with pytest.raises(InputError, match="the latitude of a must be in degrees"):
        read_network(path, 2)


def test_a_networkx_graph_has_coordinates_too_and_a_links_own_distance_comes_first(run):
    graph = nx.Graph([("a", "b"), ("b", "c", {"distance": 100})])
    graph.add_nodes_from([("a", {"lat": 0, "lon": 0}), ("b", {"lat": np.float64(3), "lon": 0})])
    summary = run("rounds=1", "regret.static=false", network={"path": graph}).summary
    assert math.isclose(summary["seconds"]["simulated"], 3 * DEGREE + 100 * 8.5e-6, rel_tol=1e-5)


@pytest.mark.parametrize("keys", [["network"], ["topology"], ["topology", "network"]])
def test_labels_say_which_rows_a_node_gets(run, write, keys):
    path = write("zoo.graphml", zoo_file("graphml", NODES[:1:-1], [(0, 1, None), (1, 2, None)]))
    counts = {"Nome": 5, "Odesa": 7, "Kisumu": 9}
    rows = "".join(f"{site},{row},{row % 2}\n" for site, count in counts.items() for row in range(count))
    data = {"path": write("rows.csv", f"site,x,label\n{rows}"), "split": "column", "split_column": "site"}
    words = [f"{key}.path={path}" for key in keys] + ["topology.name=file"] * ("topology" in keys)
    nodes = run("nodes=3", "regret.static=false", "step.size=0.1", *words, data=data).nodes
    assert dict(zip(nodes["id"], nodes["samples"], strict=True)) == counts
