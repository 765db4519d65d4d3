"""The user's own graph: a function of the nodes and the round, or objects in Python."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mpi4py import MPI
from scipy import sparse

import dog_mpi
import graphs_for_tests
import oracle
from dog_mpi import InputError, kernels
from dog_mpi.cli import main
from dog_mpi.config.schema import Topology
from dog_mpi.graphs.own.function import GraphFunction
from dog_mpi.graphs.own.hosted import HostedFunction
from dog_mpi.kernels import definitions
from helpers.launch import ROOT
from oracle.methods import Wire
from oracle.seconds import Clocks, paths

QUICK = "regret.static=false", "step.size=0.1"
RING = oracle.metropolis(nx.cycle_graph(6))
ONE_WAY = 0.6 * np.eye(6) + 0.3 * np.roll(np.eye(6), 1, axis=0) + 0.1 * np.roll(np.eye(6), 3, axis=0)
LAZY = (RING + np.eye(6)) / 2
STAR = nx.to_numpy_array(nx.star_graph(5)) + np.eye(6)
AVERAGES, SHARES = STAR / STAR.sum(axis=1, keepdims=True), STAR / STAR.sum(axis=0)


def matrices_of(name, nodes, count, seed=0, **options):
    """As the manual defines them."""
    matrices = []
    for round in range(1, count + 1):
        random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[round]))
        graph = getattr(graphs_for_tests, name)(nodes, round, random, **options)
        if isinstance(graph, nx.DiGraph):
            heard = nx.to_numpy_array(graph).T
            matrices.append(heard / heard.sum(axis=0))
        else:
            matrices.append(oracle.metropolis(graph) if isinstance(graph, nx.Graph) else graph.toarray())
    return matrices


def assert_learns(result, matrices, algorithm="dog", **options):
    wire, summary = Wire(matrices, **options), result.summary
    expected = oracle.learn(oracle.synthetic(summary["nodes"], summary["rounds"]), None, algorithm, 0.1, wire=wire)
    np.testing.assert_allclose(result.models, expected[1][-1], atol=1e-12)
    traffic = summary["communication"]
    assert (traffic["model_messages"], traffic["lost_messages"]) == (wire.messages, wire.lost)


@pytest.mark.parametrize(
    ("name", "algorithm", "options", "words"),
    [
        ("regular", "tracking", {}, []),
        ("regular", "dog-atc", {"every": 3, "steps": 2}, ["gossip={every: 3, steps: 2}"]),
        ("local", "dog-atc", {}, []),
        ("local", "dog", {"delay": 3, "codec": "float16"}, ["gossip={delay: 3, codec: float16}"]),
        ("local", "dog", {"faults": {"link": 0.2, "loss": 0.2}}, ["faults={link_failure: 0.2, message_loss: 0.2}"]),
        ("pushes", "push-sum", {"codec": "float32"}, ["gossip.codec=float32"]),
    ],
)
def test_a_functions_models_and_counts_are_the_oracles(run, name, algorithm, options, words):
    keys = {"name": f"graphs_for_tests:{name}", "seed": 4}
    result = run(*QUICK, *words, nodes=6, rounds=20, algorithm=algorithm, topology=keys)
    assert_learns(result, matrices_of(name, 6, 20, seed=4), algorithm, **options)
    assert result.summary["rho"] is None and result.summary["graph"]["name"] == name
    assert "no effect" not in str(result.summary["notes"])


def test_a_functions_round_counts_exchanges_as_a_cycle_does(run):
    words = *QUICK, "nodes=6", "rounds=12", "gossip={every: 3, steps: 2}", "network.latency=1"
    own, built_in = run(*words, topology=graphs_for_tests.shifts), run(*words, "topology=one-peer-exponential")
    np.testing.assert_allclose(own.models, built_in.models, atol=1e-14)
    assert np.array_equal(own.rounds["simulated_seconds"], built_in.rounds["simulated_seconds"])


def test_the_simulated_time_of_a_function_with_links_that_are_still_busy(run):
    keys = {"name": "graphs_for_tests:local", "options": {"peers": 3}}
    network = {"latency": 0.003, "bandwidth": 5e3, "compute": 0.002}
    result = run(*QUICK, "gossip.delay=4", nodes=6, rounds=14, topology=keys, network=network)
    clocks = Clocks(paths(6, 0.003, 5e3), matrices_of("local", 6, 14, peers=3), 0.002, delay=4)
    clocks.play("a | A", 14, [80]).assert_agrees_with(result)


@given(st.integers(0, 1000), st.integers(3, 20), st.integers(2, 5))
def test_each_rank_hears_the_rows_that_the_others_send_it(seed, nodes, ranks):
    function = GraphFunction(Topology(name="graphs_for_tests:local"), nodes, seed)
    owners = np.random.default_rng(seed).permutation(np.arange(nodes) % (ranks := min(ranks, nodes)))
    links = [HostedFunction(function, {}, 1, True, owners, rank, lambda facts: None).links(0) for rank in range(ranks)]
    hosted, found = [np.flatnonzero(owners == rank) for rank in range(ranks)], np.zeros((nodes, nodes))
    for rank, own in enumerate(links):
        table = list(hosted[rank])
        for source in own.sources:
            parcels = np.split(links[source].sent, np.cumsum(links[source].sent_counts))
            table += list(hosted[source][parcels[links[source].destinations.index(rank)]])
        assert len(set(table)) == len(table) == len(hosted[rank]) + sum(own.received_counts)
        assert np.array_equal(np.array(table)[own.slots], own.ends.senders)
        assert np.array_equal(hosted[rank][own.sent[own.ends.outbox_rows]], own.ends.own_senders)
        found[np.repeat(hosted[rank], np.diff(own.starts)), own.ends.senders] = own.weights
    assert np.array_equal(found, matrices_of("local", nodes, 1, seed)[0] * (1 - np.eye(nodes)))


@given(st.integers(0, 1000), st.integers(1, 9), st.integers(0, 40))
def test_entries_in_any_order_with_zeros_and_repeats_are_split_into_edges_and_a_diagonal(seed, nodes, entries):
    random = np.random.default_rng(seed)
    (rows, columns), values = (
        random.integers(nodes, size=(2, entries), dtype=np.int32),
        random.integers(3, size=entries) / 4,
    )
    np.add.at(dense := np.zeros((nodes, nodes)), (rows, columns), values)
    starts, order = np.sort(rows).searchsorted(range(nodes + 1)).astype(np.int32), np.lexsort((columns, rows))
    for module in (kernels, definitions):
        found = module.split_weights(starts, columns[order], values[order])
        edges = sparse.csr_array(dense * (1 - np.eye(nodes)))
        expected = edges.indptr, edges.indices, edges.data, dense.diagonal(), [dense.sum(axis=1), dense.sum(axis=0)]
        assert all(map(np.array_equal, found, [*expected, values[values > 0].min(initial=1)]))
        unsorted = np.lexsort((-columns, rows))
        is_refused = module.split_weights(starts, columns[unsorted], values[unsorted]) is None
        assert is_refused == (columns[unsorted] != columns[order]).any()


def test_the_stored_config_repeats_a_function_and_a_resume_notices_an_edit(run, write, capsys):
    code = (ROOT / "examples/graph.py").read_text()
    words = *QUICK, "nodes=6", "rounds=40", "topology=mine.py:encounters", "topology.options.radius=0.5"
    write("mine.py", code)
    whole, stopped = run(*words), run(*words, "output.block_rounds=8", "checkpoint.wall_seconds=1e-9")
    assert np.array_equal(dog_mpi.run(whole.folder / "config.yaml", out="again", progress=False).models, whole.models)
    assert not main(["graph", *words]) and "encounters (changing)" in capsys.readouterr().out
    write("mine.py", code.replace("< radius", "< radius * (round < 99)"))
    with pytest.raises(InputError, match="graph's code"):
        dog_mpi.resume(stopped.folder)
    write("mine.py", code)
    assert np.array_equal(dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null").models, whole.models)


def test_a_function_need_know_only_the_graphs_of_the_run(run):
    five = [RING, ONE_WAY, RING, AVERAGES, RING]
    assert_learns(run(*QUICK, nodes=6, rounds=5, topology=lambda nodes, round: five[round - 1]), five)
    with pytest.raises(InputError, match=r"for round 6, failed at .* IndexError"):
        run(*QUICK, nodes=6, rounds=6, topology=lambda nodes, round: five[round - 1])


def later(graph):
    """Past the graphs that are looked at before the run."""
    return lambda nodes, round: RING if round < 70 else graph


@pytest.mark.parametrize(
    ("topology", "words", "message"),
    [
        (lambda nodes: RING, [], "must take 2 arguments"),
        (lambda nodes, round: None, [], "for round 1: a graph must be .* not NoneType"),
        (lambda nodes, round: np.eye(5), [], "has 5 nodes, and the run 6"),
        (lambda nodes, round: nx.path_graph("abcdef"), [], "numbers from 0"),
        (lambda nodes, round: nx.random_regular_graph(3, nodes), [], "two different graphs.*named `random`"),
        (later(RING * np.nan), [], "round 70: .* finite and at least 0, not nan"),
        (later(SHARES), [], "round 70: .*dog is not sound with a directed graph"),
        (later(ONE_WAY), ["algorithm=tracking", "faults.link_failure=0.1"], "round 70: .* on one-way links"),
        (graphs_for_tests.local, ["algorithm=push-sum"], "columns do not sum to 1"),
        (graphs_for_tests.regular, ["algorithm=choco"], "a changing graph"),
        (graphs_for_tests.regular, ["algorithm=power-gossip"], "new edges in each exchange"),
        (graphs_for_tests.regular, ["gossip.rule=trust"], "ever new ones"),
        (graphs_for_tests.regular, ["topology.options.degre=2"], "did you mean 'degree'"),
        (2 * RING, [], "row 0 sums to 2 and column 0 sums to 2"),
        (2 * np.eye(6) - RING, [], "at least 0, not -0.33"),
        (np.ones((6, 5)), [], "must be a square"),
        (RING.tolist(), [], "give rows to np.array, or edges to networkx.Graph"),
        ([AVERAGES, SHARES], [], "in some only the rows of W sum to 1"),
        (ONE_WAY > 0, [], "zeros and ones must be symmetric"),
        ([RING, np.eye(5)], [], "the same nodes, not 5 and 6"),
        (np.eye(5), [], "has 5 nodes and the run has 6"),
        (SHARES, [], "use algorithm.name=push-sum"),
        (AVERAGES, ["algorithm=tracking"], "columns do not sum to 1"),
        *((ONE_WAY, [f"algorithm={name}"], "symmetric W") for name in ("choco", "event", "admm", "exact-diffusion")),
        (ONE_WAY, ["algorithm=ad-ftgl"], "symmetric W"),
        (ONE_WAY, ["algorithm=power-gossip"], "the same weight"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_wrong_graph_is_refused(run, topology, words, message):
    with pytest.raises(InputError, match=message):
        run(*QUICK, *words, nodes=6, rounds=80, topology=topology)


@pytest.mark.parametrize(
    ("topology", "matrices", "algorithm"),
    [
        (ONE_WAY, [ONE_WAY], "tracking"),
        (sparse.csc_matrix(AVERAGES), [AVERAGES], "dog"),
        (SHARES, [SHARES], "push-sum"),
        (RING > 0, [RING], "exact-diffusion"),
        (nx.from_numpy_array(LAZY), [LAZY], "dog"),
        (
            [nx.from_numpy_array(ONE_WAY.T, create_using=nx.DiGraph), nx.from_numpy_array(2 * LAZY)],
            [ONE_WAY, RING],
            "dog",
        ),
        ([nx.cycle_graph(6), nx.path_graph(6)], [RING, oracle.metropolis(nx.path_graph(6))], "dog"),
        ([ONE_WAY, nx.cycle_graph(6), AVERAGES], [ONE_WAY, RING, AVERAGES], "dog-atc"),
    ],
    ids=["one way", "averages", "shares", "adjacency", "weighted", "partly weighted", "networkx", "mixed"],
)
def test_objects_are_the_w_of_the_oracle_and_the_stored_config_repeats_them(run, topology, matrices, algorithm):
    result = run(*QUICK, rounds=9, topology=topology, algorithm=algorithm)
    assert_learns(result, matrices, algorithm)
    second = np.sort(np.abs(np.linalg.eigvals(np.linalg.multi_dot([np.eye(6), *matrices[::-1]]))))[-2]
    assert result.summary["rho"] ** len(matrices) == pytest.approx(second)
    assert any("count for more" in note for note in result.summary["notes"]) == any(one is AVERAGES for one in matrices)
    assert np.array_equal(dog_mpi.run(result.folder / "config.yaml", out="again", progress=False).models, result.models)


def test_the_rounding_of_32_bit_weights_does_not_move_the_mean(run):
    single, double = (run(*QUICK, rounds=300, topology=RING.astype(kind)) for kind in (np.float32, float))
    assert np.abs(single.models - double.models).max() < 1e-7


def test_dog_takes_a_directed_file_that_is_doubly_stochastic(run, write):
    lines = "".join(f"{j} {i} {ONE_WAY[i, j]}\n" for i, j in np.argwhere(ONE_WAY))
    keys = {"name": "file", "path": write("one-way.edges", lines), "directed": True}
    assert_learns(run(*QUICK, "gossip.delay=2", nodes=6, rounds=9, topology=keys), [ONE_WAY], delay=2)


def test_a_liar_that_tells_the_truth_leaves_push_sum_as_it_is(run):
    words = *QUICK, "algorithm=push-sum", "rounds=9", "liars={nodes: [1], attack: pull, scale: 0}"
    assert_learns(run(*words, topology=SHARES), [SHARES], "push-sum")


def test_a_sweep_compares_graphs_that_are_objects():
    grid = {"graph": {"fixed": {"topology": ONE_WAY}, "fresh": {"topology": graphs_for_tests.shifts}}}
    base = {"nodes": 6, "rounds": 5, "step.size": 0.1, "regret.static": False}
    sweep = dog_mpi.sweep({"base": base, "grid": grid, "seeds": [0]}, out="sweep", progress=False)
    assert_learns(*sweep.runs(graph="fixed"), [ONE_WAY])
    assert_learns(*sweep.runs(graph="fresh"), [graphs_for_tests.shifts(6, round) for round in (1, 2, 3)])
    with pytest.raises(InputError, match="needs a name"):
        dog_mpi.sweep({"base": base, "grid": {"topology": [RING, ONE_WAY]}}, out="unnamed")


def test_a_learners_graph_needs_a_node_for_each_rank():
    with pytest.raises(InputError, match="topology has 6 nodes, but there is one for each rank"):
        dog_mpi.Learner(MPI.COMM_SELF, 3, topology=RING)
