"""network.path: its files, its paths and its spanning tree."""

from itertools import permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dog_mpi
import oracle.seconds
from dog_mpi import InputError
from dog_mpi.graphs.matching import RandomMatching
from dog_mpi.graphs.network import physical
from dog_mpi.simulated_time.link_state import FreshLinks
from helpers.launch import cli
from helpers.networks import read_network

QUICK = "regret.static=false", "rounds=9"


def between(network, sender, receiver):
    return np.ravel(network.paths(np.array([sender]), np.array([receiver]))).tolist()


@given(st.integers(0, 2**32), st.integers(2, 14), st.sampled_from([0, 100, 10_000]))
def test_paths_and_the_spanning_tree_are_those_of_networkx(monkeypatch, seed, nodes, size):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(physical, "TABLE_ENTRIES", 3 * nodes)  # So that the paths are found in several parts.
    monkeypatch.setattr(physical, "CACHED_ENTRIES", 3 * nodes)
    graph = nx.compose(nx.path_graph(nodes), nx.gnp_random_graph(nodes, random.random() ** 2, seed=seed))
    for _, _, link in graph.edges(data=True):
        link |= {"distance": random.uniform(1, 3000)} | ({"bandwidth": 10 ** random.uniform(3, 7)} if seed % 3 else {})
        link |= {"latency": random.uniform(0, 0.05)} if random.random() < seed % 5 / 4 else {}
    nx.write_graphml(graph, "network.graphml")
    network, pairs = (
        read_network("network.graphml", nodes, latency=0.004, bandwidth=1e5, unit="s"),
        list(permutations(range(nodes), 2)),
    )
    expected = oracle.seconds.paths(graph, 0.004, 1e5)
    np.testing.assert_allclose(np.transpose(network.paths(*np.transpose(pairs))), [expected[pair] for pair in pairs])
    np.testing.assert_allclose(network.all_paths().T[np.dot(pairs, [nodes, 1])], [expected[pair] for pair in pairs])
    tree = nx.from_scipy_sparse_array(network.spanning_tree(size))
    assert set(map(frozenset, tree.edges)) == set(map(frozenset, oracle.seconds.spanning_tree(expected, size).edges))


FILES = {
    "titles.csv": "source,target,distance,bandwidth\nz,y,1000,1e6\ny,x,2000,\n",
    "units.csv": "from,to,latency,bandwidth\nz,y,8.5ms,8Mbit/s\ny,x,17 ms,\n",
    "units-in-titles.csv": "\ufeffid;From;To;Latency (ms);bandwidth_MB/s\r\n1;z;y;8,5;1\r\n2;y;x;17;\r\n",
    "mixed.tsv": "src\tdst\tdistance\tlatency\tbandwidth\nz\ty\t9\t0.0085s\t1e6\ny\tx\t2000 km\t\t\n",
    "networkx.txt": "z y {'distance': np.float64(1000.0), 'bandwidth': '1MB/s'}\ny x {'distance': 2000}\n",
    "parallel.csv": "source,target,distance,bandwidth\nz,y,5000,1e9\nz,y,1000,1\nz,y,1000,1e6\nz,z,0,1\ny,x,2000,\n",
    "labels.gml": 'graph [ node [ id 7 label "z" ] node [ id 1 label "y" ] node [ id 3 label "x" ]'
    ' edge [ source 7 target 1 distance 1000 bandwidth "8 Mbps" ] edge [ source 1 target 3 latency "0.017s" ] ]',
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_write_them_give_one_network_in_their_own_order(write, name):
    network = read_network(write(name, FILES[name]), latency=0.001, bandwidth=1e3)
    assert network.names == ["z", "y", "x"] and not network.notes
    assert between(network, 1, 0) == pytest.approx([0.0095, 1e-6])
    assert between(network, 0, 2) == between(network, 2, 0) == pytest.approx([0.0265, 1.001e-3])


@pytest.mark.parametrize("text", ["2 1 2000\n1 0 1000\n", "0 1000 0\n1000 0 2000\n0 2000 0\n"])
def test_numbers_without_a_title_are_what_the_unit_says(write, text):
    for unit, latency in ("km", 0.0085), ("ms", 1):
        network = read_network(write("network.txt", text), unit=unit)
        assert between(network, 0, 1) == pytest.approx([latency, 0]) and not network.notes
    with pytest.raises(InputError, match=r"does not say what its numbers are.*network\.unit"):
        read_network("network.txt")


def test_a_unit_says_what_a_column_without_a_title_is(write):
    network = read_network(write("network.txt", "a b 20ms\nb c 5ms\n"))
    assert between(network, 0, 2) == pytest.approx([0.025, 0]) and not network.notes


def test_a_networkx_graph_is_a_network(run):
    graph = nx.MultiGraph([("b", "a", {"latency": "3s"}), ("a", "b", {"latency": np.float64(2)})])
    result = run(*QUICK, network={"path": graph, "unit": "s"})
    assert result.summary["seconds"]["simulated"] == 18 and result.nodes["id"].tolist() == ["b", "a"]


def test_each_way_may_have_its_own_values_and_other_numbers_get_a_note(write):
    network = read_network(write("n.csv", "source,target,latency_s,capacity\n0,1,1,9\n1,0,2,9\n1,2,4,9\n"))
    assert [between(network, *pair)[0] for pair in ((0, 2), (2, 0))] == [5, 6] and "not capacity" in network.notes[0]


def test_without_distances_a_message_takes_the_fewest_hops(write):
    network = read_network(write("n.txt", "0 1\n1 2\n2 3\n3 4\n4 0\n"), 5, bandwidth=1)
    assert [between(network, 0, node)[1] for node in range(1, 5)] == [1, 2, 2, 1]
    assert network.spanning_tree(0).nnz == 8 and "add no latency" in network.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,distance\na,b,1\nc,c,1\n", "not connected: it has 2 separate parts.* the nodes a and c"),
        ("source,target,distance\na,b,1\n", r"has 2 nodes \(a, b\) and the run has 3; set nodes=2"),
        ("source,target,distance\na,b,1\nb,c,-1\n", "the link b - c: its distance must be .* at least 0, not '-1'"),
        ("source,target,latency\na,b,1s\nb,c,fast\n", "its latency must be a time"),
        ("source,target,bandwidth\na,b,1\nb,c,0\n", "its bandwidth must be a rate above 0"),
        ("source;target;distance\na;b;1\nb;c;3,560\n", "no thousands separator"),
        ("source,target,distance\na,b,1\nb,c,\n", "the link b - c has no distance, latency or bandwidth"),
        ("source,target,lag\na,b,1\nb,c,2\n", "has no distance, latency or bandwidth; the file has lag"),
        ("source,target,distance,max_rtt\na,b,1,5\nb,c,2,5\n", "cannot tell what 'max_rtt' holds"),
        (
            "source,target,latency_ms,bandwidth\na,b,1,9\nb,c,,9\n",
            "b - c has no distance or latency, though other links do",
        ),
        ("source,target,lag,bw\na,b,1ms,1Mbps\nb,c,2ms,1Mbps\n", "the file has lag, bw, so rename"),
        ("source,target,distance (miles)\na,b,1\nb,c,2\n", r"the file has distance \(miles\)"),
        ("source,target,latency_s,latency_ms\na,b,1,1\nb,c,2,2\n", "gives its latency twice"),
        ("a b 1\nb\n", r"network\.path: .*set network\.format"),
        (
            "graph [ directed 1 node [ id 0 ] node [ id 1 ] node [ id 2 ] edge [ source 0 target 1 ]"
            " edge [ source 1 target 2 ] ]",
            "cannot go both ways",
        ),
    ],
)
def test_bad_files_are_refused(run, write, text, message):
    with pytest.raises(InputError, match=message):
        run("nodes=3", network={"path": write("network.txt", text)})


def test_a_graphs_names_find_their_nodes_in_the_network(run, write):
    write("n.csv", "source,target,latency_s\nz,y,1\ny,x,0\n")
    words = *QUICK, "nodes=3", "network.path=n.csv", "topology={name: file, path: graph.txt, header: false}"
    write("graph.txt", "x y\nz z\n")
    result = run(*words)
    assert result.nodes["id"].tolist() == ["x", "y", "z"] and result.summary["seconds"]["simulated"] == 0
    assert run(*words, "algorithm=cog").nodes["id"].tolist() == ["x", "y", "z"]
    write("graph.txt", "x y\ny w\n")
    with pytest.raises(InputError, match=r"names 'w', which the network .* lacks"):
        run(*words)


def test_names_that_are_numbers_are_matched_too(write):
    path = str(write("n.csv", "source,target,latency_s\n10,20,1\n20,30,2\n"))
    assert between(read_network(path, 3, ["30", "10", "20"]), 0, 1)[0] == 3
    assert "matched by their order" in read_network(path, 3, ["a", "b", "c"]).notes[0]
    with pytest.raises(InputError, match="names '40'"):
        read_network(path, 3, ["10", "20", "40"])


def test_the_spanning_tree_suits_the_size_of_the_model(run, write):
    write("n.csv", "source,target,latency_s,bandwidth\n0,1,1,1e9\n1,2,1,1e9\n0,2,0.5,1000\n")
    words = *QUICK, "nodes=3", "network.path=n.csv", "topology=spanning-tree"
    for more, uses_thin_link in ([], True), (["model={name: mlp, hidden: [20]}"], False):
        edges = np.loadtxt(run(*words, *more).folder / "edges.csv", delimiter=",", skiprows=1).tolist()
        assert len(edges) == 4 and ([0, 2] in edges) == uses_thin_link
    assert "3 nodes\n  graph           spanning-tree, degree 1 to 2" in cli(None, "graph", *words[-2:]).stdout


def test_the_paths_of_all_pairs_take_few_steps_however_long_they_are(write, monkeypatch):
    """Walking them hop by hop took a minute for random matchings on a ring of 3,000 nodes."""
    nodes, looked_up, search = 200, [], np.searchsorted
    network = read_network(write("n.txt", "".join(f"{node} {(node + 1) % nodes} 1s\n" for node in range(nodes))), nodes)
    monkeypatch.setattr(np, "searchsorted", lambda pairs, hops: looked_up.append(np.size(hops)) or search(pairs, hops))
    messages = FreshLinks(RandomMatching(nodes, 0), network).messages(0)
    apart = abs(messages.senders - messages.receivers)
    assert np.array_equal(messages.latency, np.minimum(apart, nodes - apart)) and sum(looked_up) <= 2 * nodes**2


def test_a_resume_refuses_another_network_but_not_a_moved_one(run, write):
    path = write("n.csv", "source,target,latency_s\n0,1,1\n1,2,1\n")
    stopped = run(*QUICK, "nodes=3", "network.path=n.csv", "output.block_rounds=2", "checkpoint.wall_seconds=1e-9")
    other = write("other.csv", path.read_text().replace("2,1", "2,3"))
    with pytest.raises(InputError, match="the network has changed"):
        dog_mpi.resume(stopped.folder, f"network.path={other}", progress=False)
    moved = f"network.path={path.rename('moved.csv')}", "checkpoint.wall_seconds=null"
    assert dog_mpi.resume(stopped.folder, *moved, progress=False).summary["seconds"]["simulated"] == 18
