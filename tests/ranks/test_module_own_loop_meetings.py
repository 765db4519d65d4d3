"""Where the ranks of `decentralize` meet: with uneven loaders, for the mean model, and for a checkpoint."""

import random
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from own_loops import (
    ALLOWED,
    ONE_PEER,
    RANK,
    RING,
    ROUNDS,
    N,
    assert_recomputed,
    everything_of,
    joined,
    keys_of,
    loaded,
    model_of,
    of_all,
    recomputation,
    resumed,
    save,
    times_warned,
    trained,
)

import dog_mpi
import oracle
from conftest import meet
from helpers.cases import codecs, named, variants
from helpers.own_loop import Accumulates, ChannelsLast, Groups, GrowsItsBuffer, Normalised, Scaled, Script, Tied, Wide
from oracle.own_loop import flat, statistics
from oracle.seconds import matchings

pytestmark = pytest.mark.mpi(min_size=N)
UNEVEN = [
    ("dog", RING, {}, []),
    ("dog-atc", RING, {}, []),
    ("cog", RING, {}, []),
    ("local", RING, {}, []),
    ("tracking", ONE_PEER, {}, ["topology=one-peer-exponential"]),
    ("event", RING, {}, []),
    ("ad-ftgl", RING, {}, []),
    ("choco", RING, {"codec": "quantize"}, ["gossip.codec=quantize"]),
    ("dog", RING, {"every": 4}, ["gossip.every=4"]),
    ("dog", RING, {"delay": 3}, ["gossip.delay=3"]),
    ("dog", RING, {"faults": {"link": 0.5, "down": 0.2}}, ["faults={link_failure: 0.5, node_downtime: 0.2}"]),
    ("dog", matchings(N, 30), {}, ["topology=random-matching"]),
    ("dog", [np.eye(N)], {}, ["topology=disconnected"]),
]


@pytest.mark.parametrize(
    ("algorithm", "matrices", "options", "words"), UNEVEN, ids=[" ".join([one[0], *one[3]]) for one in UNEVEN]
)
def test_uneven_loaders_over_epochs_with_a_rank_that_never_steps(algorithm, matrices, options, words):
    epochs = [[3, 0, 7, 4], [5, 0, 1, 1], [0, 0, 0, 0], [2, 0, 2, 2], [1, 0, 2, 6]]
    script, rounds, means = Script(RANK), [], []
    with joined(script, **keys_of(*named(algorithm), *words), out="run") as node:
        for number, lengths in enumerate(epochs[:-1]):
            script.train(lengths[RANK])
            if number % 2:
                node.state_dict()
            else:
                with node.mean_model():
                    means.append(model_of(script))
            rounds.append(node.rounds)
        script.train(epochs[-1][RANK])
    assert [*rounds, node.rounds] == [7, 12, 12, 14, 20]
    models = of_all(model_of(script))
    if RANK == 0:
        expected = recomputation(Script, algorithm, wire := oracle.Wire(matrices, **options))
        after = [expected.play(lengths).models for lengths in epochs]
        np.testing.assert_allclose(models, after[-1], rtol=0, atol=1e-9)
        np.testing.assert_allclose(means, np.mean(after, axis=1)[[0, 2]], rtol=0, atol=1e-9)
        result = dog_mpi.load("run")
        assert result.nodes["steps"].tolist() == [11, 0, 12, 13] and result.summary["rounds"] == 20
        assert result.summary["communication"]["model_messages"] == wire.messages


def test_uneven_loaders_and_a_resume_with_an_algorithms_curves():
    lengths, keys = [2, 5, 9, 3], keys_of("algorithm=convex_problems:Watched", "output.block_rounds=4")
    saved_on_the_way(Script, lengths[RANK], 0, torch.float64, **keys)
    resumed(Script, 2, torch.float64, **keys, out="run")
    result = loaded("run")
    if RANK == 0:
        expected = recomputation()
        means = [expected.play([int(t < own) for own in lengths]).models[:, 0].mean() for t in range(9)]
        means += [expected.play(1).models[:, 0].mean() for _ in range(2)]
        np.testing.assert_allclose(result.rounds["algorithm_latest_test_accuracy_worst"], means, rtol=0, atol=1e-9)


def test_uneven_loaders_with_long_rows_and_running_statistics():
    lengths = [2, 5, 9, 3]
    assert_recomputed(trained(Wide(RANK), lengths[RANK]), batches=lengths)
    script = trained(Normalised(RANK), lengths[RANK])
    assert_recomputed(script, batches=lengths, mix_statistics=lambda rows: RING[0] @ rows)


def test_a_rank_that_only_gossips_for_long_warns_of_it(recwarn):
    lengths = [103, 2, 2, 2]
    assert_recomputed(trained(Script(RANK), lengths[RANK], output={"block_rounds": 7}), batches=lengths)
    assert times_warned(recwarn, f"rank {RANK} leaves the block after round") == (RANK > 0)


@pytest.mark.parametrize("seed", range(14))
def test_random_settings_with_uneven_loaders_and_a_resume(seed):
    pick = random.Random(seed)
    kind, algorithm = pick.choice([Script, Groups, Tied, Accumulates, ChannelsLast]), pick.choice(ALLOWED)
    cases = [({"codec": codec, "keep": 5}, f"gossip={{codec: {codec}, keep: 5}}") for codec in codecs(algorithm)]
    options, word = pick.choice([*cases, *variants(algorithm)])
    name, graph = pick.choice([("ring", nx.cycle_graph(N)), ("star", nx.star_graph(N - 1))])
    keys = keys_of(*named(algorithm), word, f"topology={name}", f"output.block_rounds={pick.randint(1, 5)}")
    first, second = ([pick.randint(0, 7) for _ in range(N)] for _ in range(2))
    saved_on_the_way(kind, first[RANK], 0, torch.float64, **keys)
    models = of_all(model_of(resumed(kind, second[RANK], torch.float64, **keys)))
    if RANK == 0:
        options = dict(options)
        domain, wire = options.pop("domain", None), oracle.Wire([oracle.metropolis(graph)], **options)
        expected = recomputation(kind, algorithm, wire, domain=domain).play(first).play(second)
        np.testing.assert_allclose(models, expected.models, rtol=0, atol=1e-9, err_msg=f"{kind.__name__} with {keys}")


@pytest.mark.parametrize("call", ["state_dict", "mean_model"])
def test_a_meeting_that_only_one_rank_calls_is_refused_on_all(call):
    script = Script(RANK)
    with pytest.raises(dog_mpi.InputError, match=f"{call} where another leaves"), joined(script, out="run") as node:
        script.train(3)
        if RANK == 2:
            node.state_dict() if call == "state_dict" else node.mean_model().__enter__()
        script.train(3)
    meet()
    assert not Path("run/summary.json").exists()


def test_a_rank_that_waits_with_other_weights_warns(recwarn):
    script = Script(RANK)
    with joined(script):
        script.train(2 + RANK)
        if RANK in (1, 3):
            script.module.load_state_dict(Script(RANK).module.state_dict())
    assert any("swap in" in str(one.message) for one in recwarn) == (RANK == 1)


def test_a_silent_rank_that_still_trains_is_no_stall():
    script = Script(RANK)
    with joined(script, algorithm="local", checkpoint={"stall_seconds": 2.5}) as node:
        for _ in range(1 + 29 * (RANK == 3)):
            script.train(1)
            time.sleep(0.1)
    assert node.rounds == 30


class Overflows(Scaled):
    """In a node's first batch, twice in a row, and in a node's last batch."""

    overflows, autocast = [(0, 1), (1, 3), (1, 4), (2, ROUNDS)], False


class FusedOverflows(Overflows):
    """The scaler calls a fused optimizer's step, which then changes nothing."""

    def optimize(self):
        return torch.optim.AdamW(self.module.parameters(), lr=0.05, fused=True)


@pytest.mark.parametrize(
    ("kind", "algorithm"), [(Overflows, "dog"), (Overflows, "dog-atc"), (Overflows, "cog"), (FusedOverflows, "dog")]
)
def test_steps_that_a_scaler_skips_on_some_ranks(kind, algorithm):
    assert_recomputed(trained(kind(RANK), algorithm=algorithm, out="run"), algorithm)
    assert loaded("run").summary["rounds"] == ROUNDS and loaded("run").nodes["samples"].tolist() == [44, 40, 44, 48]


@pytest.mark.parametrize("algorithm", ["dog", "dog-atc"])
@pytest.mark.parametrize("beginners", [[2], range(N)], ids=["one", "all"])
def test_a_round_that_a_last_forward_pass_begins_is_ended_without_a_step(algorithm, beginners):
    script = Script(RANK)
    with joined(script, algorithm=algorithm) as node:
        script.train(3)
        if RANK in beginners:
            script.batch_loss()
    assert node.rounds == 4
    models = of_all(model_of(script))
    if RANK == 0:
        expected = recomputation(Script, algorithm).play(3).models
        np.testing.assert_allclose(models, RING[0] @ expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "dtype", "within"),
    [
        (Normalised, "float64", 1e-12),
        (Normalised, "float32", 1e-6),
        (ChannelsLast, "bfloat16", 2e-3),
        (Tied, "float64", 1e-12),
    ],
)
@pytest.mark.parametrize("liars", [[], [0, 3]], ids=str)
def test_the_mean_model_is_the_honest_nodes_mean_and_changes_nothing(kind, dtype, within, liars):
    keys, dtype = {"liars": {"nodes": liars}}, getattr(torch, dtype)
    script = kind(RANK, dtype)

    def shared():
        return np.append(model_of(script), flat(statistics(script.module)))

    with joined(script, **keys) as node:
        script.train(4)
        own, all_nodes = everything_of(script), of_all(shared())
        with node.mean_model():
            mean = shared()
            with torch.no_grad():  # In training mode, this moves the running statistics.
                script.batch_loss()
            script.batches -= 1
        assert np.array_equal(everything_of(script), own) and node.rounds == 4
        script.train(4)
    np.testing.assert_allclose(mean, np.delete(all_nodes, liars, axis=0).mean(axis=0), rtol=0, atol=within)
    assert (of_all(mean) == mean).all() and abs(all_nodes - mean).max() > 5 * within
    assert np.array_equal(everything_of(script), everything_of(trained(kind(RANK, dtype), 8, **keys)))


def test_a_diverged_node_leaves_no_mean_model_and_a_note():
    script = Script(RANK)
    with joined(script, algorithm="local", out="run") as node:
        if RANK == 1:
            script.module[0].bias.data[0] = np.nan
        own = model_of(script.train(2, node))
        with pytest.raises(dog_mpi.DivergedError), node.mean_model():
            pass
        assert np.array_equal(model_of(script), own, equal_nan=True)
    summary = loaded("run").summary
    assert summary["average_loss"] is None and any("node 1 is not finite" in note for note in summary["notes"])


def saved_on_the_way(kind, before, after, dtype=torch.float32, **keys):
    script = kind(RANK, dtype)
    with joined(script, **keys) as node:
        save(script.train(before, node), node)
        return script.train(after, node)


@pytest.mark.parametrize(
    "words",
    [
        *map(named, ALLOWED),
        ["gossip={delay: 3, steps: 2, codec: float16}"],
        ["gossip={delay: 8, every: 2}", "topology=one-peer-exponential"],
        ["algorithm=choco", "gossip={codec: quantize, delay: 2}"],
        [*named("event"), "gossip.delay=2"],
        [
            "topology=random-matching",
            "gossip.delay=1",
            "faults={message_loss: 0.2, node_downtime: 0.2, outage_rounds: 3}",
        ],
        ["liars={nodes: [1], attack: noise}", "gossip.rule=nearest", "domain={name: ball, radius: 2}"],
        ["algorithm=plugins_for_tests:ForgetsModels"],
    ],
    ids=" ".join,
)
def test_a_saved_state_goes_on_bit_for_bit(words):
    keys = keys_of(*words)
    unbroken = everything_of(trained(Normalised(RANK, torch.float32), **keys))
    assert np.array_equal(everything_of(saved_on_the_way(Normalised, 5, ROUNDS - 5, **keys)), unbroken)
    assert np.array_equal(everything_of(resumed(Normalised, ROUNDS - 5, **keys)), unbroken)


@pytest.mark.parametrize(
    ("kind", "dtype", "before"),
    [
        (Script, torch.float64, 0),
        (Script, torch.bfloat16, 5),
        (ChannelsLast, torch.float32, 5),
        (GrowsItsBuffer, torch.float32, 5),
    ],
    ids=["before any step", "bfloat16", "channels last", "growing buffer"],
)
def test_other_modules_go_on_bit_for_bit(kind, dtype, before):
    unbroken = saved_on_the_way(kind, before, 4, dtype, algorithm="tracking")
    assert np.array_equal(everything_of(resumed(kind, 4, dtype, algorithm="tracking")), everything_of(unbroken))


def test_a_resumed_runs_folder_has_the_totals_of_an_unbroken_run():
    keys = keys_of("gossip.delay=2", "faults.message_loss=0.2", "network={latency: 3ms, compute: 1ms, jitter: 0.5}")
    trained(Normalised(RANK, torch.float32), **keys, out="unbroken")
    saved_on_the_way(Normalised, 5, 0, **keys, out="broken")
    resumed(Normalised, ROUNDS - 5, **keys, out="broken")
    whole, pieces = loaded("unbroken"), loaded("broken")
    for name in ("round", "loss", "average_loss", "samples", "model_bytes", "mpi_model_bytes", "simulated_seconds"):
        np.testing.assert_array_equal(pieces.rounds[name], whole.rounds[name], name)
    for name in whole.nodes:
        np.testing.assert_array_equal(pieces.nodes[name], whole.nodes[name], name)
    for name in ("rounds", "samples", "total_loss"):
        assert pieces.summary[name] == whole.summary[name]
    ours, theirs = (one.summary["communication"] for one in (pieces, whole))
    for name in ("model_bytes", "model_messages", "lost_messages", "mpi_model_bytes", "channels"):
        assert ours[name] == theirs[name], name
    assert ours["mpi"]["models"] == theirs["mpi"]["models"] and (np.diff(pieces.rounds["seconds"]) > 0).all()
    assert np.array_equal(pieces.models, whole.models) and np.array_equal(pieces.buffers, whole.buffers)


def test_results_of_later_rounds_are_never_overwritten():
    saved_on_the_way(Script, 5, 3, out="run")
    with pytest.raises(dog_mpi.InputError, match="later round 8"):
        resumed(Script, 1, out="run")
    assert loaded("run").summary["rounds"] == 8


def test_another_runs_folder_is_never_overwritten(run_on):
    folders = [Path("other"), run_on(N, "rounds=3", "regret.static=false").folder]
    trained(Script(RANK), out="other")
    saved_on_the_way(Script, 5, 0, torch.float64, out="mine")

    def contents():
        meet()
        return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}

    before = contents()
    for folder in folders:
        for begin in (
            lambda out: trained(Script(RANK), out=out),
            lambda out: trained(Script(RANK), 0, out=out),
            lambda out: resumed(Script, 3, torch.float64, out=out),
        ):
            with pytest.raises(dog_mpi.InputError, match=folder.name):
                begin(folder)
    assert contents() == before


@pytest.mark.parametrize("mistake", ["all load rank 0's", "one loads an older one", "other keys", "other module"])
def test_a_state_that_does_not_fit_is_refused_on_all_ranks(mistake):
    script = Script(RANK)
    with joined(script, algorithm="tracking") as node:
        save(script.train(2), node, "older")
        save(script.train(2), node)
    meet()
    name = {"all load rank 0's": "saved-0", "one loads an older one": RANK == 2 and "older-2"}.get(mistake)
    state = torch.load(f"{name or f'saved-{RANK}'}.pt", weights_only=True)["node"]
    script = (Normalised if mistake == "other module" else Script)(RANK)
    with joined(script, algorithm="dog" if mistake == "other keys" else "tracking") as node:
        first = model_of(script)
        with pytest.raises(dog_mpi.InputError):
            node.load_state_dict(state)
        assert node.rounds == 0 and np.array_equal(model_of(script), first)
