"""The step of a run or a Learner that was given none. benchmarks/default_step.py measures it on other tables."""

import math

import numpy as np
import pytest
import yaml
from mpi4py import MPI
from river import preprocessing
from sklearn import datasets

import dog_mpi
from dog_mpi import DivergedError
from helpers.launch import cli

TABLES = {"diabetes": "squared", "breast_cancer": "logistic", "wine": "softmax"}


def stored(name):
    """The words of a run on one of scikit-learn's tables, and the zero model's loss."""
    features, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    np.savez("table.npz", X=features, y=labels)
    zero_model = np.mean(labels**2) / 2 if TABLES[name] == "squared" else math.log(labels.max() + 1)
    return ["nodes=4", "data.path=table.npz", f"loss={TABLES[name]}", "regret.static=false"], zero_model


@pytest.mark.parametrize(("model", "factor"), [("linear", 1.5), ("fourier", 1.5), ("mlp", 2.5)])
@pytest.mark.parametrize("name", TABLES)
def test_it_beats_the_zero_model_and_comes_near_the_best_step(run, name, model, factor):
    def loss_at(step):
        try:
            return run(*words, f"model={model}", f"step.size={step}").average_loss
        except DivergedError:
            return math.inf

    words, zero_model = stored(name)
    default = run(*words, f"model={model}")
    losses = [loss_at(default.summary["step_size"] * times) for times in (0.3, 1, 2, 6)]
    assert default.average_loss == losses[1] < zero_model and default.average_loss < factor * min(losses)


OTHER_STEPS = "step.optimizer=nesterov", "step.optimizer=adam", "algorithm=quasi-global", "algorithm=diloco"


@pytest.mark.parametrize("word", OTHER_STEPS)
@pytest.mark.parametrize("name", ["diabetes", "breast_cancer"])
def test_it_suits_the_optimizer_and_the_algorithm(run, name, word):
    words = stored(name)[0]
    assert run(*words, word).average_loss < 1.5 * run(*words).average_loss


@pytest.mark.parametrize(("optimizer", "outlier"), [("momentum", 30), ("adam", 1)])
def test_a_learner_with_an_optimizer_finds_the_size_of_the_labels(optimizer, outlier):
    """Momentum must not carry a sharp sample's gradient into the longer steps of the next ones."""
    step = {"optimizer": optimizer}
    features = np.random.default_rng(0).normal(size=(400, 3)) * np.where(np.arange(400) == 300, outlier, 1)[:, None]
    for unit in (1e-3, 1e3):
        with dog_mpi.Learner(MPI.COMM_SELF, 3, loss={"name": "squared", "l2": 0}, step=step) as learner:
            losses = [learner.learn_one(row, unit * (row[0] + 0.1 * (-1) ** t)) for t, row in enumerate(features)]
        assert np.mean(losses[301:]) < 0.1 * unit**2


def test_it_is_shown_and_stored_and_the_same_on_any_ranks(run):
    words = [*stored("diabetes")[0], "model=mlp"]
    alone, printout = run(*words), cli(3, *words, "--out", "ranks").stdout
    step = yaml.safe_load((alone.folder / "config.yaml").read_text())["step"]["size"]
    assert f"{step:g}, the default" in printout
    np.testing.assert_array_equal(dog_mpi.load("ranks").models, alone.models)


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_and_unscaled_features_do_not_make_it_overshoot(run, seed):
    random = np.random.default_rng(seed)
    features = random.lognormal(0, 1.5, (1200, 5)) * 10.0 ** random.integers(-3, 4)
    labels = features @ random.random(5)
    np.savez("table.npz", X=features, y=labels)
    for scaled in ("true", "false"):
        result = run("nodes=4", "data.path=table.npz", "loss=squared", f"data.standardize={scaled}")
        assert result.average_loss < np.mean(labels**2) / 2


def test_under_privacy_no_row_has_a_say(run):
    def step(unit, *words):
        features = np.random.default_rng(0).normal(size=(200, 4))
        np.savez("table.npz", X=unit * features, y=unit * features.sum(axis=1))
        return run("data.path=table.npz", "loss=squared", "data.standardize=false", *words).summary["step_size"]

    assert step(1, "privacy.epsilon=4") == step(100, "privacy.epsilon=4") < 0.3
    assert step(1) > 1000 * step(100)


def test_the_generated_stream_keeps_the_papers_step(run):
    assert run("nodes=4", "rounds=10").summary["step_size"] == 0.3
    assert run("nodes=4", "rounds=10", "step.optimizer=momentum").summary["step_size"] == 0.03


def test_a_finite_loss_that_has_blown_up_is_divergence(run):
    with pytest.raises(DivergedError, match=r"blew up to \d.*at step size 0.3"):
        run(*stored("diabetes")[0], "step.size=0.3")


@pytest.mark.parametrize("model", ["linear", "fourier", "mlp"])
def test_a_learner_behind_rivers_scaler_beats_the_zero_model(model):
    """With no intercept, a linear model can explain only a tenth of these labels."""
    features, labels = datasets.load_diabetes(return_X_y=True, as_frame=True)
    scaler = preprocessing.StandardScaler()
    with dog_mpi.Learner(MPI.COMM_SELF, 10, loss="squared", model=model) as learner:
        for row, label in zip(features.to_dict("records"), labels, strict=True):
            scaler.learn_one(row)
            learner.learn_one(scaler.transform_one(row), label)
        assert learner.average_loss < np.mean(labels**2) / 2


def test_a_learner_that_had_nothing_to_learn_notices_when_it_has():
    random = np.random.default_rng(0)
    with dog_mpi.Learner(MPI.COMM_SELF, 3, loss="squared") as learner:
        noise = [learner.learn_one(row[:3], row[3]) for row in random.normal(size=(3000, 4))]
        signal = [learner.learn_one(row, row[0]) for row in random.normal(size=(600, 3))]
    assert np.mean(noise) < 0.53 and np.mean(signal[-100:]) < 0.01
