"""Whether rows travel by collectives or point to point must matter to nothing but the time."""

import numpy as np
import pytest
from mpi4py import MPI

import dog_mpi
import oracle
from helpers.launch import ROOT

pytestmark = pytest.mark.mpi(min_size=3)
SHORT = "nodes=7", "rounds=14", "step.size=0.1", "output.block_rounds=3", "regret.static=false"
COLLECTIVES, MESSAGES = "gossip.transport=neighbourhood", "gossip.transport=point-to-point"
EVENT = "algorithm={name: event, options: {threshold: 0.2}}"


def outcome(result):
    counts, rows = result.summary["communication"], zip(*result.traffic.values(), strict=True)
    ledger = [row for row in rows if row[0] in ("models", "headers")]
    assert ledger
    return result.models.tobytes(), result.rounds["model_bytes"].tolist(), counts["lost_messages"], ledger


def transport(result):
    return result.summary["provenance"]["transport"]


@pytest.mark.parametrize(
    "words",
    [
        ["topology=one-peer-exponential", "gossip={codec: float16, steps: 2}"],
        [
            "algorithm=push-sum",
            f"topology={{name: file, directed: true, path: {ROOT}/configs/directed.edges}}",
            "nodes=6",
        ],
        [EVENT, "gossip={delay: 2, rule: nearest, persistent: false}", "topology=complete", "liars.nodes=[1]"],
        ["topology=random-matching", "faults={link_failure: 0.3, message_loss: 0.2}", "gossip.delay=1"],
    ],
    ids=["graphs", "directed", "partial", "matching"],
)
def test_the_results_and_the_counts_are_the_same(run_on, monkeypatch, words):
    collective = run_on(3, *SHORT, *words, COLLECTIVES)
    monkeypatch.setattr(dog_mpi.comm.team, "LARGEST_COUNT", 200)  # So that most buffers are counted in rows.
    messages = run_on(3, *SHORT, *words, MESSAGES)
    assert outcome(messages) == outcome(collective)
    assert (transport(collective), transport(messages)) == ("neighbourhood", "point-to-point")
    assert not messages.summary["provenance"]["persistent_collectives"]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("gossip.delay=1", "neighbourhood"),
        ("topology=random-matching", "point-to-point"),
        ("faults.link_failure=0.3", "point-to-point"),
        (EVENT, "both"),
    ],
)
def test_by_default_only_rows_that_may_stay_away_go_point_to_point(run_on, word, expected):
    assert transport(run_on(3, *SHORT, "rounds=2", word)) == expected


@pytest.mark.parametrize(("ranks", "algorithm"), [(3, "cog"), (3, "local"), (1, "dog")])
def test_a_transport_that_carries_nothing_gets_a_note(run_on, ranks, algorithm):
    result = run_on(ranks, *SHORT, "rounds=2", MESSAGES, f"algorithm={algorithm}")
    assert transport(result) is None and "gossip.transport has no effect" in result.summary["notes"][0]


def test_what_is_in_flight_goes_on_by_another_transport(run_on):
    words = *SHORT, EVENT, "gossip.delay=2"
    whole, stopped = run_on(3, *words), run_on(3, *words, COLLECTIVES, "checkpoint.wall_seconds=1e-9")
    resumed = run_on(3, MESSAGES, "checkpoint.wall_seconds=null", resume=stopped.folder)
    assert outcome(resumed) == outcome(whole) and transport(resumed) == "point-to-point"
    further = run_on(3, *words, COLLECTIVES, "rounds=6", f"start_from={resumed.folder}")
    assert np.array_equal(further.models, run_on(1, *words, "rounds=20").models)


def test_a_learner_takes_a_transport(run_on):
    comm = MPI.COMM_WORLD
    with dog_mpi.Learner(comm, 10, step={"size": 0.1}, gossip={"transport": "point-to-point"}) as learner:
        for sample in zip(*oracle.synthetic(comm.size, 14)[comm.rank], strict=True):
            learner.learn_one(*sample)
    assert np.array_equal(learner.model, run_on(1, *SHORT, f"nodes={comm.size}").models[comm.rank])
