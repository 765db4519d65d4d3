"""Sweeps and reports, where some nodes lie or mix by a rule."""

import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import dog_mpi
from dog_mpi.errors import InputError
from dog_mpi.experiments.report import answer, method_tables
from dog_mpi.experiments.report.figures.graph import trust_figures
from dog_mpi.experiments.report.figures.overview import overview_figures
from dog_mpi.experiments.report.headline import opening_of
from dog_mpi.experiments.report.page import write_report
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report.statistics import estimate
from dog_mpi.experiments.report.topics import liars, sites
from dog_mpi.experiments.report.topics.theorem import theorem_tables
from dog_mpi.experiments.sweep.grid import sweep_of

BASE = {"nodes": 5, "rounds": 40, "topology.name": "complete", "regret.static": False, "liars.nodes": [2]}
METHODS = {"alone": {"algorithm": "local"}, "mean": {}, "trust": {"gossip.rule": "trust"}}
ATTACKS = {
    "huge": {"liars.attack": "noise", "liars.scale": 30},
    "endless": {"liars.attack": "constant", "liars.scale": 1e300},
}
SHIFT = "import dog_mpi\n\nclass Shift(dog_mpi.Attack):\n    def send(self, rows):\n        return rows + {}\n"


def rows_in(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def study_of(*results):
    (study,) = read_studies([one.folder for one in results])
    return study


def swept(base=(), **content):
    dog_mpi.sweep({"base": BASE | dict(base), **content}, out="sweep", progress=False)
    return read_studies([Path("sweep")])[0], rows_in("sweep/results.csv")


def layout_of(study):
    return {setting.name: [group.method for group in setting.groups] for setting in study.settings}


@pytest.mark.parametrize(
    ("axis", "values", "labels"),
    [
        ("liars.nodes", [[], [3], [7, 2], list(range(16))], ["no liars", "liar 3", "liars 2 and 7", "16 liars"]),
        ("gossip.rule", ["mean", "rules/a.py:Clip"], ["mean", "Clip"]),
        ("liars.attack", ["x/a.py:Shift", "x/b.py:Shift", "x/b.py:Turn"], ["a.py:Shift", "b.py:Shift", "Turn"]),
    ],
)
def test_the_values_of_an_axis_get_short_labels(axis, values, labels):
    sweep = sweep_of({"grid": {axis: values}}, "sweep", Path(), {}, quick=False)
    assert [point.labels[axis] for point in sweep.points] == labels
    assert sweep.compare == (axis if axis == "gossip.rule" else None)


def test_lists_of_liars_are_told_apart_in_the_table_and_in_the_names_of_folders():
    study, rows = swept(grid={"liars.nodes": [[], [0, 1, 2], [0, 1, 3]]})
    assert rows[0]["liars.nodes"] == "no liars" and rows[0]["run"].startswith("runs/no-liars_")
    assert len(study.settings) == len({row["run"].split("_")[0] for row in rows}) == 3


def test_tolerate_is_tuned_only_for_the_methods_that_use_it():
    methods = METHODS | {"mean": {"gossip.rule": "mean"}, "nearest": {}}
    tune = {"gossip.tolerate": [0, 1], "seeds": 1}
    _, rows = swept({"gossip.rule": "nearest"}, grid={"method": methods}, tune=tune)
    assert {row["method"]: row["gossip.tolerate"] for row in rows} == dict.fromkeys(METHODS, "") | {"nearest": "1"}
    with pytest.raises(InputError, match="cannot be tuned"):
        swept(tune={"liars.nodes": [[1], [2]]})


def test_single_runs_are_named_by_their_rule_and_grouped_by_their_liars(run):
    study = study_of(
        run("algorithm=local", **BASE),
        run(**BASE),
        run("gossip.rule=nearest", "liars.attack=noise", **BASE),
        run("gossip.rule=trust", "liars.nodes=[3]", **BASE),
        run("gossip.rule=trust", "liars.nodes=[]", "liars.attack=pull", **BASE),
    )
    assert layout_of(study) == {
        "liar 2, flip": ["dog, mean", "local"],
        "liar 2, noise": ["dog, nearest", "local"],
        "liar 3, flip": ["dog, trust"],
        "no liars, no attack": ["dog, trust"],
    }
    assert [one.group.method for one in answer.findings(study)] == ["dog, mean", "dog, nearest"]


def test_an_attack_that_was_edited_is_another_setting(run, write):
    runs = []
    for shift in (1, 2):
        write("attack.py", SHIFT.format(shift))
        runs.append(run("liars.attack=attack.py:Shift", **BASE))
    assert list(layout_of(study_of(*runs))) == ["Shift (version 1)", "Shift (version 2)"]


@pytest.mark.parametrize(("other", "compared"), [({"liars.nodes": [3]}, 1), ({"liars.attack": "noise"}, 2)])
def test_methods_that_met_different_liars_are_no_fair_contest(other, compared):
    study, _ = swept(grid={"method": METHODS | {"mean": other}})
    assert "different liars or attacks" in next(liars.warnings(study))
    assert not method_tables.results_table(study).bold and len(answer.findings(study)) == compared


def test_a_liar_is_no_site(run):
    alone, talking = run("algorithm=local", **BASE), run("gossip.rule=trust", **BASE)
    study = study_of(alone, talking)
    found = sites.site_results(study.groups[0])
    ((sentence,), (table,)) = sites.site_sentences(found), sites.site_tables(found)
    assert "of 4 honest sites" in sentence and "No sample" not in sentence
    saved = alone.nodes["average_loss"] - talking.nodes["average_loss"]
    assert {row["site"]: row["loss saved"].mean for row in table.rows} == {node: saved[node] for node in (0, 1, 3, 4)}
    assert [row["node"] for row in next(sites.site_figures(study, found)).data] == [0, 1, 3, 4]


def test_the_theorem_is_not_fitted_with_liars():
    study, _ = swept({"regret.static": True}, grid={"nodes": [3, 4, 5]})
    assert not theorem_tables(study)


def test_distrust_is_drawn_at_the_node_that_was_distrusted_and_is_put_in_words(run, write):
    random = np.random.default_rng(0)
    for site in range(4):
        rows = [f"{x},{int((x > 0) != (site == 2))}" for x in random.normal(size=150)]
        write(f"site{site}.csv", "\n".join(["x,y", *rows]))
    study = study_of(run("nodes=4", "data.path=site{node}.csv", "topology=complete", "gossip.rule=trust"))
    assert "distrusted node 2," in liars.distrust_sentences(study)[0]
    (drawn,) = trust_figures(study)
    axes = drawn.figure.axes[0]
    places, halves = {text.get_position(): text.get_text() for text in axes.texts}, axes.collections[1]
    shares = {tuple(line.ravel()): share for line, share in zip(halves.get_segments(), halves.get_array(), strict=True)}
    for row in rows_in(study.runs[0].folder / "trust.csv"):
        judge, judged = (np.array(list(places)[int(row[name])]) for name in ("node", "neighbour"))
        assert shares[(*(judge + judged) / 2, *judged)] == float(row["trusted_share"])
    assert list(places.values()) == ["0", "1", "2", "3"] and len(shares) == len(drawn.data) == 12


def test_divergence_and_huge_losses_are_shown_as_such():
    study, rows = swept(grid={"attack": ATTACKS, "method": METHODS}, seeds=2, report={"baseline": "alone"})
    huge = [float(row["average_loss"]) for row in rows if (row["attack"], row["method"]) == ("huge", "mean")]
    mean = next(method_tables.measure_tables(study)).rows[1]
    assert mean["endless"] == "diverged"
    assert mean["huge"].margin == pytest.approx(stats.t.ppf(0.975, 1) * stats.sem(huge))
    # Under privacy, a loss of any size may be reported.
    assert estimate(1e190 * np.array(huge)).margin == pytest.approx(1e190 * mean["huge"].margin)
    assert next(method_tables.ratio_tables(study)).rows[-2]["mean"] == "diverged"
    assert [row["remark"] for row in method_tables.results_table(study).rows] == [None] * 4 + ["diverged", None]
    headline, sentences = opening_of(study)
    assert headline.endswith("diverged: mean with endless.") and "more than 10-fold" in sentences[0]
    panels = next(overview_figures(study)).figure.axes
    assert [axes.texts[0].get_text().split(":")[0] for axes in panels] == ["off the scale", "diverged"]
    assert all(axes.get_xlim()[1] < 2 for axes in panels)


@pytest.mark.slow
def test_the_page_of_a_sweep_over_the_size_of_a_lie():
    grid = {"liars.scale": [0, 1, 100, 1e300], "method": METHODS}
    base = {"liars.attack": "constant", "data.features": 2}
    swept(base, grid=grid, exempt={"alone": "liars.scale"}, seeds=2, report={"measure": "loss"})
    page = write_report([Path("sweep")], Path("report")).read_text(encoding="utf-8")
    assert page.count("cover only the honest nodes") == 1 and "Whom each node trusted (trust, liars.scale = 0" in page
    assert {row["node"] for row in rows_in("report/figures/trust.csv")} == {"0", "1", "3", "4"}
    assert rows_in("report/tables/loss.csv")[1]["liars.scale = 1e+300"] == "diverged"
