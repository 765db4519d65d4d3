"""What CONTRIBUTING.md promises of the seams: a new measure, model or setting touches nothing else."""

import tracemalloc

import networkx as nx
import numpy as np
import oracle
import pytest

import dog_mpi
from dog_mpi import InputError
from dog_mpi.comm.startup import world
from dog_mpi.engine import recorders
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.kernels import definitions
from dog_mpi.learning import models, soundness
from dog_mpi.learning.algorithms import ALGORITHMS
from dog_mpi.learning.models.base import ModelFamily
from dog_mpi.results.findings import Findings
from launch import ROOT

STOP_SOON = "checkpoint.wall_seconds=1e-9", "output.block_rounds=7"


class WorstLoss(Recorder):
    def __init__(self, run):
        super().__init__(run)
        self.worst = np.zeros(len(run.hosting.nodes))

    def after(self, chunk):
        self.worst = np.maximum(self.worst, chunk.losses.max(axis=0))

    def save(self, snapshot):
        snapshot.nodes["worst_loss"] = self.worst

    def restore(self, snapshot):
        self.worst[:] = snapshot.nodes.get("worst_loss", 0)

    def node_values(self):
        return {"worst_loss": self.worst}

    def findings(self, values):
        return Findings({"worst_loss": values["worst_loss"].max()}, nodes={"worst_loss": values["worst_loss"]})


def test_a_new_measure_is_a_class_and_a_row(run, monkeypatch):
    monkeypatch.setattr(recorders, "RECORDERS", [WorstLoss, *recorders.RECORDERS])
    losses, _ = oracle.learn(oracle.synthetic(4, 30), [oracle.metropolis(nx.cycle_graph(4))])
    result = dog_mpi.resume(run("nodes=4", "rounds=30", *STOP_SOON).folder, "checkpoint.wall_seconds=null")
    np.testing.assert_allclose(result.nodes["worst_loss"], losses.max(axis=0))
    assert result.summary["worst_loss"] == pytest.approx(losses.max())
    assert "worst_loss" not in run("nodes=4", "rounds=30", "privacy.report_losses=false").nodes


def test_the_order_of_the_recorders_changes_no_number(run, monkeypatch):
    words = "nodes=4", "rounds=30", "data.source=drift", "regret={global_loss: true, path_budget: 1}"
    usual = run(*words)
    monkeypatch.setattr(recorders, "RECORDERS", recorders.RECORDERS[::-1])
    turned = run(*words)
    assert turned.summary["regret"] == usual.summary["regret"] and usual.summary["regret"]["bound"]["value"] > 0
    np.testing.assert_equal(turned.nodes, usual.nodes)
    np.testing.assert_equal(turned.rounds | {"seconds": 0}, usual.rounds | {"seconds": 0})


class SquaresScorer(definitions.Scorer):
    def load(self, samples, *outcomes):
        self.plain, self.squared = samples.features, type(samples)(**vars(samples))
        super().load(self.squared, *outcomes)

    def score(self, index):
        self.squared.features = with_squares(self.plain)
        super().score(index)


class Quadratic(ModelFamily):
    """It has a weight for each feature and another for its square, and it does not start from 0."""

    parameters = property(lambda self: 2 * self.features)

    def start(self):
        return np.linspace(-0.1, 0.1, self.parameters)

    def scores(self, model, features):
        return with_squares(features) @ model[:, None]

    def scorer(self, models, loss, l2, batch, clip=None):
        return SquaresScorer(models, loss, l2, self.outputs, batch, clip)


def with_squares(features):
    return np.concatenate([features, features**2], axis=-1)


def test_only_a_models_family_knows_how_it_scores(run, write, monkeypatch):
    monkeypatch.setattr(models, "Linear", Quadratic)
    features, labels = oracle.table()
    features, path = features / 100, write("a.csv", oracle.csv_text(features / 100, labels))
    rows, x, scores, losses = with_squares(features), np.linspace(-0.1, 0.1, 6), [], []
    for row, label in zip(rows, labels, strict=True):
        value, slope = oracle.logistic(x, row, label)
        scores.append(row @ x), losses.append(value + oracle.L2 / 2 * x @ x)
        x = x - 0.3 * (slope + oracle.L2 * x)
    data = {"path": path, "test": path, "standardize": False, "intercept": False}
    result = run("nodes=1", "output.predictions=said-{node}.csv", data=data)
    np.testing.assert_allclose(result.models[0], x)
    np.testing.assert_allclose(result.rounds["loss"], losses)
    np.testing.assert_allclose(result.scores(features)[:, 0], rows @ x)
    said = np.loadtxt("said-0.csv", delimiter=",", skiprows=1)[:, 3]
    np.testing.assert_allclose(said, 1 / (1 + np.exp(-np.array(scores))))
    held_out = np.logaddexp(0, -labels * (rows @ x)).mean() + oracle.L2 / 2 * x @ x
    assert result.summary["test"]["mean_model"]["loss"] == pytest.approx(held_out)
    assert result.summary["regret"]["static"] is None and "need a linear model" in result.summary["regret"]["why_none"]
    with dog_mpi.Learner(world(), 3) as learner:
        np.testing.assert_allclose(list(map(learner.learn_one, features, labels)), losses)
        assert learner.predict_proba_one(features[0])[1] == pytest.approx(1 / (1 + np.exp(-rows[0] @ x)))


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "released_plugins:Silent"])
def test_a_new_setting_is_refused_until_an_algorithm_names_it(run, monkeypatch, algorithm):
    monkeypatch.setattr(soundness, "settings_asked", lambda config, graph: {"liars": "liars.nodes"})
    monkeypatch.setitem(soundness.REASONS, "liars", "it trusts its neighbours")
    with pytest.raises(InputError, match=r"not sound with liars\.nodes"):
        run("nodes=4", f"algorithm={algorithm}")


def test_everything_stays_the_ten_settings_that_were_released():
    released = "changing graph, directed graph, harsh codec, skipped rounds, repeated gossip, delay, link failure, "
    assert set(f"{released}one-way loss, domain, privacy".split(", ")) == dog_mpi.EVERYTHING
    built_in = {path.stem for path in ROOT.glob("dog_mpi/learning/algorithms/*.py") if "EVERYTHING" in path.read_text()}
    assert built_in == {"base"}


def test_a_subclass_of_dog_does_not_inherit_its_bound(run):
    bounds = [
        run("nodes=4", "rounds=20", f"algorithm={name}").summary["regret"]["bound"]
        for name in ("dog", "plugins_for_tests:ReportsThreads")
    ]
    assert bounds[0]["value"] > 0 and "another algorithm than dog" in bounds[1]["why_none"]


def test_measuring_takes_little_memory_beside_wide_models(run):
    def peak(*words):
        tracemalloc.start()
        run("nodes=4", "rounds=300", "data.features=100000", "step.size=1e-5", "regret.static=false", *words)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    run("nodes=4", "rounds=2")  # For the imports.
    assert peak() - peak("privacy.report_losses=false") < 35e6


def test_no_folder_is_a_heap():
    sizes = {path.parent: len(list(path.parent.glob("*.py"))) for path in ROOT.glob("dog_mpi/**/__init__.py")}
    assert sizes.pop(ROOT / "dog_mpi") <= 5
    assert {folder.name for folder, modules in sizes.items() if modules > 16} <= {"algorithms"}
