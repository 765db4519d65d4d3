"""Every kind of model is the same on any ranks. The tests with "module" in their names need PyTorch."""

import json

import numpy as np
import pytest
from mpi4py import MPI

import dog_mpi
from conftest import meet
from models_for_tests import Tanh, sines

pytestmark = pytest.mark.mpi(min_size=4)
SHORT = "nodes=4", "rounds=20", "data.batch=3", "step.size=0.1", "output.block_rounds=7"


def assert_same_on_any_ranks(run_on, *words, **config):
    first, *others = (run_on(ranks, *SHORT, *words, **config) for ranks in (1, 3, 4))
    stopped = run_on(3, *SHORT, *words, "checkpoint.wall_seconds=1e-9", **config)
    assert stopped.summary["status"] == "stopped"
    for other in (*others, run_on(2, "checkpoint.wall_seconds=null", resume=stopped.folder)):
        assert np.array_equal(other.models, first.models) and np.array_equal(other.buffers, first.buffers)
        for column in ("model_bytes", *(f"algorithm_{name}" for name in first.summary.get("curves", ()))):
            assert np.array_equal(other.rounds[column], first.rounds[column])
        assert other.summary["regret"]["static_comparator_loss"] == first.summary["regret"]["static_comparator_loss"]
    return first


def assert_meets_the_reference(run_on, shared, keys_of):
    words = f"data.path={shared}/data/usenet/usenet2.arff", "nodes=10", "step.size=0.05", "gossip.codec=none"
    for case in json.loads((shared / "reference/models-time-liars.json").read_text())["models"]["cases"]:
        if MPI.COMM_WORLD.rank == 0:
            np.save("start.npy", sines(case["parameters"]))
        meet()
        summary = run_on(3, *words, "model.start=start.npy", *keys_of(case["keys"]).split()).summary
        assert summary["average_loss"] == pytest.approx(case["average_loss"], rel=1e-9)
        assert summary["communication"]["model_bytes"] == case["model_bytes"]


@pytest.mark.parametrize(
    "words",
    [
        ["model={name: mlp, hidden: [31, 7]}"],  # Rows of an odd length, which begin anywhere in a cache line.
        ["model=mlp", "algorithm=choco", "gossip.codec=top-k", "data.batch=1"],
        ["model=mlp", "algorithm=event", "algorithm.options.threshold=0.1"],
        ["model=mlp", "algorithm=cog"],
        ["model=fourier", "algorithm=auto", "model.features=33"],
    ],
    ids=str,
)
def test_built_in_models(run_on, words):
    assert_same_on_any_ranks(run_on, *words)


@pytest.mark.parametrize("domain", ["box", "half_space"])
def test_an_own_convex_problem_with_curves(run_on, domain):
    words = "model=convex_problems:Squares", "algorithm=convex_problems:Watched", f"domain=convex_problems:{domain}"
    first = assert_same_on_any_ranks(run_on, *words, "nodes=7", "loss.l2=1", "liars.nodes=[0,1,2]")
    assert first.summary["regret"]["static_converged"] and len(first.summary["curves"]) == 2


def test_mlp_meets_the_reference(run_on, shared):
    assert_meets_the_reference(run_on, shared, str)


def test_ranks_whose_models_differ_in_size_are_refused():
    with pytest.raises(dog_mpi.InputError, match="other layers or sizes on different ranks"):
        dog_mpi.run(model=Tanh(10, 1, units=1 + MPI.COMM_WORLD.rank), out="unlike", progress=False)


def test_module_meets_the_reference(run_on, shared):
    assert_meets_the_reference(
        run_on, shared, lambda keys: keys.replace("mlp model.hidden", "modules_for_tests:layers model.options.hidden")
    )


def test_module_with_dropout_and_batch_normalisation(run_on):
    assert_same_on_any_ranks(run_on, "model=modules_for_tests:regularised", "faults.node_downtime=0.1")


def test_module_objects_of_all_ranks_become_that_of_rank_0(run_on):
    import torch

    from modules_for_tests import regularised

    torch.manual_seed(MPI.COMM_WORLD.rank)
    module = regularised(10, 1)
    assert_same_on_any_ranks(run_on, model=module)
    module = torch.nn.Sequential(module[0], torch.nn.Linear(7, 1))
    with dog_mpi.Learner(MPI.COMM_WORLD, 10, model=module) as learner:
        assert len(set(MPI.COMM_WORLD.allgather(learner.predict_proba_one(np.ones(10))[1]))) == 1
