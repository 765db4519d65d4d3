import itertools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dog_mpi
import oracle
from dog_mpi.experiments.report import answer, write_report
from dog_mpi.experiments.report.figures.style import Panels
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report.statistics import fit_lines, loss_saved
from dog_mpi.experiments.report.study import Group, Setting, Study
from dog_mpi.experiments.report.topics.theorem import theorem_tables
from dog_mpi.experiments.report_options import read_report_options
from helpers.launch import ROOT, STRUCK, cli, mpirun

HOSTILE = r"=1+1 <img src=//127.0.0.1:9/x onerror=alert(1)> $\oops$ 5%_&"
SWEEP = f"""
title: '<script>document.title = "ran"</script>'
base: {{nodes: 6, rounds: 100}}
ranks: 2
seeds: 4
grid:
  method:
    '{HOSTILE}': {{algorithm.name: dog}}
    alone: {{algorithm.name: local}}
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "sweep.yaml").write_text(SWEEP)
    cli(2, "sweep", folder / "sweep.yaml", "--out", folder)
    cli(None, "report", folder, env={"MPI4PY_LIBMPI": "/no/such/libmpi.so"})
    return folder / "report"


def test_the_answer_is_the_paired_difference(report):
    losses = pd.read_csv(report.parent / "results.csv").average_loss.to_numpy().reshape(2, 4)
    low, high = stats.ttest_rel(losses[1], losses[0]).confidence_interval()
    row = pd.read_csv(report / "tables/results.csv").iloc[0]
    assert (row["saved against silence"], row["saved against silence (95% margin)"]) == pytest.approx(
        ((low + high) / 2, (high - low) / 2)
    )
    opening = (report / "report.html").read_text().partition("<figure")[0]
    assert "Talking helped." in opening and "96 kB sent among 6 nodes" in opening
    assert f"{100 * low / losses[1].mean():.3g}% to {100 * high / losses[1].mean():.3g}%, over 4 seeds" in opening


def test_all_figures_are_there_and_names_stay_text(report):
    names = {
        "overview",
        "gain",
        "loss",
        "regret",
        "bytes",
        "seconds",
        "rolling",
        "disagreement",
        "graph",
        "nodes",
        "traffic",
        "time",
    }
    assert {path.name for path in (report / "figures").iterdir()} == {
        f"{name}.{kind}" for name in names for kind in ("png", "pdf", "csv")
    }
    page = (report / "report.html").read_text()
    assert "<script" not in page and "&lt;img src" in page
    assert r"\$\textbackslash{}oops\$ 5\%\_\&" in (report / "tables/results.tex").read_text()
    for path in (report / "tables/results.csv", report.parent / "results.csv"):
        assert pd.read_csv(path).method[0] == f"'{HOSTILE}"


@pytest.mark.skipif(not shutil.which("chromium") and "CI" not in os.environ, reason="Chromium is not installed")
def test_the_page_loads_in_chromium_with_no_error_and_no_request(report):
    unwanted = "gpu", "quic", "background-networking", "component-update", "sync"
    flags = [
        "--headless",
        "--no-first-run",
        *(f"--disable-{name}" for name in unwanted),
        f"--user-data-dir={Path.cwd()}/profile",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    flags += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--enable-logging=stderr",
        "--log-net-log=net.json",
        "--dump-dom",
    ]
    browser = subprocess.run(
        ["chromium", *flags, (report / "report.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    assert (
        browser.stdout.count("<img") == 12 + browser.stdout.count("<img src=//") and "<title>ran" not in browser.stdout
    )
    assert "CONSOLE" not in browser.stderr  # Also where a request that the page's policy blocked would show.
    assert not re.findall(r'(?:src|href)="(?!data:|#)', browser.stdout)
    # The browser's own requests have no initiator; a page's do.
    events = [event.get("params", {}) for event in json.loads(Path("net.json").read_text())["events"]]
    assert not [event["url"] for event in events if event.get("initiator", "not an origin") in ("null", "file://")]


def test_single_runs_are_compared_only_on_the_same_samples(run, write):
    words = "nodes=4", f"data.path={write('a.csv', oracle.csv_text(*oracle.table(rows=400)))}"
    dog, local = run(*words), run(*words, "algorithm=local")
    (finding,) = answer.findings(read_studies([dog.folder, local.folder])[0])
    stretches = (local.rounds["loss"] - dog.rounds["loss"]).reshape(10, 10).mean(axis=1)
    low, high = stats.ttest_1samp(stretches, 0).confidence_interval()
    assert finding.saved == (
        pytest.approx(stretches.mean()),
        pytest.approx((high - low) / 2),
        "10 stretches of rounds",
    )
    other = run(*words, "algorithm=local", "rounds=50")
    assert loss_saved(Group(Setting({}), "dog", [dog]), Group(Setting({}), "local", [other])) is None
    assert "cannot be told" in answer.headline(read_studies([dog.folder, other.folder])[0])


def test_a_report_of_one_tiny_run_replaces_and_deletes_only_its_own_files(run, write):
    folder, out = run("rounds=1").folder, Path("out")
    assert "cannot be told" in write_report([folder], out).read_text()
    mine = [write(f"out/{name}", "mine") for name in ("figures/sketch.png", "tables/notes.tex", "figures/regret.pdf")]
    dog_mpi.report(folder, out=out, measure="loss")
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert (out / "figures/loss.png").exists() and not (out / "figures/regret.png").exists()
    edited = write("out/tables/results.tex", "edited")
    with pytest.raises(dog_mpi.InputError, match=r"would overwrite out/tables/results\.tex"):
        dog_mpi.report(folder, out=out, measure="loss")
    assert edited.read_text() == "edited" and not list(out.glob(".draft*"))
    write("report.html", "mine")
    with pytest.raises(dog_mpi.InputError, match="would overwrite"):
        write_report([folder], Path())


def test_a_report_of_the_first_release_is_replaced_but_not_the_files_beside_it(run, write):
    Path("figures").mkdir()
    for name in (".dog_mpi-report", "report.html", "figures/2-gain.png", "figures/mine.png"):
        write(name, "")
    assert dog_mpi.report(run("rounds=1"), out=".", measure="loss").read_text()
    assert not Path("figures/2-gain.png").exists() and Path("figures/mine.png").exists()


def study_of(*runs, **options):
    (study,) = read_studies([run.folder for run in runs], read_report_options(options))
    return study


def test_the_baseline_is_the_best_one_whatever_the_order(run):
    words = "nodes=8", "rounds=300", "regret.static=false"
    slow, good = (run(*words, "algorithm=local", f"step.size={step}") for step in (0.01, 0.3))
    dog = run(*words)
    (said,) = {tuple(answer.sentences(study_of(*order))) for order in itertools.permutations([slow, good, dog])}
    assert f"from {good.average_loss:.4g} to {dog.average_loss:.4g}" in said[0]
    assert "The baseline is local, step.size = 0.3, the best that sent nothing." in said[0]
    chosen = study_of(slow, good, dog, baseline=slow.folder.name)
    assert [one.baseline_loss for one in answer.findings(chosen)] == [slow.average_loss] * 2
    assert all(float(high) <= 100 for high in re.findall(r"% to ([\d.]+)%", " ".join(answer.sentences(chosen))))


def test_an_interval_that_holds_zero_is_no_clear_difference(run):
    pairs = [
        [run("nodes=2", "rounds=6", "data.beta=0.9", f"seed={seed}", *more) for seed in range(2)]
        for more in ([], ["algorithm=local"])
    ]
    low, high = stats.ttest_rel(*([one.average_loss for one in own] for own in pairs)).confidence_interval()
    assert low < 0 < high
    (sentence,) = answer.sentences(study_of(*pairs[0], *pairs[1]))
    assert "no clear difference" in sentence and "lowered" not in sentence and "raised" not in sentence


def test_runs_are_paired_by_their_datas_content(run, write):
    for name in ("same.csv", "copy.csv"):
        write(name, oracle.csv_text(*oracle.table()))
    dog = run("nodes=4", "data.path=same.csv")
    assert len(answer.findings(study_of(dog, run("nodes=4", "data.path=copy.csv", "algorithm=local")))) == 1
    write("same.csv", oracle.csv_text(*oracle.table(seed=1)))
    changed = study_of(dog, run("nodes=4", "data.path=same.csv", "algorithm=local"))
    assert "cannot be told" in answer.headline(changed) and len(changed.settings) == 2


def test_different_losses_are_never_in_one_study(run):
    runs = [run("rounds=5", f"loss={name}", "step.size=0.01").folder for name in ("logistic", "squared")]
    grid = {"loss": ["logistic", "squared"], "algorithm": ["dog", "local"]}
    swept = dog_mpi.sweep({"base": {"rounds": 5, "step.size": 0.01}, "grid": grid}, out="sweep", progress=False)
    for folders in (runs, [swept.folder]):
        losses = [{run.config.loss.name for run in study.runs} for study in read_studies(folders)]
        assert losses == [{"logistic"}, {"squared"}]


def test_runs_of_an_edited_plugin_are_not_repeats_of_one_method(run, write):
    runs = []
    for decay in ("0.5", "0.9"):
        write("mine.py", (ROOT / "examples/algorithm.py").read_text().replace("0.5", decay))
        runs.append(run("nodes=3", "rounds=9", "algorithm=mine.py:Momentum"))
    assert [group.runs for group in study_of(*runs).groups] == [[ANY], [ANY]]


def test_each_sites_loss_stands_beside_its_loss_alone(report):
    sweep = dog_mpi.load_sweep(report.parent)
    together, alone = (
        np.array([run.nodes["average_loss"] for run in sweep.runs(method=name)]) for name in (HOSTILE, "alone")
    )
    sites, test = pd.read_csv(report / "tables/sites.csv"), stats.ttest_rel(alone, together)
    np.testing.assert_allclose(sites[["average loss", "average loss alone"]].T, [together.mean(0), alone.mean(0)])
    gained = (test.pvalue < 0.05) & (test.statistic > 0)
    assert (sites.gained == "yes").tolist() == gained.tolist() and {"accuracy", "accuracy alone"} <= set(sites)
    said = f"{(test.statistic > 0).sum()} of 6 sites had a lower loss than alone, {gained.sum()} of them clearly."
    assert said in (report / "report.html").read_text()


def test_the_users_choice_of_figure_and_table(report):
    words = "--baseline", HOSTILE, "--measure", "loss,regret", "--x", "bytes", "--window", 10, "--log", "xy"
    home = {"HOME": str(Path.cwd())}
    cli(None, "report", report.parent, "--out=~/mine", *words, "--label", r"alone=$\eta_0$ & co", env=home)
    runs = dog_mpi.load_sweep(report.parent).runs(method=HOSTILE)
    rolling = np.mean([run.frame().loss.rolling(10).mean().dropna() for run in runs], axis=0)
    drawn = pd.read_csv("mine/figures/bytes.csv").query("method != 'alone'")
    np.testing.assert_allclose(drawn["average loss, last 10 rounds"], rolling)
    assert drawn.model_bytes.tolist() == [6 * 2 * 80 * round for round in range(10, 101)]
    assert Path("mine/figures/static-regret-bytes.pdf").exists() and not Path("mine/figures/seconds.pdf").exists()
    best, other = Path("mine/tables/loss.tex").read_text().splitlines()[6:8]
    mean, margin = map(float, re.search(r"\\textbf\{([\d.]+) \$\\pm\$ ([\d.]+)\}", best).groups())
    interval = stats.ttest_1samp([run.average_loss for run in runs], 0).confidence_interval()
    assert (mean - margin, mean + margin) == pytest.approx(interval, abs=margin / 9)
    assert other.startswith(r"$\eta_0$ \& co &") and "textbf" not in other
    assert "alone did worse." in Path("mine/report.html").read_text()
    pdf = Path("mine/figures/bytes.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) == pytest.approx(3.3 * 72)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "nobody"}, "none of the methods"),
        ({"measure": "global-regret"}, r"needs regret\.global_loss"),
        ({"labels": {"alon": "A"}}, "did you mean 'alone'"),
        ({"window": 0}, "window"),
        ({"colour": "red"}, "no option 'colour'"),
    ],
)
def test_a_wrong_choice_is_explained(report, options, message):
    with pytest.raises(dog_mpi.InputError, match=message):
        dog_mpi.report(report.parent, out="out", **options)
    assert not Path("out").exists()


def test_twelve_methods_differ_without_colour():
    study = Study("twelve")
    for number in range(12):
        study.group({}, f"method {number}")
    panels = Panels(study, [""], "", "")
    assert len({panels.style(method)["marker"] for method in study.methods}) == 12


def test_ctrl_c_leaves_the_earlier_report_whole(report):
    shutil.copytree(report, "out")
    before = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    mpirun(None, *STRUCK, 0, 1, "overview.pdf", "SIGINT", "report", report.parent, "--out", "out", status=130)
    assert {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()} == before


def test_the_theorems_fit_recovers_a_known_line():
    nodes = np.array([1.0, 2, 4, 8])
    a, b, explained = fit_lines(1 / nodes, np.array([2 + slope / nodes for slope in (2.0, 3.0, 4.0)]))
    assert (a.mean, b.mean, b.margin, explained) == pytest.approx((2, 3, stats.t.ppf(0.975, 2) / 3**0.5, 1))


def test_the_page_says_what_is_sent_and_what_is_guaranteed(run):
    words = "nodes=3", "rounds=12", "regret.static=false"
    private = run(*words, "privacy.epsilon=4", "privacy.report_losses=false")
    page = dog_mpi.report(
        run(*words, "algorithm=tracking"), private, run(*words, "algorithm=local"), out="out", x="rounds"
    )
    text = page.read_text()
    assert "These methods send gradient sums, not models: tracking." in text
    assert "epsilon = 4 and delta = 1e-05 holds for: dog, epsilon = 4." in text
    results = pd.read_csv("out/tables/results.csv")
    assert results["average loss"].isna().tolist() == [True, False, False] and not re.search(
        r"\bnan\b(?![/+])", text.partition("<figure")[0]
    )


def test_the_exponent_of_regret_in_the_path_length():
    lengths = [0, 3, 15]
    content = {"base": {"nodes": 2, "rounds": 200, "data.source": "drift", "regret.static": False}, "seeds": 2}
    sweep = dog_mpi.sweep(content | {"grid": {"data.path_length": lengths}}, out="out", progress=False)
    regrets = sweep.results["true_path_regret"].reshape(3, 2)
    slopes = [stats.linregress(np.log1p(lengths), np.log(own)).slope for own in regrets.T]
    (table,) = theorem_tables(read_studies([sweep.folder])[0])
    assert table.rows[0]["exponent"].mean == pytest.approx(np.mean(slopes))
