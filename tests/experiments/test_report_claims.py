"""What a report's sentences, figures and tables claim is what the runs measured."""

import numpy as np
import pytest
from scipy import stats

import dog_mpi
import oracle
from dog_mpi.engine.recorders import curve
from dog_mpi.experiments.report import answer
from dog_mpi.experiments.report.figures.curves import curve_figures
from dog_mpi.experiments.report.figures.one_run import featured
from dog_mpi.experiments.report.method_tables import results_table
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report.topics import sites
from dog_mpi.experiments.report.topics.theorem import regret_lines
from dog_mpi.experiments.report_options import read_report_options

SMALL = "nodes=3", "rounds=12", "regret.static=false"
METHODS = ["dog", "local"]


def study_of(*results, **options):
    (study,) = read_studies([one.folder for one in results], read_report_options(options))
    return study


def swept(base, seeds, grid=None, **more):
    content = {"base": base, "seeds": seeds, "grid": (grid or {}) | {"algorithm.name": METHODS}}
    return dog_mpi.sweep(content | more, out="out", progress=False)


@pytest.fixture
def uneven(write):
    """A split whose longest share, and so the number of rounds, depends on the seed."""
    path = write("table.csv", oracle.csv_text(*oracle.table(rows=200)))
    return {"nodes": 4, "data.path": str(path), "data.split": "dirichlet"}


@pytest.mark.parametrize("made_by", ["sweep", "single runs", "thinned sweep"])
def test_seeds_with_different_numbers_of_rounds(run, uneven, monkeypatch, made_by):
    if made_by == "thinned sweep":
        monkeypatch.setattr(curve, "MAX_ROWS", 10)
    if made_by == "single runs":
        given = runs = [run(f"algorithm={name}", f"seed={seed}", **uneven) for name in METHODS for seed in range(3)]
    else:
        given = [swept(uneven, 3)]
        runs = given[0].runs()
    assert len({one.summary["rounds"] for one in runs}) > 1
    study = study_of(*given, measure=["loss", "regret"], x="bytes" if made_by == "sweep" else "rounds")
    table, figures = results_table(study), list(curve_figures(study))
    assert len(table.rows) == len(figures) == 2
    finals = [(one.average_loss, one.summary["regret"]["static"]) for one in runs]
    for title, figure, values in zip(["average loss", "static regret"], figures, np.transpose(finals), strict=True):
        by_method = values.reshape(2, 3)
        assert (by_method.mean(axis=1).argmin(), title) in table.bold
        for row, own in zip(table.rows, by_method, strict=True):
            *_, end, margin = [point for point in figure.data if point["method"] == row["method"]][-1].values()
            expected = own.mean(), stats.sem(own) * stats.t.ppf(0.975, 2)
            assert (end, margin) == pytest.approx(expected) and row[title][:2] == pytest.approx(expected)
        assert "one that has ended keeps its last value" in figure.caption


def test_methods_that_ran_for_different_rounds_have_no_best():
    grid = {"method": {"long": {"rounds": 20}, "short": {"rounds": 10}}}
    assert not results_table(study_of(dog_mpi.sweep({"grid": grid}, out="out", progress=False))).bold


@pytest.mark.slow
def test_each_seed_counts_with_its_own_samples(uneven):
    sweep = swept(uneven | {"rounds": 30, "data.alpha": 0.1}, 3, {"nodes": [3, 4, 8]})
    line = next(regret_lines(study_of(sweep), "nodes"))
    samples = [one.summary["samples"] for one in sweep.runs({"algorithm.name": "dog"})]
    assert line.samples.T.ravel().tolist() == samples and len(set(samples[:3])) > 1
    study = study_of(sweep)
    setting = study.settings[-1]
    (table,) = sites.site_tables(sites.site_results(setting.groups[0]))
    runs = sweep.runs({"algorithm.name": "dog", "nodes": 8})
    counts, losses = (np.array([one.nodes[name] for one in runs]) for name in ("samples", "average_loss"))
    assert [row["samples"] for row in table.rows] == pytest.approx(counts.mean(axis=0))
    partly = np.flatnonzero(counts.any(axis=0) & ~counts.all(axis=0))
    assert len(partly) and [table.rows[node]["average loss"] for node in partly] == pytest.approx(
        np.nanmean(losses[:, partly], axis=0)
    )


def site_sentence(study):
    (sentence,) = sites.site_sentences(sites.site_results(featured(study)))
    return sentence


def test_sites_with_a_lower_loss_are_all_counted_and_the_clear_ones_apart(write):
    path = str(write("a.csv", oracle.csv_text(*oracle.table(rows=640, features=20))))
    keys = {"nodes": 16, "topology": "complete", "data.path": path, "data.split": "random", "step.size": 1}
    sweep = swept(keys | {"regret.static": False}, 3)
    together, alone = np.reshape([one.nodes["average_loss"] for one in sweep.runs()], (2, 3, 16))
    test = stats.ttest_rel(alone, together)
    lower, clear = (test.statistic > 0).sum(), np.flatnonzero((test.statistic > 0) & (test.pvalue < 0.05))
    assert 1 < len(clear) < lower
    sentence = site_sentence(study_of(sweep))
    assert f"{lower} of 16 sites had a lower loss than alone, {len(clear)} of them clearly." in sentence
    assert f"The loss was clearly lower at sites {', '.join(map(str, clear))}." in sentence


def test_a_sites_number_does_not_read_as_a_count(run, write):
    """Site 0's labels follow the opposite rule."""
    features, labels = oracle.table(rows=400)
    labels[::4] *= -1
    words = "nodes=4", "topology=complete", f"data.path={write('a.csv', oracle.csv_text(features, labels))}"
    together, alone = run(*words), run(*words, "algorithm=local")
    higher = np.flatnonzero(together.nodes["average_loss"] > alone.nodes["average_loss"])
    sentence = site_sentence(study_of(together, alone))
    assert higher[0] == 0 and f"{len(higher)} had a higher loss." in sentence and "no interval" in sentence
    assert f"The loss was higher at site{'s' * (len(higher) > 1)} {', '.join(map(str, higher))}." in sentence


def test_a_chosen_baseline_is_not_called_the_best(run):
    slow, good = (run(*SMALL, "algorithm=local", f"step.size={step}") for step in (0.001, 0.3))
    assert good.average_loss < slow.average_loss
    assert "the best" not in " ".join(answer.sentences(study_of(slow, good, run(*SMALL), baseline=slow.folder.name)))


def test_the_reason_why_nothing_is_compared(run):
    alone, withheld = run(*SMALL, "algorithm=local"), run(*SMALL, "privacy.epsilon=4", "privacy.report_losses=false")
    assert answer.headline(study_of(alone)).endswith("no finished run sent anything.")
    assert answer.headline(study_of(alone, withheld)).endswith("some runs reported no loss.")


def test_a_guarantee_is_claimed_only_for_the_settings_that_have_it():
    sweep = swept({"nodes": 2, "rounds": 3}, 1, {"noise": {"plain": {"rounds": 3}, "private": {"privacy.epsilon": 1}}})
    assert answer.disclosures(study_of(sweep))[0].endswith("holds for: dog with private; local with private.")


def test_a_note_names_the_runs_that_it_is_about(run):
    notes = answer.warnings(study_of(run(*SMALL), run(*SMALL, "algorithm=local", "step.size=100")))
    (worse,) = (note for note in notes if "worse than" in note)
    assert worse.startswith("Note on 1 run of local")


@pytest.mark.slow
def test_eleven_seeds_without_an_interval(run, write):
    words = (
        "nodes=2",
        "rounds=3",
        "regret.static=false",
        f"data.path={write('a.csv', oracle.csv_text(*oracle.table()))}",
    )
    runs = [run(*words, f"algorithm={name}", f"seed={seed}") for name in METHODS for seed in range(11)]
    assert "(no interval from 11 seeds)" in answer.sentences(study_of(*runs))[0]


@pytest.mark.slow
def test_a_step_is_not_the_best_of_values_that_were_never_tried():
    tune = {"steps": [0.01, 0.03, 0.1, 0.3, 1], "budget": 2, "seeds": 1}
    assert "the best of" not in " ".join(study_of(swept({"rounds": 3, "regret.static": False}, 1, tune=tune)).tuning)
