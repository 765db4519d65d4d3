"""What CONTRIBUTING.md promises of the seams: a new measure, stage, attack or setting touches nothing else."""

import re
import tracemalloc

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.engine import recorders
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.learning import soundness
from dog_mpi.learning.algorithms import ALGORITHMS
from dog_mpi.learning.attacks import ATTACKS, Attack
from dog_mpi.results.findings import Findings
from helpers.launch import ROOT
from oracle import rules

STOP_SOON = "checkpoint.wall_seconds=1e-9", "output.block_rounds=7"
RING = [oracle.metropolis(nx.cycle_graph(4))]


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
    losses, _ = oracle.learn(oracle.synthetic(4, 30), RING)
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


def resumed(run, *words):
    stopped = run(*words, *STOP_SOON)
    assert stopped.summary["status"] == "stopped" and stopped.summary["rounds"] > 0
    return dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null", progress=False)


class Sums(Attack):
    """Sends the sum of all its rows so far."""

    state = ("sums",)

    def __init__(self):
        self.sums = np.zeros((len(self.context.nodes), 10))

    def send(self, row):
        self.sums += row
        return self.scale * self.sums


def test_an_attack_declares_its_state_as_an_algorithm_does(run, monkeypatch):
    rows = {}

    def sums(v, scale, node, round):
        rows[node, round] = v
        return scale * sum(rows[node, earlier] for earlier in range(1, round + 1))

    monkeypatch.setitem(ATTACKS, "sums", Sums)
    monkeypatch.setitem(rules.ATTACKS, "sums", sums)
    wire = rules.RobustWire(RING, liars=[1, 2], attack="sums", scale=0.1)
    result = resumed(run, "nodes=4", "rounds=20", "liars={nodes: [1, 2], attack: sums, scale: 0.1}")
    np.testing.assert_allclose(result.models, oracle.learn(oracle.synthetic(4, 20), RING, wire=wire)[1][-1], rtol=1e-9)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_new_setting_is_refused_until_an_algorithm_names_it(run, monkeypatch, algorithm):
    monkeypatch.setattr(soundness, "settings_asked", lambda config, graph: {"liars": "liars.nodes"})
    monkeypatch.setitem(soundness.REASONS, "liars", "it trusts its neighbours")
    with pytest.raises(InputError, match=r"not sound with liars\.nodes"):
        run("nodes=4", f"algorithm={algorithm}")


def test_a_subclass_of_dog_does_not_inherit_its_bound(run):
    bounds = [
        run("nodes=4", "rounds=20", f"algorithm={name}").summary["regret"]["bound"]
        for name in ("dog", "plugins_for_tests:ReportsThreads")
    ]
    assert bounds[0]["value"] > 0 and "another algorithm than dog" in bounds[1]["why_none"]


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "word", ["regret.path_budget=1", "regret.comparator=no.npy", "output.predictions=a.csv/{node}"]
)
def test_a_measure_is_refused_before_the_models_are_made(run, write, word):
    write("a.csv", "a file, and no folder")

    def refused():
        with pytest.raises(InputError, match=word.partition("=")[0]):
            run("nodes=100", "data.features=100000", word)

    assert peak_memory(refused) < 8 * 100 * 100_000


def test_a_run_without_a_round_has_results(run):
    summary = run("nodes=2", "data.features=3", data={"stream": lambda node: iter(())}).summary
    assert (summary["rounds"], summary["samples"], summary["notes"]) == (0, 0, ["2 nodes had no sample"])


@pytest.mark.slow
def test_measuring_takes_little_memory_beside_wide_models(run):
    words = "nodes=4", "rounds=300", "data.features=100000", "step.size=1e-5", "regret.static=false"
    run("nodes=4", "rounds=2")  # For the imports.
    assert peak_memory(lambda: run(*words)) - peak_memory(lambda: run(*words, "privacy.report_losses=false")) < 35e6


def test_no_folder_is_a_heap():
    sizes = {path.parent: len(list(path.parent.glob("*.py"))) for path in ROOT.glob("dog_mpi/**/__init__.py")}
    assert sizes.pop(ROOT / "dog_mpi") <= 5
    assert {folder.name for folder, modules in sizes.items() if modules > 16} <= {"algorithms"}


@pytest.mark.parametrize("name", ["quasi_global", "diloco", "noloco", "relay_sum", "power_gossip"])
def test_a_later_method_is_a_short_file_that_a_user_could_have_written(name):
    text, manual = (
        (ROOT / path).read_text() for path in (f"dog_mpi/learning/algorithms/{name}.py", "docs/algorithms.md")
    )
    assert text.count("\n") < 70 and not re.search(r"\._[a-z]", text)
    for module, names in re.findall(r"from (dog_mpi\S*) import (.*)", text):
        assert module in ("dog_mpi", "dog_mpi.kernels")
        assert all(one in dog_mpi.__all__ if module == "dog_mpi" else f"`{one}(" in manual for one in names.split(", "))
