"""Which rank hosts which node, against METIS called directly, the order by number and counts of the test's own."""

import sys

import networkx as nx
import numpy as np
import pymetis
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import dog_mpi
import oracle
from dog_mpi.config.schema import Topology
from dog_mpi.graphs import partition
from dog_mpi.graphs.mixing_graph import MixingGraph
from dog_mpi.graphs.placement import number_hosts, place
from dog_mpi.graphs.topologies import build_mixing_graph
from helpers.launch import mpirun


def built(name, nodes, **keys):
    return build_mixing_graph(Topology(name=name, **keys), nodes, 0)


def geometric(nodes):
    graph = nx.random_geometric_graph(nodes, (12 / np.pi / nodes) ** 0.5, seed=0)
    return MixingGraph("file", [csr_array(oracle.metropolis(graph))])


def edges(mixing):
    """The receiver and the sender of each message in a cycle of exchanges."""
    pairs = np.hstack([matrix.nonzero() for matrix in mixing.matrices])
    return pairs[:, pairs[0] != pairs[1]]


def crossing(mixing, parts):
    return np.count_nonzero(np.not_equal(*np.asarray(parts)[edges(mixing)]))


def by_number(nodes, parts):
    return np.concatenate([np.full(len(own), part) for part, own in enumerate(np.array_split(range(nodes), parts))])


@pytest.mark.parametrize(("nodes", "hosts", "ranks"), [(256, 4, 256), (600, 7, 21), (1024, 16, 1024)])
@pytest.mark.parametrize("name", ["torus", "geometric", "ring"])
def test_few_more_edges_cross_hosts_than_under_metis_or_by_number(name, nodes, hosts, ranks):
    mixing, dealt = geometric(nodes) if name == "geometric" else built(name, nodes), np.arange(ranks) % hosts
    receivers, senders = edges(mixing)
    metis = pymetis.part_graph(hosts, [senders[receivers == node].tolist() for node in range(nodes)]).vertex_part
    best = min(crossing(mixing, metis), crossing(mixing, by_number(nodes, hosts)))
    assert crossing(mixing, dealt[place(mixing, dealt, True)]) <= 1.15 * best


@settings(max_examples=25)
@given(
    st.sampled_from(["erdos-renyi", "torus", "exponential", "one-peer-exponential", "star", "ring", "disconnected"]),
    st.lists(st.sampled_from("xyz"), min_size=1, max_size=7),
    st.integers(0, 20),
)
def test_shares_are_equal_and_nothing_moves_unless_that_sends_less(name, names, further_nodes):
    nodes, hosts = len(names) + further_nodes, number_hosts(names)
    mixing = built(name, nodes, probability=0.2 if name == "erdos-renyi" else None)

    def sent(owners):
        needs = [
            {(owners[to], node) for to, node in zip(*matrix.nonzero(), strict=True) if owners[to] != owners[node]}
            for matrix in mixing.matrices
        ]
        return sum(names[rank] != names[owners[node]] for own in needs for rank, node in own), sum(map(len, needs))

    owners, in_order = place(mixing, hosts, True), by_number(nodes, len(names))
    assert np.array_equal(np.sort(owners), in_order) and np.array_equal(place(mixing, hosts, False), in_order)
    assert np.array_equal(owners, in_order) or sent(owners) < sent(in_order)
    assert np.array_equal(place(mixing, number_hosts([name.swapcase() for name in names]), True), owners)


def test_a_node_to_a_rank_moves_only_on_several_hosts():
    mixing = geometric(40)
    assert place(mixing, np.zeros(40, dtype=int), True).tolist() == list(range(40))
    assert place(mixing, np.arange(40), True).tolist() == list(range(40))
    ring, dealt = built("ring", 8), np.arange(8) % 2
    assert crossing(ring, dealt[place(ring, dealt, True)]) == 0.25 * crossing(ring, dealt)


def test_hosts_of_unequal_sizes_get_the_cliques_of_those_sizes():
    order, hosts = np.random.default_rng(0).permutation(24), np.array([0, 1, 2, 1, 2, 2])
    graph = nx.disjoint_union_all(map(nx.complete_graph, (4, 8, 12)))
    graph.add_edges_from([(0, 4), (5, 12)])
    mixing = MixingGraph("file", [csr_array(oracle.metropolis(graph)[order][:, order])])
    assert crossing(mixing, hosts[place(mixing, hosts, True)]) == 2 * 2


def test_a_large_graph_goes_to_metis_only_if_it_has_a_good_cut(monkeypatch):
    monkeypatch.setattr(partition, "LARGE_GRAPH_EDGES", 100)
    hosts, mixing = np.arange(4), geometric(600)
    assert crossing(mixing, place(mixing, hosts, True)) < 0.07 * len(edges(mixing)[0])
    monkeypatch.delattr(pymetis, "part_graph")
    for mixing in (built("random-regular", 400, degree=6), built("torus", 900)):
        assert crossing(mixing, place(mixing, np.arange(9), True)) < crossing(
            mixing, place(mixing, np.arange(9), False)
        )


SIGNALLED = """
import os, signal, subprocess, numpy, pymetis
from dog_mpi.config.schema import Topology
from dog_mpi.graphs.placement import place
from dog_mpi.graphs.topologies import build_mixing_graph

def signalled(*arguments, bisect=pymetis.part_graph, senders=[], **options):
    senders += [] if senders else [subprocess.Popen(["sh", "-c", f"sleep 0.05; kill {os.getpid()}"])]
    return bisect(*arguments, **options)

signal.signal(signal.SIGTERM, lambda *_: print("heard"))
mixing = build_mixing_graph(Topology(name="random-regular", degree=10), 90_000, 0)
usual = place(mixing, numpy.zeros(2, int), True)
pymetis.part_graph = signalled
print((place(mixing, numpy.zeros(2, int), True) == usual).all())
signal.raise_signal(signal.SIGTERM)
"""


@pytest.mark.slow
def test_a_request_to_stop_is_not_lost_in_metis():
    assert mpirun(None, sys.executable, "-c", SIGNALLED).stdout.split() == ["heard", "True", "heard"]


@pytest.mark.cluster
def test_ranks_dealt_in_turn_to_two_hosts(run):
    name_host = 'hostname host$((${PMI_RANK:-$OMPI_COMM_WORLD_RANK} % 2)); exec "$@"'
    words = "nodes=8", "rounds=100"
    job = mpirun(
        8, "unshare", "-u", "sh", "-c", name_host, "-", sys.executable, "-m", "dog_mpi", *words, "--out", "two"
    )
    assert "128 kB of it between ranks, and 32 kB between hosts" in job.stdout
    assert np.array_equal(dog_mpi.load("two").models, run(*words).models)
