"""Float32 modules that were stored with float64 rows, some in flight. The archives come from stored/modules/make.sh."""

import shutil
import sys

import numpy as np
import pytest

import dog_mpi
import oracle
from helpers.launch import TESTS, mpirun

torch = pytest.importorskip("torch")
from modules_for_tests import regularised  # noqa: E402

ROUNDING = 1e-5  # Another CPU may round the module's float32 sums differently.


@pytest.fixture(autouse=True, params=sorted(TESTS.glob("stored/modules/*.zip")), ids=lambda path: path.stem)
def unpacked(own_folder, request):
    shutil.unpack_archive(request.param)


def test_module_runs_open_with_their_float64_models_and_the_losses_that_they_stored():
    result, (features, labels) = dog_mpi.load("finished"), oracle.table()
    with np.load("finished/models/rank-0.npz") as stored:
        assert np.array_equal(result.models[stored["nodes"]], stored["models"])
    assert not np.array_equal(result.models, result.models.astype(np.float32))
    rows = torch.tensor(result.scaled(features), dtype=torch.float32)
    for node, model in enumerate(result.models):
        scores = result.module(node)(rows).detach().numpy()
        np.testing.assert_allclose(result.scores(features, node), scores, atol=ROUNDING)
        loss = np.logaddexp(0, -labels * scores[:, 0]).mean() + oracle.L2 / 2 * model @ model
        assert loss == pytest.approx(result.nodes["test_loss"][node], rel=ROUNDING)


def test_module_runs_go_on_in_float64_and_their_bytes_stay_as_they_were():
    moved = "data={path: table.csv, test: table.csv, cache: cache}"
    allowed = "checkpoint={wall_seconds: null, allow_changed_code: true}"
    resumed, whole = dog_mpi.resume("stopped", moved, allowed, progress=False), dog_mpi.load("finished")
    assert resumed.summary["timing"]["from_round"] > 1
    assert not np.array_equal(resumed.models, resumed.models.astype(np.float32))
    np.testing.assert_allclose(resumed.models, whole.models, atol=ROUNDING)
    assert np.array_equal(resumed.rounds["model_bytes"], whole.rounds["model_bytes"])


def test_module_runs_hand_their_models_to_a_new_run_in_float32(run, write):
    earlier = dog_mpi.load("finished")
    keys = "nodes=4", "start_from=finished", "algorithm=local", "step.size=1e-30", "model.options.dropout=0.0"
    path = write("next.csv", oracle.csv_text(*oracle.table(seed=1)))
    result = run(*keys, model=regularised, data={"path": path, "batch": 5})
    assert np.array_equal(result.models, earlier.models.astype(np.float32))


LEARNERS = """
import numpy as np, dog_mpi, modules_for_tests, oracle
from mpi4py import MPI
rank, keys = MPI.COMM_WORLD.rank, {"algorithm": "event", "gossip": {"codec": "none", "delay": 2}, "step": {"size": 0.1}}
def loaded(day):
    learner = dog_mpi.Learner(MPI.COMM_WORLD, 4, model=modules_for_tests.smooth, **keys)
    return learner.load(f"learner/day-{day}-{rank}.npz")
with loaded(1) as first, loaded(2) as second:
    assert not np.allclose(first.model, second.model, atol=1e-3)
    list(map(first.learn_one, *oracle.dealt(*oracle.table(), nodes=4)[rank]))
    np.testing.assert_allclose(first.model, second.model, atol=1e-6)
    assert np.array_equal(first.model, first.model.astype(np.float32))
"""


@pytest.mark.launcher
def test_module_learners_go_on_in_float32():
    mpirun(2, sys.executable, "-c", LEARNERS)
