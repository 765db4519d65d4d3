"""The folder that `decentralize` writes, against counts by hand."""

import time
from collections import Counter

import numpy as np
import pytest
import torch
from own_loops import RANK, ROUNDS, N, joined, keys_of, loaded, model_of, of_all, trained

import dog_mpi
from helpers.own_loop import Momentum, Normalised, Script, Tied
from helpers.traces import Trace
from oracle.own_loop import flat

pytestmark = pytest.mark.mpi(min_size=N)
PARAMETERS = 42
RING_PAIRS = [(node, (node + side) % N) for node in range(N) for side in (1, -1)]


@pytest.mark.parametrize(
    ("kind", "dtype", "words", "sizes", "every"),
    [
        (Script, "float32", [], [4 * PARAMETERS], 1),
        (Script, "bfloat16", [], [4 * PARAMETERS], 1),
        (Script, "float64", [], [8 * PARAMETERS], 1),
        (Script, "float32", ["gossip={codec: float16, every: 3, delay: 4}"], [2 * PARAMETERS], 3),
        (Script, "float32", ["algorithm=tracking", "gossip.steps=2"], [2 * 4 * PARAMETERS] * 2, 1),
        (Script, "float32", ["algorithm=choco", "gossip={codec: top-k, keep: 3}"], [3 * 5], 1),
        (Script, "float32", ["algorithm=choco", "gossip={codec: quantize, bits: 4}"], [4 + PARAMETERS // 2], 1),
        (Normalised, "float32", [], [4 * 47, 4 * 10], 1),
        (Tied, "float32", [], [4 * (21 + 6 + 7 + 12 + 1)], 1),  # The tied weights once, and no frozen ones.
    ],
    ids=str,
)
def test_all_files_have_the_bytes_of_a_count_by_hand(kind, dtype, words, sizes, every):
    """`sizes` are those of the messages that a node sends each neighbour in a round in which it talks."""
    trained(
        kind(RANK, getattr(torch, dtype)), **keys_of(*words), output={"trace": [4, 9], "block_rounds": 5}, out="run"
    )
    result, exchanges = loaded("run"), np.arange(1, ROUNDS + 1) // every
    for name, each in ("model_bytes", sum(sizes)), ("mpi_model_bytes", sum(sizes)), ("model_messages", len(sizes)):
        assert result.rounds[name].tolist() == (exchanges * len(RING_PAIRS) * each).tolist(), name
        assert result.summary["communication"][name] == result.rounds[name][-1]
    rows = zip(*(result.traffic[name].tolist() for name in ("purpose", "sender", "receiver", "bytes")), strict=True)
    ledger = {(sender, receiver): size for purpose, sender, receiver, size in rows if purpose == "models"}
    assert ledger == dict.fromkeys(RING_PAIRS, exchanges[-1] * sum(sizes))
    trace = Trace(result.folder / "trace.json")
    trace.assert_sound()
    assert trace.bytes() == Counter({("models", *pair): 6 // every * sum(sizes) for pair in RING_PAIRS})
    assert [span["args"]["round"] for span in trace.spans(f"rank {RANK}", "round")] == list(range(4, 10))


@pytest.mark.parametrize(
    "words",
    [
        ["algorithm=dog"],
        ["algorithm=dog-atc", "topology=star"],
        ["algorithm=cog", "network.server=2"],
        ["algorithm=local"],
        ["algorithm=choco", "gossip.codec=top-k"],
        ["algorithm=tracking", "gossip.delay=2", "gossip.every=2"],
        ["topology=random-matching", "faults.link_failure=0.3", "network.jitter=0.5"],
    ],
    ids=" ".join,
)
def test_the_simulated_time_is_the_engines_for_messages_of_that_size(run_on, words):
    words = "network={latency: 3ms, bandwidth: 20000, compute: [1ms, 9ms, 2ms, 4ms]}", "output.block_rounds=5", *words
    trained(Momentum(RANK, torch.float32), ROUNDS - RANK, **keys_of(*words), out="run")
    same = f"rounds={ROUNDS}", f"data.features={PARAMETERS}", "gossip.codec=float32", "regret.static=false"
    ours, engine = loaded("run"), run_on(1, f"nodes={N}", *same, *words)
    for name in ("simulated_seconds", "model_bytes"):
        np.testing.assert_allclose(ours.rounds[name], engine.rounds[name], rtol=1e-12, err_msg=name)
    assert ours.summary["seconds"]["simulated"] == pytest.approx(engine.summary["seconds"]["simulated"], rel=1e-12)


@pytest.mark.parametrize(
    ("algorithm", "overlaps", "is_compiled"), [("dog", True, False), ("dog", True, True), ("dog-atc", False, False)]
)
def test_dog_sends_before_the_forward_pass_and_waits_after_the_step(algorithm, overlaps, is_compiled):
    script, pause = Script(RANK, torch.float32), 0.01
    if is_compiled:
        script.module = torch.compile(script.module, backend="eager")
    script.module.register_forward_hook(lambda *_: time.sleep(pause))
    trained(script, 3, algorithm=algorithm, output={"trace": [1, 3]}, out="run")
    trace = Trace(loaded("run").folder / "trace.json")
    rounds, sends, waits = (trace.spans(f"rank {RANK}", name) for name in ("round", "send", "wait"))
    assert len(rounds) == 3
    for round, send, wait in zip(rounds, sends, waits, strict=True):
        after_pause = wait if overlaps else send
        assert after_pause["began"] - (send["ended"] if overlaps else round["began"]) >= 1e9 * pause


def test_the_time_of_the_users_loader_is_data_and_that_of_its_passes_is_computing():
    script, pause = Script(RANK), 0.03
    script.module[0].register_forward_hook(lambda *_: time.sleep(pause * (RANK == 1)))
    with joined(script, out="run"):
        for _ in range(3):
            script.train(1)
            time.sleep(pause * (RANK == 2))
    ranks = loaded("run").ranks
    assert ranks["computing_seconds"][1] >= 3 * pause and ranks["data_seconds"][2] >= 2 * pause


def test_the_time_before_a_held_out_score_is_testing_and_a_score_before_any_round_is_not_drawn():
    script, pause = Script(RANK), 0.05
    with joined(script, algorithm="local", out="run") as node:
        node.record(test_loss=9)
        for _ in range(2):
            script.train(1)
            time.sleep(pause)
            node.record(test_loss=1)
    result = loaded("run")
    assert result.summary["seconds"]["test"] >= 2 * pause and result.rounds["test_loss"].tolist() == [1, 1]


@pytest.mark.parametrize("liars", [[], [3]], ids=str)
def test_recorded_losses_are_weighted_by_their_samples(liars):
    """Node i has 6 - i batches, and records nothing of its second one. Node 1 records twice in a round."""

    def records(node, round):
        return [(node + round / 8 + more, 1 + node + 2 * more) for more in range((round != 2) * (1 + (node == 1)))]

    script = Script(RANK, torch.float32)
    with joined(script, liars={"nodes": liars}, out="run") as node:
        for round in range(1, 7 - RANK):
            script.train(1)
            for loss, samples in records(RANK, round):
                loss = [loss, torch.tensor(loss, requires_grad=True) * 1, np.float32(loss)][round % 3]
                node.record(loss=loss, **{"samples": samples} if samples > 1 else {})
    sums, counts = np.zeros((2, 6, N))
    for node in set(range(N)) - set(liars):
        for round in range(1, 7 - node):
            for loss, samples in records(node, round):
                sums[round - 1, node] += loss * samples
                counts[round - 1, node] += samples
    result = loaded("run")
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(result.rounds["loss"], sums.sum(axis=1) / counts.sum(axis=1))
        np.testing.assert_allclose(result.nodes["average_loss"], sums.sum(axis=0) / counts.sum(axis=0))
    np.testing.assert_allclose(result.rounds["average_loss"], sums.sum(axis=1).cumsum() / counts.sum(axis=1).cumsum())
    assert result.rounds["samples"].tolist() == counts.sum(axis=1).cumsum().tolist()
    summary = result.summary
    assert (summary["samples"], summary["total_loss"], summary["test"]) == (counts.sum(), sums.sum(), None)
    assert summary["average_loss"] == pytest.approx(sums.sum() / counts.sum())
    assert result.nodes["steps"].tolist() == [6, 5, 4, 3]


def test_a_loss_that_is_recorded_before_the_step_belongs_to_that_round():
    script = Script(RANK)
    with joined(script, out="run") as node:
        for round in range(1, 4):
            script.backward()
            node.record(loss=round)
            script.optimizer.step()
    assert loaded("run").rounds["loss"].tolist() == [1, 2, 3]


def test_held_out_scores_make_points_at_the_latest_nodes_round():
    """Node 2 has both its scores by round 4. Node 3 lies, so its scores do not count."""
    script = Script(RANK)
    with joined(script, liars={"nodes": [3]}, out="run") as node:
        for epoch, lengths in enumerate([[2, 4, 3, 1], [3, 1, 1, 2]]):
            script.train(lengths[RANK])
            node.record(test_loss=RANK**2 + epoch, test_accuracy=torch.tensor((RANK + epoch) % 4 / 4))
        with node.mean_model():
            node.record(test_loss=0.5)
        script.train(2)
    result, blank = loaded("run"), np.nan
    expected = {
        "test_loss": {4: 2, 5: 8 / 3},
        "test_loss_worst": {4: 5, 5: 5},
        "test_accuracy": {4: 1 / 3, 5: 0.5},
        "test_accuracy_worst": {4: 0, 5: 0.25},
        "mean_model_test_loss": {5: 0.5},
    }
    assert {name for name in result.rounds if "test_" in name} == expected.keys()
    for name, points in expected.items():
        np.testing.assert_allclose(
            result.rounds[name], [points.get(round, blank) for round in range(1, 8)], err_msg=name
        )
    np.testing.assert_array_equal(result.nodes["test_loss"], [1, 2, 5, blank])
    test = result.summary["test"]
    assert test["mean_of_nodes"] == pytest.approx({"loss": 8 / 3, "accuracy": 0.5})
    assert (test["worst_node"], test["mean_model"]) == ({"loss": 5, "accuracy": 0.25}, {"loss": 0.5})
    assert (result.summary["samples"], result.summary["average_loss"]) == (0, None)


def test_a_point_has_each_nodes_latest_score():
    """Node 0 also scores before it trains, node 1 in every round, and node 2 stops early. A score is its round."""
    script = Script(RANK)
    with joined(script, out="run") as node:
        for round in range(7):
            if round in [(0, 3, 6), range(1, 7), (2,), (3, 6)][RANK]:
                node.record(test_loss=round)
            script.train(RANK != 2 or round < 2)
    result, blank = loaded("run"), np.nan
    np.testing.assert_array_equal(result.rounds["test_loss"], [blank, blank, 11 / 4, blank, blank, 5, blank])
    notes = " ".join(result.summary["notes"])
    assert (
        result.summary["test"]["mean_of_nodes"] == {"loss": 5} and "node 2 stopped" in notes and "only 2 steps" in notes
    )


def test_waiting_for_a_rank_that_scores_the_mean_model_is_testing():
    script, pause = Script(RANK), 0.2
    with joined(script, out="run") as node:
        script.train(1)
        with node.mean_model():
            time.sleep(2 * pause * (RANK == 1))
            node.record(test_loss=1)
        script.train(1)
    assert loaded("run").summary["seconds"]["test"] >= pause


def test_the_mean_module_has_mean_statistics_and_one_nodes_other_buffers():
    script = trained(Normalised(RANK), algorithm="local", liars={"nodes": [0]}, out="run")
    means, seen = of_all(script.module[1].running_mean.tolist()), of_all(script.module[-1].seen.tolist())
    loaded("run")
    mean = dog_mpi.load("run", model=Normalised(0).module).module()
    np.testing.assert_allclose(mean[1].running_mean.cpu(), means[1:].mean(axis=0))
    np.testing.assert_array_equal(mean[-1].seen.cpu(), seen[1])


def test_the_mean_models_bytes_count_as_evaluation():
    script = Script(RANK)
    with joined(script, algorithm="local", out="run") as node:
        script.train(2)
        with node.mean_model():
            pass
    trained(Script(RANK), 2, algorithm="local", out="without")
    ours, without = (loaded(name).summary["communication"] for name in ("run", "without"))
    assert ours["model_bytes"] == ours["mpi_model_bytes"] == 0
    assert ours["mpi"]["evaluation"]["bytes"] - without["mpi"]["evaluation"]["bytes"] >= 2 * (N - 1) * 8 * PARAMETERS


def test_the_folder_holds_the_final_models_and_says_what_was_run():
    script = trained(Normalised(RANK, torch.float32), topology="star", algorithm="tracking", out="run")
    result = loaded("run")
    assert np.array_equal(result.models, of_all(model_of(script)))
    assert np.array_equal(result.buffers, of_all(flat(script.module.buffers())))
    expected = {"status": "done", "nodes": N, "ranks": N, "rounds": ROUNDS, "parameters": 47, "algorithm": "tracking"}
    assert {name: result.summary[name] for name in expected} == expected
    assert result.summary["rho"] == pytest.approx(0.75) and result.summary["optimizer"].startswith("SGD(")
    edges = zip(*(column.tolist() for column in result.table("edges.csv").values()), strict=True)
    assert {frozenset(edge) for edge in edges} == {frozenset((0, leaf)) for leaf in (1, 2, 3)}
