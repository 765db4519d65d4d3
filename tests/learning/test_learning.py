import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from dog_mpi import DivergedError, InputError
from dog_mpi.comm.codecs import make_codec
from dog_mpi.config.schema import GossipKeys
from dog_mpi.learning.algorithms import ALGORITHMS, algorithm_class
from dog_mpi.learning.losses import LOSSES
from helpers.cases import VARIANTS, codecs, named, variants
from helpers.launch import ROOT

RING = [oracle.metropolis(nx.cycle_graph(5))]
SMALL = "nodes=5", "rounds=40"


def assert_matches(result, losses, played, samples=None):
    np.testing.assert_allclose(result.models, played[-1], rtol=1e-9, atol=1e-11)
    assert result.average_loss == pytest.approx(losses.sum() / (samples or losses.size), rel=1e-11)
    np.testing.assert_allclose(result.nodes["average_loss"] * result.nodes["samples"], losses.sum(axis=0), rtol=1e-10)
    np.testing.assert_allclose(
        result.rounds["average_loss"] * result.rounds["samples"], losses.sum(axis=1).cumsum(), rtol=1e-10
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_matches_its_equation_with_all_that_it_is_sound_with(run, algorithm):
    for options, word in [
        *(({"codec": codec}, f"gossip.codec={codec}") for codec in codecs(algorithm)),
        *variants(algorithm),
    ]:
        result, options = run(*SMALL, *named(algorithm), word, "step.size=0.1", "regret.static=false"), dict(options)
        domain, wire = options.pop("domain", None), oracle.Wire(RING, **options)
        assert_matches(result, *oracle.learn(oracle.synthetic(5, 40), RING, algorithm, 0.1, domain=domain, wire=wire))
        traffic = result.summary["communication"]
        assert (traffic["model_messages"], traffic["lost_messages"]) == (wire.messages, wire.lost), word
        assert result.rounds["model_bytes"][-1] == traffic["model_bytes"]
        if algorithm != "power-gossip":  # Its messages have two sizes.
            assert traffic["model_bytes"] == wire.messages * traffic["bytes_per_message"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_refuses_what_it_is_not_sound_with(run, algorithm):
    asking = {feature: cases[0][1] for feature, cases in VARIANTS.items()} | {"harsh codec": "gossip.codec=top-k"}
    for feature in asking.keys() - algorithm_class(algorithm).sound_with:
        with pytest.raises(InputError, match=f"{algorithm} is not sound with"):
            run(*SMALL, *named(algorithm), asking[feature])


@pytest.mark.parametrize(
    ("algorithm", "options", "words"),
    [
        ("dog", {"delay": 2, "steps": 2, "codec": "float16"}, ["gossip={delay: 2, steps: 2, codec: float16}"]),
        ("dog-atc", {"delay": 4, "every": 3}, ["gossip={delay: 4, every: 3}"]),
        ("choco", {"delay": 3, "codec": "quantize"}, ["gossip={delay: 3, codec: quantize}"]),
        (
            "dog",
            {"delay": 3, "faults": {"loss": 0.2, "link": 0.2, "down": 0.1, "outage": 3}},
            ["gossip.delay=3", "faults={message_loss: 0.2, link_failure: 0.2, node_downtime: 0.1, outage_rounds: 3}"],
        ),
    ],
)
def test_settings_together(run, algorithm, options, words):
    assert_matches(
        run(*SMALL, *named(algorithm), *words), *oracle.learn(oracle.synthetic(5, 40), RING, algorithm, **options)
    )


@pytest.mark.parametrize("algorithm", ["choco", "event"])
def test_the_consensus_step(run, monkeypatch, algorithm):
    usual = run(*SMALL, *named(algorithm))
    monkeypatch.setattr(oracle.methods, "CONSENSUS", 0.8)
    moved = run(*SMALL, *named(algorithm), "algorithm.consensus=0.8")
    assert_matches(moved, *oracle.learn(oracle.synthetic(5, 40), RING, algorithm))
    assert abs(moved.models - usual.models).max() > 0.01 and not moved.summary["notes"]
    assert "algorithm.consensus has no effect" in run(*SMALL, "algorithm.consensus=0.8").summary["notes"][0]


@pytest.mark.parametrize("algorithm", ["dog", "dog-atc", "push-sum"])
def test_changing_graphs(run, write, algorithm):
    streams, name = oracle.synthetic(5, 40), f"algorithm.name={algorithm}"
    one_peer = [(np.eye(5) + np.roll(np.eye(5), shift, axis=0)) / 2 for shift in (1, 2, 4)]
    result = run(*SMALL, name, "topology.name=one-peer-exponential", "gossip.every=2")
    assert_matches(result, *oracle.learn(streams, one_peer, algorithm, every=2))
    assert result.summary["communication"]["model_messages"] == 20 * 5
    graphs = [nx.star_graph(4), nx.path_graph(5)]
    paths = [str(write(f"{turn}.txt", "\n".join(nx.generate_edgelist(graph)))) for turn, graph in enumerate(graphs)]
    result = run(*SMALL, name, topology={"name": "file", "path": paths})
    assert_matches(result, *oracle.learn(streams, list(map(oracle.metropolis, graphs)), algorithm))


def test_push_sum_on_a_directed_graph(run, write):
    graph = nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (0, 2), (0, 3)])
    shares = nx.to_numpy_array(graph).T + np.eye(5)
    topology = {"name": "file", "path": write("g.txt", "\n".join(nx.generate_edgelist(graph))), "directed": True}
    result = run(*SMALL, "algorithm.name=push-sum", topology=topology)
    assert_matches(result, *oracle.learn(oracle.synthetic(5, 40), [shares / shares.sum(axis=0)], "push-sum"))
    with pytest.raises(InputError, match="push-sum"):
        run(*SMALL, topology=topology)


def test_a_node_that_only_sends_learns_alone_and_is_heard(run):
    topology = {"name": "file", "path": ROOT / "configs/directed.edges", "directed": True}
    pushed, alone = run("nodes=6", "algorithm.name=push-sum", topology=topology), run("nodes=6", "algorithm.name=local")
    np.testing.assert_allclose(pushed.models[5], alone.models[5], rtol=1e-9)
    assert pushed.nodes["average_loss"][:5].mean() < alone.nodes["average_loss"][:5].mean()


def test_step_then_mix_on_the_complete_graph_is_cog(run):
    atc, cog = (
        run("nodes=7", "step.size=0.1", "topology=complete", f"algorithm={name}") for name in ("dog-atc", "cog")
    )
    np.testing.assert_allclose(atc.models, cog.models, rtol=1e-12)
    assert cog.summary["communication"]["model_bytes"] == 2000 * 2 * 6 * 80


def test_decaying_steps_and_scoring_after_the_update(run):
    streams = oracle.synthetic(5, 40)
    losses, played = oracle.learn(streams, RING, step=lambda t: 2 / np.sqrt(t))
    assert_matches(run(*SMALL, "step={size: 2, schedule: inverse-sqrt}"), losses, played)
    for t, i in np.ndindex(losses.shape):
        x = played[t + 1, i]
        losses[t, i] = oracle.logistic(x, streams[i][0][t], streams[i][1][t])[0] + oracle.L2 / 2 * x @ x
    assert_matches(run(*SMALL, "step={size: 2, schedule: inverse-sqrt}", "scoring=after-update"), losses, played)


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("name", LOSSES)
def test_losses_with_batches_and_a_partial_last_round(run, write, name, batch):
    features, signs = oracle.table(rows=63)
    loss, labels, outputs = {
        "logistic": (oracle.logistic, signs, 1),
        "squared": (oracle.squared, features[:, 1] + signs, 1),
        "softmax": (oracle.cross_entropy, np.arange(63.0) % 3, 3),
    }[name]
    path, streams = write("a.csv", oracle.csv_text(features, labels)), oracle.dealt(features, labels, 5)
    result = run("nodes=5", f"data.path={path}", f"loss.name={name}", f"data.batch={batch}", "step.size=0.1")
    losses, played = oracle.learn(streams, RING, step=0.1, loss=loss, outputs=outputs, batch=batch)
    assert_matches(result, losses, played, samples=63)
    best = oracle.static_comparator(streams, loss, outputs)[0]
    assert result.summary["regret"]["static_comparator_loss"] == pytest.approx(best, rel=1e-9)
    pairs = [
        (played[k // batch, i].reshape(outputs, -1) @ a, y)
        for i, own in enumerate(streams)
        for k, (a, y) in enumerate(zip(*own, strict=True))
    ]
    if name == "squared":
        assert result.summary["mean_squared_error"] == pytest.approx(np.mean([(s[0] - y) ** 2 for s, y in pairs]))
    else:
        hits = [s.argmax() == y if outputs > 1 else (s[0] > 0) == (y > 0) for s, y in pairs]
        assert result.summary["accuracy"] == pytest.approx(np.mean(hits))


@pytest.mark.parametrize("name", LOSSES)
def test_curvature_is_the_slopes_derivative(name):
    loss, random = LOSSES[name](), np.random.default_rng(0)
    outputs = 3 if name == "softmax" else 1
    scores, labels, nudge = random.normal(size=(9, outputs)), np.ones(9), 1e-6 * random.normal(size=(9, outputs))
    change = loss.slope(scores + nudge, labels) - loss.slope(scores - nudge, labels)
    np.testing.assert_allclose(change, 2 * (loss.curvature(scores, labels) @ nudge[..., None])[..., 0], atol=1e-14)


def test_a_change_in_one_nodes_data_spreads_one_hop_a_round(run, write):
    features, labels = oracle.table(rows=9 * 8)
    changed = features.copy()
    changed[9 * 1] += 1  # Node 0's sample in round 2.
    words = "nodes=9", "data.standardize=false", "output.models_every=1", "step.size=1e-4"
    first, second = (
        run(*words, f"data.path={write('a.csv', oracle.csv_text(own, labels))}") for own in (features, changed)
    )
    hops = np.minimum(np.arange(9), 9 - np.arange(9))
    for round in range(1, 9):
        assert np.array_equal((first.history[round] != second.history[round]).any(axis=1), hops <= round - 2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gossip.codec=top-k"], "use algorithm.name=choco"),
        (["algorithm=choco", "topology=one-peer-exponential"], "stay the same"),
        (["algorithm=cog", "gossip.every=2"], "every round"),
        (["algorithm=choco", "gossip={codec: top-k, keep: 11}"], "exceeds"),
        (["algorithm=dgo"], "did you mean 'dog'"),
        (["loss=softmax"], "synthetic labels"),
        (["step={schedule: theory}"], "needs step.G"),
        (["step={schedule: theory, G: 1, sigma: 1, R: 1}", "topology=disconnected"], "rho < 1"),
    ],
)
def test_unsound_combinations_are_refused(run, words, message):
    with pytest.raises(InputError, match=message):
        run(*SMALL, *words)


def test_the_theorys_step(run):
    summary = run(*SMALL, "step={schedule: theory, G: 2, sigma: 3, R: 4, M: 10}").summary
    rho = (1 + 2 * np.cos(2 * np.pi / 5)) / 3
    assert summary["step_size"] == pytest.approx(np.sqrt((1 - rho) * (5 * 10 * 2 + 5 * 4) / (5 * 40 * 4 + 40 * 9)))


def test_divergence_names_the_round_and_the_step(run):
    with np.errstate(all="ignore"):
        losses, _ = oracle.learn(oracle.synthetic(5, 200), RING, step=50, loss=oracle.squared)
    with pytest.raises(DivergedError, match=f"round {1 + np.argmax(losses.sum(axis=1) >= 1e280)}, at step size 50"):
        run("nodes=5", "loss=squared", "step.size=50")


@given(st.integers(1, 300), st.integers(2, 8))
def test_quantising_is_unbiased_and_as_small_as_stated(width, bits):
    codec = make_codec(GossipKeys(codec="quantize", bits=bits), width, seed=0, nodes=np.arange(400))
    row = np.random.default_rng(width).normal(size=width)
    encoded, decoded = np.empty((400, codec.row_bytes), dtype=np.uint8), np.empty((400, width))
    codec.encode(np.tile(row, (400, 1)), encoded, 3, 0)
    codec.decode(encoded, decoded)
    errors = (decoded - row) / (2 * abs(row).max() / (2**bits - 1))
    assert encoded.shape == (400, 4 + -(-width * bits // 8))
    assert abs(errors).max() < 1.001 and abs(errors.mean(axis=0)).max() < 0.13


def test_a_users_algorithm_may_take_a_quantised_mean(run):
    words = "nodes=4", "rounds=50", "algorithm.name=released_plugins:Centralized"
    coded = run(*words, "gossip={codec: quantize, bits: 8}")
    assert coded.average_loss == pytest.approx(run(*words).average_loss, rel=0.02)
