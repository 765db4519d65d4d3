"""A resume must not matter, whatever the algorithm, and the ranks and the transport before and after it."""

import shutil
from itertools import cycle

import numpy as np
import pytest
from comparing import SHORT, N, assert_same
from mpi4py import MPI

from dog_mpi.learning.algorithms import ALGORITHMS
from dog_mpi.learning.rules import RULES
from helpers.cases import codecs, named
from helpers.launch import ROOT

pytestmark = pytest.mark.mpi(min_size=6)
DISCLOSE = "regret.allow_disclosure=true"
OWN = "stateful_plugins"
COLLECTIVES, MESSAGES = "gossip.transport=neighbourhood", "gossip.transport=point-to-point"
SPARSE = "topology.name=erdos-renyi", "topology.probability=0.15"  # It leaves nodes isolated.


@pytest.mark.parametrize(
    ("algorithm", "codec"),
    [(name, codec) for name in ALGORITHMS for codec in (codecs(name) if name in ("choco", "cog") else ["none"])]
    + [("dog", "float16"), ("event", "float32")],
)
def test_every_algorithm_and_codec_also_when_resumed(run_on, algorithm, codec):
    words = *SHORT, "topology=random-regular", *named(algorithm), f"gossip.codec={codec}"
    words += (f"regret.static={algorithm == 'dog'}",)  # The comparator knows no algorithm.
    whole = [run_on(ranks, *words) for ranks in (1, 3, N)]
    assert_same(whole, exact=algorithm != "cog")
    stopped = run_on(3, *words, "checkpoint.wall_seconds=1e-9")
    assert stopped.summary["status"] == "stopped" and 0 < stopped.summary["rounds"] < 45
    if MPI.COMM_WORLD.rank == 0:
        shutil.copytree(stopped.folder, "copy")
    for ranks, folder in ((3, stopped.folder), (4, "copy")):
        resumed = run_on(ranks, "checkpoint.wall_seconds=null", MESSAGES, resume=folder)
        assert_same([whole[1], resumed], exact=algorithm != "cog" or ranks == 3)
        if ranks == 3:
            assert np.array_equal(resumed.rounds["average_loss"], whole[1].rounds["average_loss"])
            assert (
                resumed.summary["communication"]["mpi"]["models"] == whole[1].summary["communication"]["mpi"]["models"]
            )


ATTACKS = "flip", "noise", "constant", "labels", "pull", f"{ROOT}/examples/attack.py:Swing"


@pytest.mark.parametrize("rule", [*RULES, f"{ROOT}/examples/rule.py:ClippedGossip"], ids=lambda rule: rule[-12:])
def test_every_rule_and_attack_also_when_resumed(run_on, rule):
    """The first of three ranks hosts only liars, and the last none."""
    for attack in ATTACKS:
        words = *SHORT, "rounds=20", "topology=exponential", f"gossip.rule={rule}", "topology.placement=blocks"
        words += "liars.nodes=[0,1,3]", f"liars.attack={attack}", "liars.scale=0.3", "regret.static=false"
        whole, stopped = run_on(1, *words), run_on(3, *words, "checkpoint.wall_seconds=1e-9")
        assert 0 < stopped.summary["rounds"] < 20
        for other in (run_on(N, *words, MESSAGES), run_on(3, "checkpoint.wall_seconds=null", resume=stopped.folder)):
            assert np.array_equal(other.models, whole.models), attack
            np.testing.assert_allclose(other.rounds["average_loss"], whole.rounds["average_loss"], rtol=1e-12)


@pytest.mark.parametrize(
    "words",
    [
        ["gossip.persistent=false", "topology=star"],
        ["gossip.steps=3", "topology=one-peer-exponential"],
        ["gossip.delay=9", "topology=random-regular"],
        ["gossip={delay: 2, steps: 2, codec: float16, persistent: false}", "topology=one-peer-exponential"],
        ["gossip.delay=3", *named("event")],
        ["algorithm=released_plugins:Twice", "topology=one-peer-exponential"],
        ["algorithm=released_plugins:EveryTenth", "topology=one-peer-exponential"],
        ["algorithm=plugins_for_tests:TwoChannels", "topology=one-peer-exponential", "nodes=9"],
        ["data={stream: 'plugins_for_tests:with_gaps', replayable: true}", "algorithm=auto", DISCLOSE],
        ["faults.message_loss=0.3", "nodes=11", "topology=complete"],
        ["faults={link_failure: 0.5, outage_rounds: 4}", "algorithm=tracking", "nodes=14", "topology=random-regular"],
        ["faults.node_downtime=0.3", "gossip.delay=2", "topology=star"],
        ["domain=simplex", "algorithm=mirror-descent", "regret.global_loss=true"],
        ["gossip.every=3", "topology=one-peer-exponential", "gossip.codec=float16"],
        ["gossip={rule: trust, delay: 3}", "liars.nodes=[0,1,2]", "nodes=13", "topology=erdos-renyi", "algorithm=auto"],
        ["gossip={rule: trust, steps: 2}", "topology=one-peer-exponential", "faults.link_failure=0.3"],
        ["liars={nodes: 1, attack: noise}", "gossip={rule: trust, delay: 2}", "topology=star", *named("event")],
        [
            "liars.nodes=[0,1]",
            "gossip.rule=nearest",
            "topology=complete",
            "data.source=drift",
            "regret.global_loss=true",
        ],
        ["liars={nodes: [0, 1, 3], attack: alie}", "gossip={rule: trust, delay: 2}", "topology=exponential"],
        ["liars={attack: dissensus, nodes: [0, 1]}", "algorithm=choco", "gossip.codec=quantize"],
        [f"gossip.rule={OWN}:Undeclared", "liars={nodes: [0, 1], attack: ipm}", "topology=random-matching"],
        [
            f"gossip={{rule: '{OWN}:CenteredClipping', codec: float16, delay: 1}}",
            f"liars={{nodes: [0, 1, 3], attack: '{OWN}:Stale', scale: 0.1}}",
            "topology=exponential",
            "faults.message_loss=0.2",
        ],
        ["liars={attack: alie, nodes: 1}", f"gossip.codec={ROOT}/examples/codec.py:RandomK", "algorithm=choco"],
        [
            f"liars={{attack: '{OWN}:Stale', nodes: [0, 1], scale: 0.1}}",
            f"gossip={{rule: '{OWN}:Undeclared', delay: 2}}",
            f"topology={ROOT}/examples/graph.py:encounters",
        ],
        ["algorithm=choco", "gossip={codec: quantize, every: 2}"],
        [f"gossip.codec={ROOT}/examples/codec.py:RandomK", "algorithm=choco", "gossip.delay=2"],
        ["topology=graphs_for_tests:local", "faults={link_failure: 0.3, message_loss: 0.2}", "network.bandwidth=1e3"],
        ["topology=graphs_for_tests:growing", "nodes=13", "gossip={delay: 3, steps: 2}", "topology.placement=blocks"],
        [
            f"algorithm={ROOT}/examples/edges.py:EdgeAdmm",
            "nodes=11",
            *SPARSE,
            "faults={message_loss: 0.2, node_downtime: 0.2}",
        ],
        ["algorithm=power-gossip", "nodes=11", "topology=base", "gossip.codec=float16", "faults.link_failure=0.3"],
        [
            "step={optimizer: adam, schedule: cosine, warmup: 9, clip: 1}",
            "faults.node_downtime=0.2",
            "data.label_delay=3",
        ],
        ["step={optimizer: nesterov, schedule: 'plugins_for_tests:linear_decay'}", "algorithm=quasi-global"],
        ["algorithm=push-sum", f"topology={{name: file, directed: true, path: {ROOT}/configs/directed.edges}}"],
        [f"algorithm={ROOT}/examples/algorithm.py:Momentum", "output.models_every=4"],
        ["loss=squared", "data.batch=3", "step={schedule: inverse-sqrt, size: 0.05}", "scoring=after-update"],
        ["data={stream: 'plugins_for_tests:paper_stream', replayable: true, options: {shorter_by: 3}}", DISCLOSE],
    ],
    ids=lambda words: words[0][:24],
)
def test_other_ways_to_run_resumed_on_changing_ranks(run_on, words):
    whole, result = run_on(1, *SHORT, *words), run_on(N, *SHORT, *words, "checkpoint.wall_seconds=1e-9")
    for ranks, transport in zip((2, N, 1, 3, 4, 5, 2), cycle([COLLECTIVES, MESSAGES])):
        if result.summary["status"] == "stopped":
            result = run_on(ranks, transport, resume=result.folder)
    assert_same([whole, result])
    assert result.summary["communication"]["lost_messages"] == whole.summary["communication"]["lost_messages"]
    assert list(result.rounds) == list(whole.rounds) and list(result.nodes) == list(whole.nodes)
    for name in whole.nodes.keys() - {"rank"}:
        np.testing.assert_allclose(result.nodes[name], whole.nodes[name], rtol=1e-9)
    assert result.summary.get("trust") == whole.summary.get("trust")
    assert result.history.keys() == whole.history.keys()
    assert all(np.array_equal(models, whole.history[round]) for round, models in result.history.items())
