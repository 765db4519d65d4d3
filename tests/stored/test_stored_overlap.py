"""A channel could once count mixes in the place of rounds. The archive comes from stored/overlap/make.sh."""

import shutil
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
import plugins_for_tests
import released_plugins
from dog_mpi import InputError
from dog_mpi.comm.startup import world
from helpers.launch import TESTS

RING = [oracle.metropolis(nx.cycle_graph(4))]


@pytest.fixture(autouse=True)
def unpacked(own_folder, monkeypatch):
    shutil.unpack_archive(TESTS / "stored/overlap/0.6.0.zip")
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("overlapping", None)


def resume(folder):
    return dog_mpi.resume(folder, "checkpoint.wall_seconds=null", progress=False)


def assert_refused_and_left_alone(folder):
    def content():
        return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}

    before = content()
    with pytest.raises(InputError, match=r"cannot resume.*number of its mixes.*start_from"):
        resume(folder)
    assert content() == before


def test_a_run_that_paired_its_calls_goes_on():
    result = resume("Paired")
    assert result.summary["timing"]["from_round"] == 7
    np.testing.assert_allclose(result.models, oracle.learn(oracle.synthetic(4, 20), RING, every=4)[1][-1], atol=1e-12)


@pytest.mark.parametrize("name", ["Late", "Declared"])
def test_a_run_that_counted_mixes_opens_and_can_be_started_from_but_does_not_resume(run, name):
    assert_refused_and_left_alone(name)
    stored = dog_mpi.load(name)
    assert len(stored.rounds["loss"]) == 6 and stored.models.any()
    later = run("nodes=4", "rounds=1", "step.size=1e-20", "algorithm=local", f"start_from={name}")
    np.testing.assert_allclose(later.models, stored.models)


def test_a_learner_that_counted_mixes_is_refused():
    learner = dog_mpi.Learner(world(), 2, algorithm="overlapping:Late", step={"size": 0.3})
    with learner, pytest.raises(InputError, match="number of its mixes"):
        learner.load("learner.npz")


def test_format_1_does_not_say_so_and_the_algorithm_is_tried(monkeypatch):
    shutil.unpack_archive(TESTS / "stored/checkpoints/1-algorithms.zip")
    monkeypatch.setattr(released_plugins, "Silent", plugins_for_tests.MixesLate)
    assert_refused_and_left_alone("Silent")
