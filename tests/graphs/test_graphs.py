import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from dog_mpi import InputError
from dog_mpi.config.schema import Topology
from dog_mpi.graphs.placement import hosted_nodes, place, rank_traffic, split_links
from dog_mpi.graphs.topologies import build_mixing_graph, pair_stubs
from helpers.cases import GRAPHS


def weights_of(nodes, **keys):
    return build_mixing_graph(Topology(**keys), nodes, seed=5).matrices[0].toarray()


def dense_rho(weights):
    return np.sort(np.abs(np.linalg.eigvals(weights)))[-2]


@pytest.mark.parametrize(
    ("keys", "graph"),
    [
        ({"name": "ring"}, nx.cycle_graph(12)),
        ({"name": "ring"}, nx.cycle_graph(2)),
        ({"name": "ring"}, nx.cycle_graph(1)),
        ({"name": "complete"}, nx.complete_graph(6)),
        ({"name": "disconnected"}, nx.empty_graph(3)),
        ({"name": "star"}, nx.star_graph(5)),
        ({"name": "torus"}, nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 4, periodic=True))),
        ({"name": "torus"}, nx.convert_node_labels_to_integers(nx.grid_2d_graph(2, 2, periodic=True))),
        ({"name": "exponential"}, nx.circulant_graph(12, [1, 2, 4, 8])),
        ({"name": "random-regular", "degree": 3}, nx.random_regular_graph(3, 12, seed=5)),
        ({"name": "watts-strogatz", "rewire": 1}, nx.watts_strogatz_graph(12, 4, 1, seed=5)),
        ({"name": "erdos-renyi", "probability": 0.1}, nx.fast_gnp_random_graph(12, 0.1, seed=5)),
    ],
)
def test_graphs_are_networkxs_with_metropolis_weights(keys, graph):
    np.testing.assert_allclose(weights_of(len(graph), **keys), oracle.metropolis(graph), atol=1e-15)


@pytest.mark.parametrize("nodes", [20, 450])
@pytest.mark.parametrize("name", [name for name in GRAPHS if name != "random-matching"])  # It is no cycle.
def test_rho_is_the_second_eigenvalue(name, nodes):
    mixing = build_mixing_graph(Topology(name=name), nodes, seed=1)
    product = np.linalg.multi_dot([np.eye(nodes), *(matrix.toarray() for matrix in mixing.matrices)])
    assert mixing.rho ** len(mixing.matrices) == pytest.approx(dense_rho(product), abs=1e-9)


def test_rho_of_a_long_path_whose_eigenvalues_crowd(write):
    path = write("path.txt", "".join(f"{node} {node + 1}\n" for node in range(4999)))
    rho = build_mixing_graph(Topology(name="file", path=str(path)), 5000, 0).rho
    assert 1 - rho == pytest.approx(2 / 3 * (1 - np.cos(np.pi / 5000)), rel=1e-6)


def test_large_regular_graphs_are_simple_and_regular():
    adjacency = pair_stubs(2000, 15, np.random.default_rng(0))
    assert set(np.diff(adjacency.indptr)) == {15} and not adjacency.diagonal().any()
    assert (adjacency != adjacency.T).nnz == 0


@given(st.integers(0, 1000), st.integers(2, 30), st.integers(1, 30), st.booleans())
def test_the_ranks_links_add_up_to_the_matrix(seed, nodes, ranks, follow_graph):
    mixing = build_mixing_graph(Topology(name="erdos-renyi", probability=0.2), nodes, seed)
    weights, values = mixing.matrices[0].toarray(), np.random.default_rng(seed).normal(size=nodes)
    owners = place(mixing, np.arange(min(ranks, nodes)) % 3, follow_graph)
    hosted, links = hosted_nodes(owners), split_links(mixing.matrices[0], owners)
    assert np.ptp(np.bincount(owners)) <= 1
    sent = [
        [rank, *pair] for rank, own in enumerate(links) for pair in zip(own.destinations, own.sent_counts, strict=True)
    ]
    assert rank_traffic(mixing.matrices[0], owners).tolist() == sent
    for rank, own in enumerate(links):
        table = list(hosted[rank])
        for source in own.sources:
            parcels = np.split(links[source].sent, np.cumsum(links[source].sent_counts))
            table += list(hosted[source][parcels[links[source].destinations.index(rank)]])
        assert sorted(table) == np.flatnonzero(weights[hosted[rank]].any(axis=0)).tolist()  # Each once, and no other.
        for row, node in enumerate(hosted[rank]):
            entries = slice(own.starts[row], own.starts[row + 1])
            neighbours = np.array(table)[own.slots[entries]]
            assert (np.diff(neighbours) > 0).all()
            assert own.weights[entries] @ values[neighbours] == pytest.approx(weights[node] @ values)


def crossing(mixing, ranks, follow_graph):
    return rank_traffic(mixing.matrices[0], place(mixing, np.zeros(ranks, dtype=int), follow_graph))[:, 2].sum()


def test_placement_follows_the_graph(write):
    order = np.random.default_rng(0).permutation(400)
    path = write("ring.txt", "".join(f"{a} {b}\n" for a, b in zip(order, np.roll(order, 1), strict=True)))
    shuffled = build_mixing_graph(Topology(name="file", path=str(path)), 400, 0)
    assert crossing(shuffled, 8, True) <= 32 < 400 < crossing(shuffled, 8, False)
    torus = build_mixing_graph(Topology(name="torus"), 1024, 0)
    assert crossing(torus, 16, True) == crossing(torus, 16, False) / 2


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2\n2 3\n",
        "\ufeffSource,Target\r\n1,2\r\n2,3\r\n\r\n3,4\r\n4,3\r\n",
        "# a path\nsite1;site2\nSite2;site3\nsite3;site10\n",
        "type,target,source\nx,1.0,0.000e+00\nx,2,1\nx,3,2\n",
        "0 1 {}\n1 2 {}\n2 3 {}\n3 3 {}\n",
        "\n".join(nx.generate_graphml(nx.path_graph(4))),
    ],
)
def test_graph_files_as_people_write_them(write, text):
    path = write("g.graphml" if text.startswith("<") else "g.txt", text)
    np.testing.assert_allclose(weights_of(4, name="file", path=str(path)), oracle.metropolis(nx.path_graph(4)))


def test_the_users_weights_are_completed(write):
    weights = weights_of(3, name="file", path=str(write("g.txt", "0;1;0,25\n1;2;0,5\n")))
    assert weights.tolist() == [[0.75, 0.25, 0], [0.25, 0.25, 0.5], [0, 0.5, 0.5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 0.7\n1 2 0.7\n", "node 1 sum to 1.4"),
        ("0 1 0.5\n0 0 0.2\n", "node 0 sum to 0.7"),
        ("0 1 0.5\n1 0 0.4\n", "symmetric"),
        ("0 1 -1\n", "line 1"),
        ("0 1 0.5\n1 2\n", "only 1 of 2"),
        ("0 7\n", "set nodes=8"),
        ("a b\n", "set nodes=2"),
        ("0\n", "expected two nodes"),
        ("", "no edges"),
    ],
)
def test_a_wrong_graph_file_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        weights_of(3, name="file", path=str(write("g.txt", text)))


@pytest.mark.parametrize(
    ("nodes", "keys", "message"),
    [
        (5, {"name": "random-regular", "degree": 3}, "must be even"),
        (4, {"name": "random-regular", "degree": 4}, "more than 4 nodes"),
        (9, {"name": "watts-strogatz", "degree": 3}, "even"),
        (10, {"name": "torus", "rows": 3}, "does not divide"),
        (10**6, {"name": "complete"}, "limit"),
    ],
)
def test_an_impossible_graph_is_refused(nodes, keys, message):
    with pytest.raises(InputError, match=message):
        build_mixing_graph(Topology(**keys), nodes, 0)


@given(st.integers(0, 1000))
def test_push_sums_weight_neither_vanishes_nor_grows_on_any_directed_graph(write, seed):
    graph = nx.gnm_random_graph(7, 9, seed=seed, directed=True)
    weights = weights_of(
        7, name="file", path=str(write("g.txt", "\n".join(nx.generate_edgelist(graph)) + "\n0 0")), directed=True
    )
    assert np.array_equal(weights > 0, nx.to_numpy_array(graph).T + np.eye(7) > 0)
    settled = np.linalg.matrix_power(weights, 10_000).sum(axis=1)
    assert settled.min() > 0.01 and settled.max() < 14


def test_graphs_that_take_turns_share_one_numbering(write):
    paths = [str(write("a.txt", "1 2\n3 4\n")), str(write("b.txt", "2 3\n"))]
    assert build_mixing_graph(Topology(name="file", path=paths), 4, 0).matrices[1].diagonal().tolist() == [
        1,
        0.5,
        0.5,
        1,
    ]


def test_two_densities_of_an_erdos_renyi_graph_are_refused_only_where_it_is_used(run):
    words = "nodes=6", "rounds=3", "topology={name: erdos-renyi, degree: 3, probability: 0.5}"
    with pytest.raises(InputError, match="not both"):
        run(*words)
    assert run(*words, "algorithm=local").summary["status"] == "done"
