"""Batch normalisation's statistics go where the parameters go."""

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402

SMALL = "nodes=5", "rounds=12", "data.features=3", "data.batch=4", "step.size=0.1", "gossip.codec=none"
RING = oracle.metropolis(nx.cycle_graph(5))


def normalised_first(features, outputs):
    """Its statistics are those of the features, so they do not depend on what is learnt."""
    return nn.Sequential(nn.BatchNorm1d(features), nn.Linear(features, outputs)).double()


def recomputed(mix):
    streams, statistics = oracle.synthetic(5, 12, features=3, batch=4), np.tile(np.repeat([0.0, 1.0], 3), (5, 1))
    for round, batches in enumerate(zip(*(oracle.in_batches(own, 4) for own in streams), strict=True), 1):
        own = np.array([np.append(rows.mean(axis=0), rows.var(axis=0, ddof=1)) for rows, _ in batches])
        statistics = mix(0.9 * statistics + 0.1 * own, round)
    return statistics


def statistics_of(result):
    layers = [result.module(node)[0] for node in range(5)]
    assert all(layer.num_batches_tracked == 12 for layer in layers)
    return np.array([np.append(layer.running_mean, layer.running_var) for layer in layers])


@pytest.mark.parametrize(
    ("words", "mix", "messages"),
    [
        ("algorithm=dog", lambda rows, round: RING @ rows, 120),
        ("algorithm=choco gossip.codec=top-k", lambda rows, round: RING @ rows, 120),
        ("gossip.every=4 gossip.steps=2", lambda rows, round: rows if round % 4 else RING @ RING @ rows, 60),
        ("algorithm=cog", lambda rows, round: np.tile(rows.mean(axis=0), (5, 1)), 96),
        ("algorithm=local", lambda rows, round: rows, 0),
        ("model.mix_statistics=false", lambda rows, round: rows, 0),
        ("gossip.rule=trust", lambda rows, round: rows, 0),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_they_are_mixed_and_counted_also_through_a_resume(run, words, mix, messages):
    words = *SMALL, *words.split()
    stopped = run(*words, "checkpoint.wall_seconds=1e-9", "output.block_rounds=3", model=normalised_first)
    result = dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null", progress=False)
    is_coded = "gossip.codec=top-k" in words
    np.testing.assert_allclose(statistics_of(result), recomputed(mix), atol=1e-6 if is_coded else 1e-12)
    apart = run(*words, "model.mix_statistics=false", model=normalised_first)
    sent = [one.summary["communication"]["model_bytes"] for one in (result, apart)]
    assert sent[0] - sent[1] == messages * 6 * (4 if is_coded else 8)
    assert ("each node kept its statistics" in str(result.summary["notes"])) == ("gossip.rule=trust" in words)


def test_on_a_directed_graph_they_stay_means(run, write):
    edges = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (0, 2), (0, 3)]
    path = write("graph.txt", "".join(f"{sender} {receiver}\n" for sender, receiver in edges))
    weights = nx.to_numpy_array(nx.DiGraph(edges), range(5)).T + np.eye(5)
    weights /= weights.sum(axis=0)
    graph = {"name": "file", "path": path, "directed": True}
    result = run(*SMALL, "algorithm=push-sum", model=normalised_first, topology=graph)
    expected = recomputed(lambda rows, round: weights @ rows / weights.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(statistics_of(result), expected, atol=1e-12)


def test_no_lie_makes_a_variance_negative(run):
    result = run(*SMALL, "liars={nodes: [1], attack: flip, scale: 3}", model=normalised_first)
    assert (statistics_of(result)[:, 3:] > 0).all()


def test_the_mean_of_something_else_than_models_leaves_them_on_the_graph(run):
    class Watching(dog_mpi.Algorithm):
        talks_to = "both"

        def learn(self, gradient, step):
            self.gossip.send(self.models)
            self.gossip.mix(self.models, gradient, step / (1 + self.gossip.mean(gradient[:, :1] ** 2)[0]))

    result = run(*SMALL, model=normalised_first, algorithm=Watching)
    np.testing.assert_allclose(statistics_of(result), recomputed(lambda rows, round: RING @ rows), atol=1e-12)


def test_a_buffer_that_remembers_a_row_stays_at_its_node(run):
    class Differencing(nn.Linear):
        def __init__(self, features, outputs):
            super().__init__(features, outputs, dtype=torch.float64)
            self.register_buffer("last_row", torch.zeros(features, dtype=torch.float64))

        def forward(self, rows):
            scores = super().forward(rows - self.last_row)
            if self.training:
                self.last_row.copy_(rows[-1])
            return scores

    result = run(*SMALL, model=Differencing)
    assert np.array_equal(result.buffers, [rows[-1] for rows, _ in oracle.synthetic(5, 12, features=3, batch=4)])
    assert [one["name"] for one in result.summary["communication"]["channels"]] == ["channel 0"]
