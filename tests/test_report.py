import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import stats

from dog_mpi.experiments.report import answer, write_report
from dog_mpi.experiments.report.statistics import fit_lines, loss_saved
from dog_mpi.experiments.report.study import Group, read_studies
from launch import cli, only_message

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
        "disagreement",
        "graph",
        "nodes",
        "traffic",
        "time",
    }
    assert {path.name for path in (report / "figures").iterdir()} == {
        f"{name}.{kind}" for name in names for kind in ("png", "pdf")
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
        browser.stdout.count("<img") == 11 + browser.stdout.count("<img src=//") and "<title>ran" not in browser.stdout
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
    assert finding.saved == (pytest.approx(stretches.mean()), pytest.approx((high - low) / 2), "10 stretches of rounds")
    other = run(*words, "algorithm=local", "rounds=50")
    assert loss_saved(Group("dog", [dog]), Group("local", [other])) is None
    assert "cannot be told" in answer.headline(read_studies([dog.folder, other.folder])[0])


def test_a_report_of_one_tiny_run_overwrites_only_its_own_files(run, write):
    folder = run("rounds=1").folder
    assert "cannot be told" in write_report([folder], folder / "report").read_text()
    write("report.html", "mine")
    assert "would overwrite" in only_message(cli(None, "report", folder, "--out", ".", status=2))


def test_the_theorems_fit_recovers_a_known_line():
    nodes = np.array([1.0, 2, 4, 8])
    a, b, explained = fit_lines(1 / nodes, np.array([2 + slope / nodes for slope in (2.0, 3.0, 4.0)]))
    assert (a.mean, b.mean, b.margin, explained) == pytest.approx((2, 3, stats.t.ppf(0.975, 2) / 3**0.5, 1))
