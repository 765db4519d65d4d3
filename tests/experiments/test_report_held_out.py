"""Reports, printouts and tuning, where runs have held-out rows."""

import numpy as np
import pytest
from scipy import stats

import dog_mpi
import oracle
from dog_mpi.cli.printout import describe_run
from dog_mpi.experiments.report import answer
from dog_mpi.experiments.report.figures.curves import curve_figures
from dog_mpi.experiments.report.headline import opening_of
from dog_mpi.experiments.report.method_tables import held_out_tables, results_table
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report_options import read_report_options

FILES = {"data.path": "train.csv", "data.test": "test.csv", "regret.static": False}
CLASSES = FILES | {"loss": "softmax", "nodes": 2}


def study_of(*results, **options):
    (study,) = read_studies([one.folder for one in results], read_report_options(options))
    return study


def accuracy(result):
    return result.summary["test"]["mean_of_nodes"]["accuracy"]


@pytest.fixture
def classes(write):
    """Writes files of classes that one row each is enough to learn."""

    def classes(**labels):
        for seed, (name, own) in enumerate(labels.items()):
            features = np.eye(10)[own] + np.random.default_rng(seed).normal(0, 0.1, (len(own), 10))
            write(f"{name}.csv", oracle.csv_text(features, own))

    return classes


def test_a_run_that_began_badly_and_ended_well_leads_with_its_held_out_accuracy(run, classes):
    classes(train=np.arange(14) % 10, test=np.arange(100) % 10)
    result = run(**CLASSES | {"nodes": 1})
    assert result.summary["accuracy"] < 0.5 and accuracy(result) > 0.9
    headline = opening_of(study_of(result)).headline
    assert headline == f"dog had a held-out accuracy of {100 * accuracy(result):#.4g}% on the test rows."
    first, *_, last = [line for line in describe_run(result.summary, result.folder).splitlines() if "%" in line]
    assert f"a node on average: accuracy {accuracy(result):.2%}" in first
    assert last.endswith(f"{result.summary['accuracy']:.2%} while learning")


def test_the_headline_goes_by_held_out_rows_where_the_loss_says_the_opposite(run, classes):
    """Each node sees one class, so alone it predicts its own rows well, and no others."""
    classes(train=np.arange(160) % 4, test=np.arange(40) % 4, other=np.arange(40) % 4)
    keys = CLASSES | {"nodes": 4, "topology": "complete"}
    talking, alone = run(**keys), run(algorithm="local", **keys)
    study = study_of(talking, alone)
    assert answer.headline(study) == "Talking hurt." and accuracy(talking) > 0.9 > 0.5 > accuracy(alone)
    headline, sentences = opening_of(study)
    assert headline == (
        f"By held-out accuracy on the test rows, talking came out ahead: {100 * accuracy(talking):#.4g}%, against "
        f"{100 * accuracy(alone):#.4g}% for learning alone. The seeds give no interval."
    )
    assert sentences[sentences.index("Talking hurt.") - 1].endswith("the loss while learning.")
    by_loss = opening_of(study_of(talking, alone, measure="worst-test-loss", baseline="dog")).headline
    assert by_loss.startswith("By worst held-out loss on the test rows, local came out behind")

    unlike = study_of(talking, run(algorithm="local", **keys | {"data.test": "other.csv"}))
    assert "ranged from" in opening_of(unlike).headline and not next(held_out_tables(unlike)).bold
    assert any("different held-out rows" in warning for warning in answer.warnings(unlike))


def test_figures_and_tables_of_accuracy_over_seeds(classes):
    classes(train=np.arange(64) % 10, test=np.arange(200) % 10)
    base = CLASSES | {"nodes": 8, "topology": "complete", "data.split": "random", "output.test_every": 3}
    base["step.size"] = 0.3  # With it, the seeds differ in accuracy.
    sweep = dog_mpi.sweep(
        {"base": base, "seeds": 3, "grid": {"algorithm": ["dog", "local"]}}, out="out", progress=False
    )
    study, runs = study_of(sweep, measure="test-accuracy", x="bytes"), sweep.runs()
    finals = np.reshape([accuracy(one) for one in runs], (2, 3))
    margins = stats.sem([*finals, finals[0] - finals[1]], axis=1) * stats.t.ppf(0.975, 2)
    (table,), (figure,) = held_out_tables(study), curve_figures(study)
    assert table.header == ["method", "held-out accuracy", "model bytes"] and table.bold == {(0, "held-out accuracy")}
    assert {(0, "held-out accuracy"), (0, "held-out loss")} <= results_table(study).bold
    for row, own, margin in zip(table.rows, finals, margins, strict=False):
        assert row["held-out accuracy"][:2] == pytest.approx((own.mean(), margin))
    (axes,) = figure.figure.axes
    rising, level = axes.lines
    assert rising.get_xdata().tolist() == [8 * 7 * 110 * 8 * round for round in (3, 6, 8)]
    assert rising.get_ydata() == pytest.approx(np.mean([one.rounds["test_accuracy"][[2, 5, 7]] for one in runs[:3]], 0))
    assert level.get_ydata() == pytest.approx(finals[1].mean())
    headline, (sentence, *_) = opening_of(study)
    gain, margin = 100 * (finals[0] - finals[1]).mean(), 100 * margins[2]
    assert headline.startswith("By held-out accuracy on the test rows, talking helped:")
    assert f"{gain:+.3g} percentage points (95% interval {gain - margin:+.3g} to {gain + margin:+.3g}" in sentence


@pytest.mark.slow
def test_later_passes_make_the_samples_vary_with_the_seed(write):
    write("train.csv", oracle.csv_text(*oracle.table()))
    content = {"base": {"data.path": "train.csv", "data.passes": 2, "nodes": 3, "regret.static": False}, "seeds": 2}
    sweep = dog_mpi.sweep(content | {"grid": {"algorithm": ["dog", "local"]}}, out="out", progress=False)
    assert answer.findings(study_of(sweep))[0].saved.basis == "2 seeds"


STEPS = [0.001, 0.3, 300.0]


def tuned(write, sign, **tune):
    """A sweep whose test file has the right labels, or the opposite ones."""
    features, labels = oracle.table(rows=40, seed=1)
    write("train.csv", oracle.csv_text(*oracle.table(rows=200)))
    write("test.csv", oracle.csv_text(features, sign * labels))
    content = {"base": FILES | {"nodes": 2, "output.test_every": 20}, "tune": {"steps": STEPS, "seeds": 1} | tune}
    return dog_mpi.sweep(content, out="out", progress=False)


def tuning_runs(sweep):
    return sorted(map(dog_mpi.load, sweep.folder.glob("runs/tuning_*")), key=lambda one: one.config.step.size)


@pytest.mark.parametrize("measure", [pytest.param("loss", marks=pytest.mark.slow), "test-loss"])
def test_the_test_file_has_no_say_in_tuning(write, measure):
    found = []
    for sign in (1, -1):
        sweep = tuned(write, sign, measure=measure)
        (reported,) = sweep.runs()
        found.append(((sweep.folder / "tuning.csv").read_text(), reported.config.step.size, accuracy(reported)))
    assert found[0][:2] == found[1][:2] and found[0][1] == 0.3 and found[0][2] > 0.5 > found[1][2]
    assert not any(one.config.output.test_every for one in tuning_runs(sweep))
    assert len(tuning_runs(sweep)) == (6 if measure == "loss" else 3)  # Without the test file, none is made again.


def test_tuning_takes_the_highest_accuracy_on_the_validation_share(write):
    sweep = tuned(write, 1, measure="test-accuracy", validation=0.25)
    tried, (reported,) = tuning_runs(sweep), sweep.runs()
    assert {(one.config.data.test, one.summary["test"]["source"]) for one in tried} == {(None, "validation")}
    assert {(one.summary["samples"], one.summary["test"]["rows"]) for one in tried} == {(150, 50)}
    scores = list(map(accuracy, tried))
    assert sweep.frame("tuning").validation_accuracy.tolist() == scores and min(scores) < max(scores)
    assert reported.config.step.size == STEPS[np.argmax(scores)]
    assert (reported.summary["samples"], reported.summary["test"]["rows"]) == (200, 40)
    said = " ".join(study_of(sweep).tuning)
    assert "highest held-out accuracy" in said and "on a validation share of 0.25" in said
    assert opening_of(study_of(tried[0])).headline.endswith("on the validation rows.")


@pytest.mark.parametrize(
    ("base", "tune", "reason"),
    [
        (FILES, {"measure": "regret"}, "tune.measure must be one of"),
        (FILES, {"validation": 0.2}, "needs a held-out tune.measure"),
        (FILES, {"measure": "test-squared-error"}, "whose runs measure the accuracy"),
        (FILES, {"data.test": ["a.csv", "b.csv"]}, "cannot be tuned"),
        ({}, {"measure": "test-loss"}, "needs data from files"),
    ],
)
def test_tuning_that_could_not_work_is_refused(base, tune, reason):
    with pytest.raises(dog_mpi.InputError, match=reason):
        dog_mpi.sweep({"base": base, "tune": {"steps": STEPS} | tune}, out="out", progress=False)


def test_a_candidate_whose_held_out_loss_is_too_large_to_sum_is_only_a_bad_one(write):
    for node in range(2):
        write(f"site-{node}.csv", oracle.csv_text(*oracle.table(rows=80, seed=node)))
    base = {"nodes": 2, "data.path": "site-{node}.csv", "loss": "squared"}
    tune = {"steps": [0.1, 3, 10], "measure": "test-squared-error", "validation": 0.3, "seeds": 1}
    assert dog_mpi.sweep({"base": base, "tune": tune}, out="sweep", progress=False).results["step_size"] == 0.1
