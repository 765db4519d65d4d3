"""Graph files as collections and libraries write them, against networkx's own graphs."""

import gzip
import io
import re
import tarfile
import zipfile
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import mmwrite

import oracle
from dog_mpi import InputError
from dog_mpi.config.schema import Topology
from dog_mpi.graphs.from_files import count_nodes
from dog_mpi.graphs.topologies import build_mixing_graph

CASES = Path(__file__).parents[1] / "inputs" / "graphs"
KITE = nx.krackhardt_kite_graph()


def network_of(path, nodes=None, **keys):
    topology = Topology(name="file", path=str(path), **keys)
    return build_mixing_graph(topology, nodes or count_nodes(topology), 0)


def matrix_of(mixing):
    (weights,) = mixing.matrices
    return weights.toarray()


def edge_lines(form, graph=KITE):
    return "".join(form.format(a, b) + "\n" for a, b in graph.edges)


@pytest.mark.parametrize(
    ("name", "stated", "nodes", "rho", "note"),
    [
        ("header.csv", None, 4, 1 / 3, None),
        ("percent-comment.edges", None, 4, 1 / 3, None),
        ("id-gaps.txt", 4, 4, 1 / 3, None),
        ("id-gaps.txt", None, 40, 1, "36 of the 40 nodes are isolated.*nodes=4"),
        ("id-gaps.graphml", None, 4, 1 / 3, None),
        ("name-case.edges", None, 4, (1 + 2**0.5) / 3, "both 'A' and 'a'"),
        ("weight-named-w.csv", None, 4, 0.8, None),
        ("matrix.txt", None, 3, 0, None),
        ("numpy-weights.edges", None, 4, 0.5, None),
        ("tuple-names.edges", None, 9, 0.76742346, None),
        ("rounded-weights.edges", None, 3, 0, "were mended"),
    ],
)
def test_small_files_that_are_easy_to_misread(name, stated, nodes, rho, note):
    mixing = network_of(CASES / name, stated)
    assert (len(matrix_of(mixing)), mixing.rho) == (nodes, pytest.approx(rho, abs=1e-8))
    assert [bool(re.search(note or "", text)) for text in mixing.notes] == [True] * bool(note)


def written(writer, graph=KITE, **options):
    file = io.BytesIO()
    writer(graph, file, **options)
    return file.getvalue()


def matrix_market(matrix, **options):
    return written(lambda values, file: mmwrite(file, values, **options), matrix)


def tar_of(mode, members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def zip_of(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


ADJACENCY = nx.to_numpy_array(KITE)
FROM_ONE = nx.relabel_nodes(KITE, lambda node: node + 1)
LETTERS = nx.relabel_nodes(KITE, dict(enumerate("abcdefghij")))
COUNTED = nx.Graph([(a, b, {"weight": 1 + (a + b) % 4}) for a, b in KITE.edges])
SNAP = "# Undirected graph: kite.txt\n# FromNodeId\tToNodeId\n" + edge_lines("{0}07\t{1}07\n{1}07\t{0}07\n{0}07\t{0}07")
KONECT = "% sym positive\n% 18 10 10\n" + edge_lines("{}\t{} 1  1082008561 ", FROM_ONE)
ZOO = (
    'graph [\n  MixingGraph "Kite"\n'
    + "".join(f'  node [\n    id {node}\n    label "None"\n  ]\n' for node in KITE)
    + edge_lines('  edge [\n    source {}\n    target {}\n    LinkLabel "10 Gb/s"\n  ]') * 2
    + "]\n"
)
STIFFNESS = sparse.coo_array(4.5 * np.eye(10) - 0.3 * ADJACENCY)
KITES = {
    "snap.txt.gz": gzip.compress(SNAP.encode()),
    "times.txt": edge_lines("{} {} 1217567877"),
    "ratings.csv": edge_lines("{},{},-3,1289241911.7"),
    "titles.csv": "id_1,id_2\n" + edge_lines("{},{}"),
    "title-and-header.txt": "The kite\nFromNodeId\tToNodeId\n" + edge_lines("{}\t{}"),
    "cities.csv": "origin,destination\n" + edge_lines("{},{}", LETTERS),
    "pandas.csv": ",u,v,kind\n" + "".join(f"{n},{a},{b},road\n" for n, (a, b) in enumerate(KITE.edges)),
    "bars.txt": edge_lines("{}|{}"),
    "out.kite": KONECT,
    "kite.tar.bz2": tar_of("w:bz2", {"kite/README.kite": b"Kite", "kite/out.kite": KONECT.encode()}),
    "pattern.mtx": matrix_market(sparse.coo_array(ADJACENCY), field="pattern"),
    "one-percent.mtx": matrix_market(sparse.coo_array(ADJACENCY), field="pattern")[1:],
    "dense.mtx.gz": gzip.compress(matrix_market(ADJACENCY)),
    "kite.tar.gz": tar_of("w:gz", {"kite/kite.mtx": matrix_market(STIFFNESS), "kite/kite_b.mtx": b""}),
    "kite.zip": zip_of({"readme.html": "Kite", "kite.edges": edge_lines("{} {}")}),
    "zoo.gml": ZOO,
    "networkx.gml": written(nx.write_gml, COUNTED),
    "letters.gml": written(nx.write_gml, LETTERS),
    "counted.graphml.gz": gzip.compress(written(nx.write_graphml, COUNTED)),
    "counted.edgelist": written(nx.write_edgelist, COUNTED),
    "commas.edgelist": written(nx.write_edgelist, COUNTED, delimiter=","),
    "kite.adjlist": written(nx.write_adjlist),
    "savetxt.txt": written(lambda values, file: np.savetxt(file, values), ADJACENCY),
    "labelled.csv": nx.to_pandas_adjacency(LETTERS).to_csv(),
    "blank-cells.csv": nx.to_pandas_adjacency(LETTERS, nonedge=np.nan).to_csv(sep=";", decimal=","),
    "title-and-matrix.csv": "Survey,,,\n" + nx.to_pandas_adjacency(KITE).to_csv(index=False, header=False),
    "further-columns.csv": "Src Site,Src Tier,Dst Site,Dst Tier\n" + edge_lines("{},gold,{},gold", LETTERS),
    "spaces-and-bars.txt": edge_lines("site {}|site {}"),
    "numbered.csv": nx.to_pandas_adjacency(KITE).to_csv(index=False),
    "mixing.csv": written(lambda values, file: np.savetxt(file, values, delimiter=","), oracle.metropolis(KITE)),
    "mixing.npy": written(lambda values, file: np.save(file, values), oracle.metropolis(KITE)),
    "sparse.npz": written(lambda values, file: sparse.save_npz(file, values), sparse.csr_array(ADJACENCY)),
}


@pytest.mark.parametrize("name", KITES)
def test_one_graph_in_every_published_form(write, name):
    path = write(name, KITES[name])
    np.testing.assert_allclose(matrix_of(network_of(path, 10)), oracle.metropolis(KITE), atol=1e-15)
    assert count_nodes(Topology(name="file", path=str(path))) == (907 if name.startswith("snap") else 10)


@pytest.mark.parametrize(
    ("text", "nodes", "names"),
    [
        ("0 1\n1 2\n", 3, None),
        ("1 2\n2 3\n", 3, ["1", "2", "3"]),
        ("30 7\n7 12345678901234567890\n", 3, ["7", "30", "12345678901234567890"]),
        ("Site10 site2\nsite2 Bonn\n", 3, ["Bonn", "site2", "Site10"]),
        ("% bip unweighted\n1 1\n1 2\n", 3, ["left 1", "right 1", "right 2"]),
        (",z,a\nz,0,1\na,1,0\n", 2, ["z", "a"]),
    ],
)
def test_the_files_ids_are_kept(write, text, nodes, names):
    assert network_of(write("g.txt", text), nodes).node_names == names


@pytest.mark.parametrize(
    ("text", "nodes", "note"),
    [
        ("0 1\n1 3\n", 4, "1 of the 4 nodes are isolated"),
        ("source,target,km\n0,1,0.2\n1,2,0.4\n", 3, "no column is named weight.*km"),
        ("0 1 4\n1 2 5\n", 3, "too large to be mixing weights"),
        ("# Directed graph (each pair once)\n0 1\n1 2\n", 3, "topology.directed"),
        ("a b\nB c\n", 3, "letter case"),
        ("left right\na b\nb c\n", 3, "line 1.*topology.header"),
        ("0 1\n1 2\n2 3\nTotal 3\n", 5, "'Total' among numbered"),
    ],
)
def test_what_was_assumed_is_said(write, text, nodes, note):
    assert re.search(note, " ".join(network_of(write("g.txt", text), nodes).notes))


def test_keys_settle_what_the_file_leaves_open(write):
    ring = write("ring.txt", "".join(f"{node} {(node + 1) % 5} {(node - 1) % 5}\n" for node in range(5)))
    with pytest.raises(InputError, match=r"topology\.format"):
        network_of(ring)
    np.testing.assert_allclose(
        matrix_of(network_of(ring, format="adjacency-list")), oracle.metropolis(nx.cycle_graph(5))
    )
    pieces = write("pieces.txt", "x y\na b\nb c\n")
    assert network_of(pieces, header=False).rho == network_of(pieces, 5).rho == 1
    lengths = write("lengths.csv", "source,target,km\n0,1,0.25\n")
    assert matrix_of(network_of(lengths, weights="file")).tolist() == [[0.75, 0.25], [0.25, 0.75]]


def test_a_row_of_a_matrix_is_what_a_node_sends(write):
    graph = nx.DiGraph([(0, 1), (1, 2), (2, 0), (0, 2)])
    expected = matrix_of(network_of(write("g.txt", edge_lines("{} {}", graph)), directed=True))
    path = write("g.mtx", matrix_market(nx.to_scipy_sparse_array(graph)))
    assert np.array_equal(matrix_of(network_of(path, directed=True)), expected) and expected[1, 0] > expected[0, 1] == 0


@given(st.integers(0, 1000), st.integers(3, 7))
def test_rounded_weights_are_mended_to_a_doubly_stochastic_matrix(write, seed, decimals):
    exact = oracle.metropolis(nx.gnm_random_graph(8, 14, seed=seed))
    lines = [f"{a} {b} {exact[a, b]:.{decimals}f}\n" for a, b in np.argwhere(exact)]
    weights = matrix_of(network_of(write("g.txt", "".join(lines))))
    np.testing.assert_allclose(weights, exact, atol=8 * 10.0**-decimals)
    np.testing.assert_allclose(weights.sum(axis=0), 1, atol=1e-9)
    assert np.array_equal(weights, weights.T) and np.array_equal(weights > 0, exact > 0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.txt", "0 1\n1 12345678901234567890\n", "12345678901234567890, past the limit.*nodes=3"),
        ("g.txt", "New York Boston {}\n", "line 1.*hold spaces"),
        ("g.txt", "0 1 0.2\n1 2 25\n2 3 0.2\n", "node 1 sum to 25.2"),
        ("g.txt", "0 1 2 3\n1 2\n2\n", r"line 2.*topology\.format"),
        ("g.txt", "1 2 1 7\n2 3 1 8\n3 4 1 9\n4 1 1 9\n", "may be a matrix"),
        ("g.csv", "0.5,0.5,0\n0.5,n/a,0.25\n0,0.25,0.75\n", "looks like a matrix"),
        ("g.csv", 'a,"b\nc",d\n', "line 1: a quote"),
        ("g.txt", "0 1\n".encode("utf-16"), "UTF-8"),
        ("g.txt.gz", gzip.compress(b"0 1\n", mtime=0)[:-6], "cannot read"),
        ("g.net", '*Vertices 2\n1 "a"\n2 "b"\n*Edges\n1 2\n', "Pajek"),
        ("g.dot", "graph G {\n a -- b\n}\n", "DOT"),
        ("g.gml", "graph [ node [ id 0 ", "not valid GML"),
        ("g.mtx", matrix_market(sparse.eye_array(2, 3)), "square"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n3 3 99999999999\n", "too short"),
        ("g.npy", written(lambda values, file: np.save(file, values), np.array([[{}]])), "pickles"),
        ("g.zip", zip_of({"a.txt": "0 1", "b.txt": "0 1"}), r"a\.txt, b\.txt"),
    ],
)
def test_a_file_that_cannot_be_read_rightly_is_refused(write, name, content, message):
    with pytest.raises(InputError, match=message):
        network_of(write(name, content))


@pytest.mark.parametrize("nodes", [500, 5000])
def test_rho_of_a_long_directed_ring(write, nodes):
    path = write("ring.txt", "".join(f"{node} {(node + 1) % nodes}\n" for node in range(nodes)))
    assert 1 - network_of(path, directed=True).rho == pytest.approx(1 - np.cos(np.pi / nodes), rel=1e-6)


@pytest.mark.parametrize(
    ("edges", "rho"),
    [
        ([(node, node + 1) for node in range(499)], 0.5),
        ([(node, node + 1) for node in range(498)] + [(499, 7)], 1),
        (
            [(node, (node + 1) % 250) for node in range(250)] + [(n, n + 1) for n in range(249, 499)],
            np.cos(np.pi / 250),
        ),
    ],
)
def test_rho_of_a_long_directed_chain(write, edges, rho):
    path = write("chain.txt", "".join(f"{a} {b}\n" for a, b in edges))
    assert network_of(path, directed=True).rho == pytest.approx(rho, abs=1e-9)
