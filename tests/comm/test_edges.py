"""A message for each edge: the channel, its state and its refusals, and the two methods that use it."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import dog_mpi
import oracle
from dog_mpi import InputError, kernels
from dog_mpi.config.resolve import resolve
from dog_mpi.experiments.projection import forecast, model_of
from dog_mpi.graphs import placement
from dog_mpi.graphs.edges import HostedEdges
from dog_mpi.kernels import definitions
from helpers.launch import ROOT

SMALL = "nodes=5", "rounds=20", "step.size=0.1", "regret.static=false", "gossip.codec=none"
MLP = "model={name: mlp, hidden: [4]}"


class MixesByEdges(dog_mpi.Algorithm):
    """It is dog-atc."""

    uses_edges = True

    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        self.channel = gossip.open_edges(models.shape[1])

    def learn(self, gradient, step):
        self.models -= step * gradient
        sent = self.channel.send(self.models[self.context.edges.owners])
        weights = self.channel.receive(heard := np.empty_like(sent))
        assert np.array_equal(heard[weights == 0], sent[weights == 0])
        self.models += self.context.edges.sum(heard - sent, weights)


@pytest.mark.parametrize(
    "words",
    [
        ["topology=one-peer-exponential", "faults={message_loss: 0.3, link_failure: 0.2, node_downtime: 0.1}"],
        ["topology=base", "gossip={every: 2, codec: float16}"],
        ["topology=disconnected"],
        ["topology=star", "liars={nodes: [1], attack: labels}"],
    ],
    ids=" ".join,
)
def test_counts_faults_and_simulated_time_are_those_of_a_usual_channel(run, words):
    words = *SMALL, *words, "network={latency: 3ms, access: 1e4, compute: 1ms}"
    edges, usual = run(*words, f"algorithm={__file__}:MixesByEdges"), run(*words, "algorithm=dog-atc")
    np.testing.assert_allclose(edges.models, usual.models, atol=1e-13)
    for column in ("model_bytes", "model_messages", "simulated_seconds"):
        np.testing.assert_allclose(edges.rounds[column], usual.rounds[column], rtol=1e-12)
    assert edges.summary["communication"]["lost_messages"] == usual.summary["communication"]["lost_messages"]


@given(st.integers(1, 12), st.integers(1, 4), st.integers(0, 1000))
def test_each_edge_hears_its_other_end_on_any_ranks(nodes, ranks, seed):
    random, ranks = np.random.default_rng(seed), min(ranks, nodes)
    dense = [random.random((nodes, nodes)) * (random.random((nodes, nodes)) < 0.3) + np.eye(nodes) for _ in range(2)]
    owners = random.permutation(np.arange(nodes) % ranks)
    graphs = [
        placement.with_edge_ends(placement.split_links(one, owners), one, owners)
        for one in map(sparse.csr_array, dense)
    ]
    hosted = [
        HostedEdges(own, nodes, links) for own, *links in zip(placement.hosted_nodes(owners), *graphs, strict=True)
    ]
    said = [100 * edges.nodes + edges.neighbours for edges in hosted]
    for turn, matrix in enumerate(dense):
        wires = {}
        for rank, edges in enumerate(hosted):
            leaving = edges.graphs[turn].leaving
            parts = np.split(said[rank][leaving.edges], np.cumsum(leaving.counts))
            wires |= {(rank, to): part for to, part in zip(graphs[turn][rank].destinations, parts, strict=False)}
        for rank, edges in enumerate(hosted):
            table = np.concatenate([said[rank], *(wires[source, rank] for source in graphs[turn][rank].sources)])
            weights = matrix[edges.nodes, edges.neighbours]
            assert np.array_equal(edges.graphs[turn].weights, weights)
            expected = np.where(weights != 0, 100 * edges.neighbours + edges.nodes, said[rank])
            assert np.array_equal(table[edges.graphs[turn].slots], expected)
    assert sum(map(len, said)) == np.count_nonzero(sum(one + one.T for one in dense)) - nodes


@given(st.integers(1, 5), st.sampled_from([1, 7, 70]), st.sampled_from([np.float32, np.float64]), st.integers(0, 1000))
def test_the_kernels_agree_with_matrix_products(height, width, row_type, seed):
    random = np.random.default_rng(seed)
    starts = np.append(0, random.integers(3, size=3).cumsum())
    owners, matrices = np.repeat(range(3), np.diff(starts)), random.normal(size=(3, height, width)).astype(row_type)
    lefts, rights, weights = (random.normal(size=(starts[-1], *shape)) for shape in ([height], [width], []))
    belongs = (owners == np.arange(3)[:, None]).astype(float)
    for module in (kernels, definitions):
        rows = np.pad(matrices.reshape(3, -1), [(0, 0), (2, 1)])[:, 2:-1]
        module.multiply_by_edges(found := np.empty_like(lefts), rows, rights, starts)
        np.testing.assert_allclose(found, (matrices[owners] @ rights[..., None])[..., 0], atol=1e-12)
        module.multiply_by_edges(found := np.empty_like(rights), rows, lefts, starts, True)
        np.testing.assert_allclose(found, (lefts[:, None] @ matrices[owners])[:, 0], atol=1e-12)
        module.sum_over_edges(found := np.empty((3, width)), rights, starts, weights)
        np.testing.assert_allclose(found, belongs * weights @ rights, atol=1e-12)
        module.add_outer_products(rows, lefts, rights, starts)
        added = matrices + np.einsum("ne,er,ec->nrc", belongs, lefts, rights)
        np.testing.assert_allclose(rows, added.reshape(3, -1), atol=1e-12, rtol=np.finfo(row_type).eps)


class Undeclared(MixesByEdges):
    uses_edges = False


class SendsModels(MixesByEdges):
    def learn(self, gradient, step):
        self.channel.send(self.models)


class NeverReceives(MixesByEdges):
    def learn(self, gradient, step):
        self.channel.send(self.models[self.context.edges.owners])


class ReceivesWholeNumbers(MixesByEdges):
    def learn(self, gradient, step):
        self.channel.receive(self.channel.send(self.models[self.context.edges.owners]).astype(int))


class KeepsModelsAsEdgeState(MixesByEdges):
    edge_state = ("models",)


@pytest.mark.parametrize(
    ("algorithm", "words", "message"),
    [
        ("Undeclared", [], "must declare uses_edges"),
        ("SendsModels", [], r"\(10, 10\) here, with one row for each edge"),
        ("NeverReceives", [], "every send must have one receive"),
        ("NeverReceives", ["rounds=1"], "every send must have one receive"),
        ("ReceivesWholeNumbers", [], "must be an array of floats"),
        ("KeepsModelsAsEdgeState", [], "edge_state names 'models'.* each of the 10 edges"),
        ("MixesByEdges", ["topology=random-matching"], "new edges in each exchange"),
        ("MixesByEdges", ["gossip.delay=1"], "reads each neighbour's row apart"),
        ("MixesByEdges", ["liars.nodes=[1]"], "only liars.attack=labels"),
        ("relay-sum", [], "needs a tree"),
        ("relay-sum", ["topology={name: file, path: parts.edges}"], "needs a tree"),
        ("relay-sum", ["nodes=2049", "topology=star", "gossip.codec=float16"], "counts of nodes"),
        ("power-gossip", ["topology=one-peer-exponential"], "give each other the same weight"),
    ],
)
def test_what_is_refused(run, write, algorithm, words, message):
    write("parts.edges", "0 1\n1 2\n2 0\n3 4\n")  # It has as many edges as a tree.
    with pytest.raises(InputError, match=message):
        run(*SMALL, *words, f"algorithm={algorithm if algorithm.islower() else f'{__file__}:{algorithm}'}")


def test_the_example_agrees_on_the_best_model_although_messages_are_lost(run):
    features, labels = np.random.default_rng(0).normal(size=(4, 3)), np.arange(4.0)
    data = {"stream": lambda node: iter([(features[node], labels[node])] * 900)}
    words = "nodes=4", "loss={name: squared, l2: 0.5}", "step.size=0.1", "faults.message_loss=0.3"
    result = run(*words, f"algorithm={ROOT}/examples/edges.py:EdgeAdmm", data=data)
    best = np.linalg.solve(features.T @ features + 2 * np.eye(3), features.T @ labels)
    np.testing.assert_allclose(result.models, np.tile(best, (4, 1)), atol=1e-8)
    assert (ROOT / "examples/edges.py").read_text().partition("\n\n")[2] in (ROOT / "docs/algorithms.md").read_text()


def test_power_gossip_keeps_the_mean_and_comes_to_agree_on_a_cycle_of_graphs(run):
    apart = run(*SMALL, MLP, "algorithm=local")
    silence = {"stream": lambda node: iter([(np.zeros(10), 1)] * 600)}
    words = (
        "nodes=5",
        MLP,
        "gossip.codec=none",
        "step.size=1e-300",
        "algorithm=power-gossip",
        "topology=base",
        "faults.link_failure=0.2",
    )
    result = run(*words, data=silence, start_from=apart.folder)
    np.testing.assert_allclose(result.models.mean(axis=0), apart.models.mean(axis=0), rtol=0, atol=1e-13)
    assert result.models.std(axis=0).max() < 1e-6 * apart.models.std(axis=0).max()


def test_power_gossip_with_several_iterations_on_a_cycle_of_graphs(run, write, monkeypatch):
    graphs = [nx.star_graph(4), nx.path_graph(5)]
    paths = [str(write(f"{turn}.txt", "\n".join(nx.generate_edgelist(graph)))) for turn, graph in enumerate(graphs)]
    result = run(
        *SMALL, "algorithm={name: power-gossip, options: {iterations: 3}}", topology={"name": "file", "path": paths}
    )
    monkeypatch.setattr(oracle.methods.power_gossip, "__defaults__", (3,))
    played = oracle.learn(oracle.synthetic(5, 20), list(map(oracle.metropolis, graphs)), "power-gossip", 0.1)[1]
    np.testing.assert_allclose(result.models, played[-1], rtol=1e-9)
    assert result.summary["communication"]["model_bytes"] == 30 * 8 * 8 * (1 + 10)


@pytest.mark.parametrize("algorithm", ["relay-sum", "power-gossip"])
def test_a_later_run_keeps_the_state_of_edges_only_on_the_same_graph(run, algorithm):
    words = *SMALL, MLP, f"algorithm={algorithm}", "topology=binary-tree"
    first = run(*words, "rounds=7")
    assert np.array_equal(run(*words, "rounds=13", start_from=first.folder).models, run(*words).models)
    moved = run(*words, "topology=star", "step.size=1e-300", start_from=first.folder)
    assert "only its models were taken" in " ".join(moved.summary["notes"])
    assert (abs(moved.models - first.models.mean(axis=0)) <= np.ptp(first.models, axis=0).max()).all()


def test_a_forecast_counts_a_row_for_each_edge_between_ranks(run):
    result = run(*SMALL, "nodes=6", "rounds=10", MLP, "algorithm=power-gossip", "topology=complete")
    sizes = (4 + 4 + 1 + 1) + (10 + 4 + 4 + 1)
    assert result.summary["communication"]["model_bytes"] == 5 * 30 * 8 * sizes
    for counted in (result, None):
        assert forecast(resolve(result.config), 2, 1, model_of(result), counted).mpi_bytes(10) == 5 * 18 * 8 * sizes


class Layered(dog_mpi.Model):
    def __init__(self, features, outputs, shape: list[int]):
        self.layer_shapes = [shape]

    def start(self, random):
        return np.zeros(10)

    def scores(self, parameters, rows):
        return rows @ parameters[:, None]

    def pullback(self, parameters, rows, slopes):
        return slopes[:, 0] @ rows


def test_a_model_of_your_own_gives_its_layers(run):
    words = *SMALL, "algorithm=power-gossip", f"model.name={__file__}:Layered"
    played = oracle.learn(
        oracle.synthetic(5, 20), [oracle.metropolis(nx.cycle_graph(5))], "power-gossip", 0.1, shapes=[(2, 5)]
    )[1]
    np.testing.assert_allclose(run(*words, "model.options.shape=[2,5]").models, played[-1], rtol=1e-9)
    with pytest.raises(InputError, match="together hold its 10 parameters"):
        run(*words, "model.options.shape=[3,3]")
