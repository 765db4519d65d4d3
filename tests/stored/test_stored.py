"""What each version of the formats stored still opens whole. The archives come from stored/make.sh."""

import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi.experiments.report.reading import read_studies
from helpers.launch import TESTS

NEWEST = max(int(path.stem) for path in TESTS.glob("stored/*.zip"))
RING = [oracle.metropolis(nx.cycle_graph(4))]
STREAMS = oracle.dealt(*oracle.table(), nodes=4)
LOSSES, PLAYED = oracle.learn(STREAMS, RING)


def since(first):
    """Runs a test on the archive of this version of the formats, and on those of all later ones."""
    return pytest.mark.parametrize("version", range(first, NEWEST + 1))


@pytest.fixture(autouse=True)
def unpacked(own_folder, version):
    shutil.unpack_archive(TESTS / f"stored/{version}.zip")


@since(1)
def test_a_finished_run():
    result = dog_mpi.load("finished")
    np.testing.assert_allclose(result.models, PLAYED[-1], atol=1e-12)
    np.testing.assert_allclose(list(result.history.values()), PLAYED[5::5], atol=1e-12)
    np.testing.assert_allclose(result.rounds["loss"], LOSSES.mean(axis=1))
    np.testing.assert_allclose(result.nodes["average_loss"], LOSSES.mean(axis=0))
    np.testing.assert_allclose(result.scores(oracle.table()[0][::4], node=0)[:, 0], STREAMS[0][0] @ PLAYED[-1, 0])
    assert result.config.output.models_every == 5 and result.ranks["rank"].tolist() == [0, 1]
    assert result.traffic["bytes"][result.traffic["purpose"] == "models"].sum() == 15 * 4 * 32


@since(1)
def test_shards(run):
    np.testing.assert_allclose(run("data.path=shards", "step.size=0.3").models, PLAYED[-1], atol=1e-12)


@since(1)
def test_a_checkpoint():
    result = dog_mpi.resume("stopped", "data.path=shards", "checkpoint.wall_seconds=null", progress=False)
    assert result.summary["timing"]["from_round"] > 1
    np.testing.assert_allclose(result.models, PLAYED[-1], atol=1e-12)
    np.testing.assert_allclose(result.rounds["loss"], LOSSES.mean(axis=1))


@since(1)
def test_a_sweep():
    (study,) = read_studies([Path("sweep")])
    for group in study.settings[0].groups:
        losses, _ = oracle.learn(oracle.synthetic(4, 20), RING, algorithm=group.method)
        assert group.runs[0].average_loss == pytest.approx(losses.mean())
    assert study.methods == ["dog", "local"]


@since(2)
def test_messages_in_flight(run):
    resumed = dog_mpi.resume("delayed", "data.path=shards", "checkpoint.wall_seconds=null", progress=False)
    whole = run("data.path=shards", "step.size=0.3", "algorithm=event", "gossip.delay=2")
    np.testing.assert_allclose(resumed.models, whole.models, atol=1e-12)
    assert np.array_equal(resumed.rounds["model_bytes"], whole.rounds["model_bytes"])


@since(2)
def test_a_new_run_takes_over_the_messages_in_flight(run):
    words = "data.path=shards", "step.size=0.3", "algorithm=event", "gossip.delay=2"
    theirs, ours = (run(*words, f"start_from={folder}") for folder in ("delayed", run(*words, "rounds=6").folder))
    np.testing.assert_allclose(theirs.models, ours.models, atol=1e-12)


@since(2)
def test_a_saved_learner():
    from mpi4py import MPI

    features, labels = STREAMS[0]
    learner = dog_mpi.Learner(MPI.COMM_SELF, 4).load("learner.npz")
    assert learner.rounds == len(labels)
    np.testing.assert_allclose(learner.model, oracle.learn([(features, labels)], [np.eye(1)])[1][-1, 0], atol=1e-12)
