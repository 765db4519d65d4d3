"""What was stored with each family of models still opens whole. The archives come from stored/models/make.sh."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi.comm.startup import world
from helpers.launch import TESTS

each_model = pytest.mark.parametrize("name", ["fourier", "mlp", "module"])


@pytest.fixture(autouse=True, params=sorted(TESTS.glob("stored/models/*.zip")), ids=lambda path: path.stem)
def unpacked(own_folder, request, name):
    if name == "module":
        pytest.importorskip("torch")
    shutil.unpack_archive(request.param)


@each_model
def test_a_finished_run_gives_the_held_out_losses_that_it_stored(name):
    result, (features, labels) = dog_mpi.load(f"{name}/finished"), oracle.table(seed=1)
    losses = [
        np.logaddexp(0, -labels * result.scores(features, node)[:, 0]).mean() + oracle.L2 / 2 * model @ model
        for node, model in enumerate(result.models)
    ]
    np.testing.assert_allclose(losses, result.nodes["test_loss"], rtol=1e-12)


@each_model
def test_a_checkpoint_leads_to_the_finished_run(name):
    moved = "data={path: table.csv, test: test.csv, cache: cache}"
    allowed = "checkpoint={wall_seconds: null, allow_changed_code: true}"
    resumed, whole = dog_mpi.resume(f"{name}/stopped", moved, allowed, progress=False), dog_mpi.load(f"{name}/finished")
    assert resumed.summary["timing"]["from_round"] > 1
    np.testing.assert_allclose(resumed.models, whole.models, atol=1e-12)
    np.testing.assert_allclose(resumed.buffers, whole.buffers, atol=1e-12)
    for column in ("loss", "test_loss", "model_bytes"):
        np.testing.assert_allclose(resumed.rounds[column], whole.rounds[column], rtol=1e-12)


@pytest.mark.parametrize("name", ["fourier", "mlp"])
def test_a_saved_learner_goes_on(name):
    def loaded(day):
        return dog_mpi.Learner(world(), 4, model=name, step={"size": 0.1}).load(Path(name, f"day-{day}.npz"))

    with loaded(1) as first, loaded(2) as second:
        assert not np.allclose(first.model, second.model)
        list(map(first.learn_one, *oracle.dealt(*oracle.table(), nodes=4)[0]))
        np.testing.assert_allclose(first.model, second.model, atol=1e-12)
