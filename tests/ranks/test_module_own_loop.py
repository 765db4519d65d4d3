"""`decentralize` against plain PyTorch, and against each method's equations."""

import runpy
import socket
import threading
import time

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
    WORLD,
    N,
    assert_recomputed,
    from_rank_0,
    joined,
    keys_of,
    loaded,
    model_of,
    of_all,
    trained,
)
from scipy import sparse
from torch import distributed

import dog_mpi
import oracle
from helpers.cases import codecs, named, variants
from helpers.launch import ROOT
from helpers.own_loop import Momentum, Normalised, Script, Wide
from oracle.own_loop import Recomputation
from oracle.rules import RobustWire
from oracle.seconds import matchings

pytestmark = pytest.mark.mpi(min_size=N)


def test_cog_is_distributed_data_parallel(own_folder, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", f"file://{own_folder}/store", rank=RANK, world_size=N)
    for kind, dtype, within in (Momentum, torch.float64, 1e-14), (Wide, torch.float32, 1e-6):
        theirs = kind(RANK, dtype)
        theirs.module = torch.nn.parallel.DistributedDataParallel(theirs.module)
        first, expected = model_of(theirs), model_of(theirs.train(20))
        found = of_all(model_of(trained(kind(RANK, dtype), 20, algorithm="cog")))
        assert abs(found - expected).max() < within and abs(expected - first).max() > 0.01
        assert (found == found[0]).all()
    with pytest.raises(dog_mpi.InputError, match="rank 0" if RANK else "DistributedDataParallel"):
        joined(theirs)
    distributed.destroy_process_group()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("name", "options"),
    [("SGD", {"momentum": 0.9, "nesterov": True}), ("AdamW", {"fused": True}), ("RMSprop", {"foreach": True})],
)
def test_local_is_the_plain_script_bit_for_bit(name, options, dtype):
    class Plain(Wide):
        def optimize(self):
            return getattr(torch.optim, name)(self.module.parameters(), lr=0.01, **options)

    expected = model_of(from_rank_0(Plain, dtype).train(6))
    assert np.array_equal(model_of(trained(Plain(RANK, dtype), 6, algorithm="local")), expected)


class WideAdamW(Script):
    widths, batch_rows = Wide.widths, Wide.batch_rows

    def optimize(self):
        return torch.optim.AdamW(self.module.parameters(), lr=0.003, weight_decay=0.1)


@pytest.mark.parametrize(
    ("algorithm", "codec"), [("dog", "none"), ("dog-atc", "none"), ("choco", "quantize"), ("tracking", "none")]
)
def test_long_rows_with_adamw_and_a_schedule(algorithm, codec):
    script = trained(WideAdamW(RANK), 30, algorithm=algorithm, gossip={"codec": codec})
    assert_recomputed(script, algorithm, oracle.Wire(RING, codec=codec), batches=30)


@pytest.mark.parametrize("algorithm", ALLOWED)
def test_every_algorithm_matches_its_equation_with_all_that_it_is_sound_with(algorithm):
    tried = [codec for codec in codecs(algorithm) if codec != "float32" or algorithm == "dog"]  # float16 is alike.
    cases = [({"codec": codec, "keep": 5}, f"gossip.codec={codec}") for codec in tried]
    for number, (options, word) in enumerate([*cases, *variants(algorithm)]):
        script = trained(Script(RANK), **keys_of(*named(algorithm), word), out=f"run-{number}")
        options = dict(options)
        domain, wire = options.pop("domain", None), oracle.Wire(RING, **options)
        assert_recomputed(script, algorithm, wire, domain=domain, case=word)
        if RANK == 0:
            traffic = dog_mpi.load(f"run-{number}").summary["communication"]
            assert (traffic["model_messages"], traffic["lost_messages"]) == (wire.messages, wire.lost), word


@pytest.mark.parametrize("algorithm", ALLOWED)
def test_every_algorithm_in_float32(algorithm):
    assert_recomputed(trained(Wide(RANK, torch.float32), **keys_of(*named(algorithm))), algorithm, within=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "options", "words"),
    [
        *(("dog", options, [word]) for options, word in variants("dog")),
        ("dog", {"codec": "float16"}, ["gossip.codec=float16"]),
        ("dog-atc", {"codec": "float32"}, ["gossip.codec=float32"]),
        ("cog", {"codec": "float16"}, ["gossip.codec=float16"]),
        ("choco", {"codec": "top-k", "keep": 5}, ["gossip.codec=top-k"]),
        ("choco", {"codec": "quantize", "delay": 2}, ["gossip={codec: quantize, delay: 2}"]),
        ("dog", {"rule": "nearest", "liars": [1]}, ["gossip.rule=nearest", "liars.nodes=[1]"]),
        ("dog", {"liars": [2], "attack": "noise", "scale": 0.1}, ["liars={nodes: [2], attack: noise, scale: 0.1}"]),
    ],
    ids=str,
)
def test_every_setting_in_float32(algorithm, options, words):
    script, options = trained(Momentum(RANK, torch.float32), algorithm=algorithm, **keys_of(*words)), dict(options)
    domain, wire = options.pop("domain", None), (RobustWire if "liars" in options else oracle.Wire)(RING, **options)
    assert_recomputed(script, algorithm, wire, domain=domain, within=1e-5, case=str(words))


@pytest.mark.parametrize(
    ("algorithm", "matrices", "options", "words"),
    [
        ("dog", [oracle.metropolis(nx.star_graph(N - 1))], {}, ["topology=star"]),
        ("dog", [np.eye(N)], {}, ["topology=disconnected"]),
        ("dog", RING, {}, ["gossip={transport: point-to-point, persistent: false}"]),
        ("dog", RING, {"delay": 2, "steps": 2, "every": 3}, ["gossip={delay: 2, steps: 2, every: 3}"]),
        ("dog", ONE_PEER, {}, ["topology=one-peer-exponential"]),
        ("tracking", ONE_PEER, {"every": 2}, ["topology=one-peer-exponential", "gossip.every=2"]),
        ("dog", matchings(N, ROUNDS, seed=4), {}, ["topology=random-matching", "seed=4"]),
        ("dog-atc", matchings(N, ROUNDS), {"delay": 3}, ["topology=random-matching", "gossip.delay=3"]),
    ],
    ids=lambda value: "" if isinstance(value, list) and not isinstance(value[0], str) else str(value),
)
def test_other_graphs(algorithm, matrices, options, words):
    script = trained(Script(RANK), algorithm=algorithm, **keys_of(*words))
    assert_recomputed(script, algorithm, oracle.Wire(matrices, **options))


def test_graphs_and_a_codec_that_are_objects():
    signs = {"codec": runpy.run_path(ROOT / "examples/codec.py")["Sign"]}
    script = trained(Script(RANK), algorithm="choco", topology=RING[0], gossip=signs, out="run")
    assert_recomputed(script, "choco", oracle.Wire(RING, codec="sign"))
    assert np.array_equal(sparse.load_npz(dog_mpi.load("run").config.topology.path[0]).toarray(), RING[0])
    script = trained(Script(RANK), topology=lambda nodes, round: ONE_PEER[(round - 1) % len(ONE_PEER)])
    assert_recomputed(script, "dog", oracle.Wire(ONE_PEER))


def test_push_sum_on_a_directed_graph(write):
    edges = [(0, 1), (1, 2), (2, 0), (0, 2), (3, 1), (2, 3)]
    path = write("graph.txt", "".join(f"{sender} {receiver}\n" for sender, receiver in edges))
    shares = nx.to_numpy_array(nx.DiGraph(edges), range(N)).T + np.eye(N)
    script = trained(Script(RANK), algorithm="push-sum", topology={"name": "file", "path": path, "directed": True})
    assert_recomputed(script, "push-sum", oracle.Wire([shares / shares.sum(axis=0)]))


@pytest.mark.parametrize(
    ("algorithm", "rule", "attack"),
    [
        ("dog", "mean", "flip"),
        ("dog", "trimmed-mean", "noise"),
        ("dog-atc", "nearest", "constant"),
        ("event", "trimmed-mean", "pull"),
        ("dog", "clipped", "swing"),
        ("dog", "centered", "alie"),
    ],
)
def test_rules_and_liars(algorithm, rule, attack):
    own = {"clipped": f"{ROOT}/examples/rule.py:ClippedGossip", "swing": f"{ROOT}/examples/attack.py:Swing"}
    own["centered"] = "stateful_plugins:CenteredClipping"
    keys = keys_of(*named(algorithm), "topology=complete", f"gossip.rule={own.get(rule, rule)}")
    script = trained(Script(RANK), **keys, liars={"nodes": [2], "attack": own.get(attack, attack), "scale": 0.7})
    assert_recomputed(script, algorithm, RobustWire([np.full((N, N), 1 / N)], rule, 1, [2], attack, 0.7))


class SharesItsMoves(dog_mpi.Algorithm):
    """It steps by the neighbourhood's mean move, which travels on a second channel."""

    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        self.moves, self.mixed = gossip.open(models.shape[1]), np.zeros_like(models)

    def share(self):
        self.gossip.send(self.models)

    def learn(self, gradient, step):
        self.moves.send(gradient)
        self.moves.mix(self.mixed)
        self.gossip.mix(self.models, self.mixed, step / self.context.round)


def shares_its_moves(s, g, eta, W):
    s["x"] = W(s["x"]) - W(g) / (W.round + 1)


def forgets_models(s, g, eta, W):
    s["y"] = (s["y"] + g) / 2
    s["x"] = W(s["x"]) - s["y"]


@pytest.mark.parametrize(
    ("dtype", "within"), [(torch.float64, 1e-9), (torch.float32, 1e-5)], ids=["float64", "float32"]
)
@pytest.mark.parametrize(
    ("algorithm", "equation"),
    [
        (SharesItsMoves, shares_its_moves),
        ("plugins_for_tests:ForgetsModels", forgets_models),
        ("plugins_for_tests:AdoptsAndSendsOthers", "dog"),
        ("plugins_for_tests:SendsTwoThings", "dog"),
        ("released_plugins:Centralized", "cog"),
    ],
)
def test_a_users_algorithm(algorithm, equation, dtype, within):
    assert_recomputed(trained(Momentum(RANK, dtype), algorithm=algorithm), equation, within=within)


@pytest.mark.parametrize(
    ("algorithm", "options", "words", "matrix"),
    [
        ("dog", {}, [], RING[0]),
        ("dog-atc", {"every": 3, "steps": 2}, ["gossip={every: 3, steps: 2}"], RING[0] @ RING[0]),
        ("cog", {}, [], np.full((N, N), 1 / N)),
        ("dog", {}, ["model.mix_statistics=false"], np.eye(N)),
    ],
    ids=["dog", "dog-atc", "cog", "unmixed"],
)
def test_running_statistics_are_mixed_and_other_buffers_stay(algorithm, options, words, matrix):
    script = trained(Normalised(RANK), algorithm=algorithm, **keys_of(*words))
    assert_recomputed(script, algorithm, oracle.Wire(RING, **options), mix_statistics=lambda rows: matrix @ rows)


@pytest.mark.parametrize("algorithm", ["dog", "cog"])
def test_between_hosts_where_a_thread_moves_the_exchange(algorithm, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "abab"[RANK])
    script, threads = Wide(RANK, torch.float32), threading.active_count()
    script.module[2].register_forward_hook(lambda *_: time.sleep(0.003))
    assert_recomputed(trained(script, algorithm=algorithm, out="run"), algorithm, within=1e-6)
    assert loaded("run").summary["communication"]["mpi"]["models"]["bytes_between_hosts"] > 0
    assert threading.active_count() == threads


def test_two_groups_of_ranks_train_apart():
    pair = WORLD.Split(RANK // 2, -RANK)
    script = Script(RANK)
    with joined(script, comm=pair) as node:
        assert (node.rank, node.size) == (pair.rank, 2)
        script.train(3 + RANK // 2)
    scripts = [Script(rank) for rank in pair.allgather(RANK)]
    expected = Recomputation(scripts, oracle.Wire([np.full((2, 2), 0.5)])).play(3 + RANK // 2).models[pair.rank]
    np.testing.assert_allclose(model_of(script), expected, rtol=0, atol=1e-9)
    pair.Free()
