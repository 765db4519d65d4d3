"""Reports, where runs have different models, or where the seed draws the model or the held-out rows."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import dog_mpi
import oracle
from dog_mpi.experiments.report import answer
from dog_mpi.experiments.report.reading import read_studies
from models_for_tests import sines

BASE = {"nodes": 2, "data.path": "a.csv", "regret.static": False, "step.size": 0.1}
OWN = "from models_for_tests import Pretrained\n"


@pytest.fixture(autouse=True)
def table(write):
    write("a.csv", oracle.csv_text(*oracle.table(rows=203)))


def study_of(*results):
    (study,) = read_studies([one.folder for one in results])
    return study


def swept(base=(), **content):
    found = dog_mpi.sweep({"base": BASE | dict(base), **content}, out="sweep", progress=False)
    return read_studies([Path("sweep")])[0], found.results


@pytest.mark.parametrize("changed", ["code", "start", "file that the code reads"])
def test_talking_gets_no_credit_for_a_model_that_changed_between_two_runs(run, write, changed):
    write("own.py", OWN)
    np.save("start.npy", sines(8))
    model = {"name": "fourier", "features": 7, "start": "start.npy"} if changed == "start" else "own.py:Pretrained"
    alone, talking = run(algorithm="local", model=model, **BASE), run(model=model, **BASE)
    assert len(answer.findings(study_of(alone, talking))) == 1
    if changed == "code":
        write("own.py", f"{OWN}EDITED = True")
    else:
        np.save("start.npy", 2 * sines(8))
    study = study_of(alone, run(model=model, **BASE))
    assert not answer.findings(study) and "with the same model" in answer.headline(study)
    assert all("(version" in setting.name for setting in study.settings)


def test_in_a_sweep_talking_gets_no_credit_for_another_model():
    study, _ = swept(grid={"method": {"alone": {"algorithm": "local"}, "talking": {"model": "fourier"}}})
    assert answer.headline(study).startswith("Whether talking helped cannot be told")


def test_models_are_compared_with_a_baseline_that_the_user_names():
    study, results = swept(grid={"model.name": ["linear", "mlp"]}, compare="model.name", report={"baseline": "linear"})
    (finding,) = answer.findings(study)
    assert finding.saved.mean == pytest.approx(-np.diff(results["average_loss"])[0])


def test_a_key_of_the_model_that_is_tuned_for_both_methods_belongs_to_them():
    tune = {"methods": {"dog": {"model.width": [1, 2]}, "local": {"model.width": [3, 4]}}, "seeds": 1}
    study, _ = swept({"model": "fourier"}, grid={"algorithm.name": ["dog", "local"]}, tune=tune)
    assert len(answer.findings(study)) == 1


def test_the_interval_covers_what_the_seeds_models_differ_by(write):
    write("a.csv", oracle.csv_text(*oracle.table(rows=3000)))
    study, results = swept({"model": {"name": "mlp", "hidden": 1}}, grid={"algorithm.name": ["dog", "local"]}, seeds=2)
    saved = np.diff(results["average_loss"].reshape(2, -1), axis=0)[0]
    (finding,) = answer.findings(study)
    assert finding.saved.margin == pytest.approx(stats.t.ppf(0.975, 1) * stats.sem(saved))


def test_seeds_whose_validation_shares_round_differently_are_one_setting(run):
    keys = BASE | {"nodes": 4, "data.split": "dirichlet", "data.validation": 0.1, "data.passes": 2}
    runs = [run(seed=seed, **keys) for seed in range(4)]
    assert len({one.summary["samples"] for one in runs}) > 1 and len(study_of(*runs).settings) == 1


@pytest.mark.parametrize("key", [{"data.passes": 2}, {"data.validation": 0.1}], ids=str)
def test_a_file_that_changed_between_two_seeds_is_two_settings(run, write, key):
    first, second = (run(seed=seed, **BASE | key) for seed in range(2))
    assert len(study_of(first, second).settings) == 1
    write("a.csv", oracle.csv_text(*oracle.table(rows=203, seed=1)))
    assert len(study_of(first, run(seed=1, **BASE | key)).settings) == 2
