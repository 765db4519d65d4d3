"""Checkpoints of format 1 held no counts of traffic. The archive comes from stored/checkpoints/make.sh."""

import shutil

import numpy as np
import pytest

import dog_mpi
from helpers.launch import TESTS

CASES = {
    "every": ["gossip.every=3"],
    "cog": ["algorithm=cog"],
    "choco": ["algorithm=choco", "gossip.codec=quantize"],
    "push-sum": ["algorithm=push-sum"],
} | {
    name: [f"algorithm=released_plugins:{name}"] for name in ("Silent", "Twice", "EveryTenth", "Weighs", "Centralized")
}


@pytest.fixture(autouse=True)
def unpacked(own_folder):
    shutil.unpack_archive(TESTS / "stored/checkpoints/1-algorithms.zip")


@pytest.mark.parametrize("name", CASES)
def test_a_resume_has_the_models_and_counts_of_the_whole_run(run, name):
    whole = run("nodes=6", "rounds=60", *CASES[name])
    resumed = dog_mpi.resume(name, "checkpoint.wall_seconds=null", progress=False)
    assert resumed.summary["timing"]["from_round"] > 1
    np.testing.assert_allclose(resumed.models, whole.models, atol=1e-12)
    for key in ("model_bytes", "model_messages"):
        assert resumed.summary["communication"][key] == whole.summary["communication"][key]
        assert np.array_equal(resumed.rounds[key], whole.rounds[key])


@pytest.mark.parametrize("name", ["every", "choco", "push-sum"])
def test_a_new_run_starts_from_the_stopped_one(run, name):
    done = dog_mpi.load(name).summary["rounds"]
    later = run("nodes=6", f"rounds={60 - done}", f"start_from={name}", *CASES[name])
    np.testing.assert_allclose(later.models, run("nodes=6", "rounds=60", *CASES[name]).models, atol=1e-12)
