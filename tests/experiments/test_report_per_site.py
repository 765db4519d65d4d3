"""Reports of runs on the sites' own files, whose figures leave out most rounds and the small sites."""

import numpy as np
import pytest
from scipy import stats

import dog_mpi
import oracle
from dog_mpi.experiments.report import answer, method_tables
from dog_mpi.experiments.report.figures.curves import curve_figures
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report.topics import sites, to_target
from dog_mpi.experiments.report_options import read_report_options

BASE = {"data.path": "site-{node}.csv", "data.test": "test.csv", "output.test_every": 5}


@pytest.fixture(autouse=True)
def files(write):
    for node, rows in enumerate([200, 200, 200, 8]):
        write(f"site-{node}.csv", oracle.csv_text(*oracle.table(rows=rows, seed=node)))
    write("test.csv", oracle.csv_text(*oracle.table(seed=9)))


def study_of(*results, **options):
    (study,) = read_studies([one.folder for one in results], read_report_options(options))
    return study


def test_the_report_of_a_sweep_claims_only_what_the_runs_told():
    sweep = dog_mpi.sweep({"base": BASE, "grid": {"algorithm": ["dog", "local"]}}, out="out", progress=False)
    study = study_of(sweep, target="80%")
    talking, alone = (run.rounds["loss"][run.rounds["round"] % 20 == 0] for run in sweep.runs())
    (finding,) = answer.findings(study)
    expected = np.mean(alone - talking), stats.t.ppf(0.975, 9) * stats.sem(alone - talking)
    assert finding.saved[:2] == pytest.approx(expected)

    by_site = sites.site_results(study.groups[0])
    assert sites.site_sentences(by_site)[0].endswith("The loss was kept back at site 3.")
    assert {text for text, _ in list(next(sites.site_tables(by_site)).cells())[3]} == {"dog", "3", "8", ""}

    table, regret = method_tables.results_table(study), "regret against the mean final model"
    assert [row[regret].mean for row in table.rows] == sweep.results["final_mean_regret"].tolist()
    assert regret not in {column for _, column in table.bold} and "does not rank" in table.caption
    assert to_target.target_sentences(study)[0].endswith("5 rounds apart, or more on per-site data.")

    figures = {figure.name: figure for figure in curve_figures(study)}
    assert "final-mean-regret" in figures and not {"regret", "disagreement"} & figures.keys()
    rolling = [row["average loss, last 20 rounds"] for row in figures["rolling"].data]
    assert rolling == pytest.approx([*talking, *alone])


def test_a_loss_that_covers_a_small_site_is_not_compared_with_one_that_does_not(run):
    for nodes, comparisons in ((4, 0), (3, 1)):
        alone = run("algorithm=local", "regret.allow_disclosure=true", nodes=nodes, **BASE)
        assert len(answer.findings(study_of(run(nodes=nodes, **BASE), alone))) == comparisons


def test_a_run_whose_sites_all_hold_out_too_few_rows(run):
    result = run("data.path=site-{node}.csv", "data.validation=0.05")
    assert result.summary["test"] is None and len(study_of(result).groups) == 1
