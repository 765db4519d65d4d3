"""Numbers that others computed."""

import csv
import json
from collections import defaultdict

import pytest

pytestmark = pytest.mark.mpi(min_size=5)
METHODS = {
    "dog_ring": "topology=ring",
    "dog_complete": "topology=complete",
    "local": "algorithm=local",
    "cog": "algorithm=cog",
}


@pytest.mark.parametrize("number", range(3))
def test_reference_values(run_on, shared, number):
    case = json.loads((shared / "reference/values.json").read_text())["cases"][number]
    words = f"data.path={shared / case['file']}", f"nodes={case['nodes']}", f"rounds={case['rounds']}"
    words += "data.intercept=false", "step.size=0.1"
    for name, expected in case["average_loss"].items():
        summary = run_on(5, *words, METHODS[name]).summary
        assert summary["average_loss"] == pytest.approx(expected, rel=1e-9)
        assert summary["regret"]["static_comparator_loss"] == pytest.approx(case["static_comparator_loss"], rel=1e-7)
    best = case["dynamic_comparator_loss"]
    ranks = 2 if "usenet" in case["file"] else 4  # Masking its wide paths takes four times as long on four ranks.
    found = run_on(ranks, *words, regret={"path_budget": list(best)}).summary["regret"]["budgets"]
    for facts, expected in zip(found, best.values(), strict=True):
        loss, slack = facts["dynamic_comparator_loss"], 1e-6 * expected  # The reference's own accuracy.
        assert (
            loss == pytest.approx(expected, rel=1e-4)
            and loss - facts["dynamic_gap"] - slack <= expected <= loss + slack
        )


def test_the_published_curves(run_on, shared):
    curves = defaultdict(dict)
    with (shared / "reference/usenet2_published_curves.csv").open() as file:
        for row in csv.DictReader(file):
            curves[row["nodes"], row["topology"]][int(row["round"])] = float(row["average_loss"])
    protocol = f"step={{size: {10 * 10**0.5}, schedule: inverse-sqrt}}", "scoring=after-update", "regret.static=false"
    data = {"path": shared / "data/usenet/usenet2.arff", "intercept": False}
    assert len(curves) == 6
    for (nodes, topology), points in curves.items():
        losses = run_on(5, *protocol, nodes=nodes, topology=topology, data=data).rounds["average_loss"]
        assert [losses[round - 1] for round in points] == pytest.approx(list(points.values()), rel=1e-8)


def test_the_reference_times(run_on, shared):
    reference = json.loads((shared / "reference/models-time-liars.json").read_text())["time"]
    words = f"data.path={shared}/data/usenet/usenet2.arff", "nodes=10", "data.intercept=false", "step.size=0.05"
    words += "regret.static=false", "network={latency: 0.02, bandwidth: 1e5, compute: 0.01}"
    for case in reference["cases"]:
        for ranks in (1, 3):
            seconds = run_on(ranks, *words, *case["keys"].split()).summary["seconds"]["simulated"]
            assert seconds == pytest.approx(case["simulated_seconds"], rel=1e-9), case["keys"]


def test_liars_and_rules(run_on, shared):
    words = f"data.path={shared}/data/usenet/usenet2.arff", "nodes=10", "data.intercept=false", "step.size=0.05"
    for case in json.loads((shared / "reference/models-time-liars.json").read_text())["liars"]["cases"]:
        result = run_on(3, *words, "topology=exponential", "regret.static=false", *case["keys"].split())
        assert result.average_loss == pytest.approx(case["average_loss"], rel=1e-9), case["keys"]


@pytest.mark.parametrize("ranks", [1, 3])
def test_late_labels(run_on, shared, ranks):
    words = f"data.path={shared}/data/usenet/usenet2.arff", "nodes=10", "data.intercept=false", "step.size=0.05"
    for case in json.loads((shared / "reference/later-methods.json").read_text())["late_labels"]["cases"]:
        result = run_on(ranks, *words, "regret.static=false", *case["keys"].split())
        assert result.average_loss == pytest.approx(case["average_loss"], rel=1e-9), case["keys"]


def test_optimizers_and_later_methods(run_on, shared, write):
    reference = json.loads((shared / "reference/later-methods.json").read_text())
    words = f"data.path={shared}/data/usenet/usenet2.arff", "nodes=10", "data.intercept=false", "step.size=0.05"
    tree = write("tree.edges", reference["tree"].replace(" ", "\n").replace("-", " "))
    for case in reference["methods"]["cases"]:
        keys = case["keys"].replace("tree.edges", str(tree)).split()
        summary = run_on(3, *words, "regret.static=false", *keys).summary
        assert summary["average_loss"] == pytest.approx(case["average_loss"], rel=1e-9), case["keys"]
        assert summary["communication"]["model_bytes"] == case["model_bytes"], case["keys"]


def test_the_attacks_that_see_honest_rows(run_on, shared):
    words = f"data.path={shared}/data/usenet/usenet2.arff", "nodes=10", "data.intercept=false", "step.size=0.05"
    for case in json.loads((shared / "reference/later-methods.json").read_text())["attacks"]["cases"]:
        result = run_on(3, *words, "regret.static=false", *case["keys"].split())
        assert result.average_loss == pytest.approx(case["average_loss"], rel=1e-9), case["keys"]


def test_the_further_methods(run_on, shared):
    reference = json.loads((shared / "reference/methods.json").read_text())
    words = f"data.path={shared}/data/usenet/usenet2.arff", "nodes=10", "data.intercept=false", "step.size=0.05"
    for case in reference["cases"]:
        summary = run_on(3, *words, *case["keys"].split()).summary
        assert summary["average_loss"] == pytest.approx(case["average_loss"], rel=1e-9), case["keys"]
        assert summary["communication"]["model_bytes"] == case["model_bytes"], case["keys"]
        for name, best in reference["static_comparator_loss"].items():
            if f"domain.name={name.split()[0]}" in case["keys"]:
                assert summary["regret"]["static_comparator_loss"] == pytest.approx(best, rel=1e-7)
                assert summary["regret"]["static_converged"] and summary["regret"]["static_gap"] < 1e-7 * best
    regret = run_on(3, *words, "regret.global_loss=true").summary["regret"]
    for name, expected in reference["global_regret_of_dog"].items():
        assert regret[name] == pytest.approx(expected, rel=1e-6)
