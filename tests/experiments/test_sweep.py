import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.experiments.report.figures.timeline import timeline_figures
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.sweep.grid import read_sweep
from helpers.launch import STRUCK, cli, mpirun, only_message

launcher = pytest.mark.launcher
TUNED = """
base: {nodes: 6, rounds: 60}
grid:
  data.beta: [0.1, 0.5]
  algorithm.name: [dog, local]
seeds: 3
tune: {steps: [1e-2, 0.3, 10], seeds: 2}
"""


def table(folder):
    rows = pd.read_csv(f"{folder}/results.csv")
    return rows.drop(columns=[name for name in rows if name.startswith(("seconds", "timing", "waiting"))])


@launcher
def test_a_sweep_is_its_single_runs_and_survives_a_kill(run, write):
    write("sweep.yaml", TUNED)
    assert "36 runs needed" in cli(3, "sweep", "sweep.yaml", "--out", "whole").stdout
    rows = table("whole")
    assert len(rows) == 12 and set(rows.tuned_on) == {"all rounds of other draws, seeds 1000 1001"}
    for _, row in rows[rows.seed == 1].iterrows():
        words = "nodes=6", "rounds=60", f"data.beta={row['data.beta']}", f"algorithm={row['algorithm.name']}"
        losses = {
            step: np.mean([run(*words, f"step.size={step}", f"seed={seed}").average_loss for seed in (1000, 1001)])
            for step in (0.01, 0.3, 10)
        }
        assert row.step_size == min(losses, key=losses.get) and row.step_at_edge == (row.step_size != 0.3)
        assert row.average_loss == pytest.approx(
            run(*words, f"step.size={row.step_size}", "seed=1").average_loss, rel=1e-14
        )
    assert mpirun(
        2, *STRUCK, 1, 12, "/claims/", "SIGKILL", "sweep", "sweep.yaml", "--out", "killed", status=None
    ).returncode
    assert 10 <= (kept := len(list(Path("killed/runs").iterdir()))) < 35
    assert f"; {36 - kept} runs needed" in cli(2, "sweep", "sweep.yaml", "--out", "killed").stdout
    pd.testing.assert_frame_equal(table("killed"), rows)
    for part in ("1/2", "0/2"):
        cli(None, "sweep", "sweep.yaml", "--out", "array", "--part", part)
    pd.testing.assert_frame_equal(table("array"), rows)


@launcher
def test_divergence_is_recorded_and_changed_data_is_run_again(write):
    write(
        "sweep.yaml",
        "base: {nodes: 2, loss: squared}\ngrid: {step.size: [0.1, 1e9], data.path: [a.csv, 'site-{node}.csv']}",
    )
    for name in ("a.csv", "site-0.csv", "site-1.csv"):
        write(name, oracle.csv_text(*oracle.table()))
    assert "2 done, 2 diverged; 4 runs needed" in cli(2, "sweep", "sweep.yaml", "--out", "out").stdout
    assert "stopped being finite" in table("out").message[2]
    assert "; 0 runs needed" in cli(2, "sweep", "sweep.yaml", "--out", "out").stdout
    for name in ("a.csv", "site-1.csv"):
        write(name, oracle.csv_text(*oracle.table(seed=1)))
    assert "4 runs needed" in cli(2, "sweep", "sweep.yaml", "--out", "out").stdout


@launcher
def test_a_timing_study(write):
    base = "{nodes: 8, rounds: 50, output.trace: [4, 6], network.compute: 1ms}"
    write("sweep.yaml", f"base: {base}\ngrid: {{ranks: [1, 2, 4]}}\nrepeats: 2")
    printed = cli(2, "sweep", "sweep.yaml", "--out", "out").stdout
    assert printed.splitlines()[1].startswith("  Strong scaling: dog, with 8 nodes in all, had a speed-up of")
    assert "this job has 2 ranks, so it makes no runs on 4;" in printed
    assert "No job was large enough for the grid's runs on 4 ranks" in " ".join(printed.split())
    rows = pd.read_csv("out/results.csv")
    assert rows[["ranks", "repeat", "mpi_model_bytes"]].values.tolist() == [
        [1, 0, 0],
        [1, 1, 0],
        [2, 0, 16000],
        [2, 1, 16000],
    ]
    assert not rows.timing_shared[:2].any()
    ended = sorted(rows.index, key=lambda row: Path("out", rows.run[row], "summary.json").stat().st_mtime_ns)
    assert rows.repeat[ended].tolist() == [0, 0, 1, 1]
    (study,) = read_studies([Path("out")])
    measured, simulated = timeline_figures(study, study.groups[1])
    assert sorted((row["rank"], row["bytes"]) for row in measured.data if "bytes" in row) == sorted(
        [(0, 160), (1, 160)] * 3
    )
    assert "rounds 4 to 6." in measured.caption and max(row["to (ms)"] for row in simulated.data) == 3
    with pytest.warns(UserWarning, match="no runs on 2, 4;"):  # What the larger job made stays in the table.
        assert dog_mpi.sweep("sweep.yaml", out="out", progress=False).results["run"].tolist() == rows.run.tolist()
    with pytest.raises(InputError, match="a run on 2 ranks does not fit this job of 1"):
        dog_mpi.sweep({"grid": {"ranks": [4, 2]}}, out="none")
    write("sweep.yaml", "base: {nodes: 8, rounds: 50}\nseeds: 4")
    cli(2, "sweep", "sweep.yaml", "--out", "side")
    assert pd.read_csv("side/results.csv").timing_shared.all()


def test_a_refused_point_does_not_cost_the_others(write):
    write("sweep.yaml", "base: {rounds: 5, topology: random-regular}\ngrid: {nodes: [5, 6]}")
    assert "must be even" in only_message(cli(None, "sweep", "sweep.yaml", "--out", "out", status=2))
    assert table("out").status.tolist() == ["refused", "done"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gird: {}", "did you mean 'grid'"),
        ("nodes: 3", "go under base or grid"),
        ("grid: {data.bta: [1]}", "did you mean 'data.beta'"),
        ("grid: {data.beta: 0.3}", r"needs a \[list\]"),
        ("grid: {data.beta: [0.3, .30]}", "twice"),
        ("grid: {seed: [1, 2]}", "in `seeds`"),
        ("seeds: [1]\ntune: {steps: [1], seeds: [1]}", "must differ"),
        ("grid: {step.size: [1]}\ntune: {steps: [1]}", "is tuned"),
        ("grid: {data.beta: [0.1], method: {a: {data.beta: 0.2}}}", "two axes set data.beta"),
        ("seeds: many", "seeds"),
        ("tune: {nodes_per_rank: [1, 2]}", "cannot be tuned"),
        ("tune: {gossip.evry: [1, 2]}", "did you mean 'gossip.every'"),
        ("tune: {gossip.every: 2}", r"\[list\]"),
        ("tune: {nodes: [2, 4]}", "cannot be tuned"),
        ("grid: {algorithm: [dog]}\ntune: {methods: {dgo: {steps: [1]}}}", "no method 'dgo'"),
        ("grid: {algorithm: [dog]}\nexempt: {dog: data.beta}", "no axis 'data.beta'"),
        ("report: {measure: los}", "did you mean 'loss'"),
        (r"report: {labels: {dog: '$\input{x}$'}}", "not valid mathematics"),
    ],
)
def test_a_wrong_sweep_is_explained(write, text, message):
    with pytest.raises(InputError, match=message):
        read_sweep(write("sweep.yaml", text), {}, quick=False)


def test_an_axis_wins_over_a_config_file_that_another_axis_names(write):
    write("set.yaml", "data: {beta: 0.9, features: 3}")
    (point,) = read_sweep(write("sweep.yaml", "grid: {data.beta: [0.2], set: {a: set.yaml}}"), {}, quick=False).points
    assert point.settings == {"data.beta": 0.2, "data.features": 3}


def test_a_refused_tuning_run_is_not_taken_for_a_bad_step(write):
    write("a.csv", oracle.csv_text(*oracle.table()))
    write(
        "sweep.yaml",
        "base: {nodes: 4, data.path: a.csv}\ngrid: {algorithm: [dog]}\ntune: {steps: [0.1, 1], rounds: 99}",
    )
    assert "lasts for 15 rounds" in only_message(cli(None, "sweep", "sweep.yaml", "--out", "out", status=2))
    assert table("out")[["algorithm.name", "status"]].values.tolist() == [["dog", "refused"]]


@launcher
def test_a_frozen_rank_ends_a_sweep(write):
    write("sweep.yaml", "base: {nodes: 2, rounds: 5, checkpoint.stall_seconds: 4}\nseeds: 8")
    job = mpirun(
        2, *STRUCK, 1, 4, "/claims/", "SIGSTOP", "sweep", "sweep.yaml", "--out", "out", status=None, timeout=60
    )
    assert job.returncode and "rank 1 does not answer" in job.stderr


@launcher
def test_a_sites_refusal_puts_no_row_in_the_shared_folder(write):
    write("site-0.csv", "x,label\n1,0\n2,1\n")
    write("site-1.csv", "x,label\n1,0\nsecret,1\n")
    write("sweep.yaml", "base: {data.path: 'site-{node}.csv'}")
    assert "run this config alone" in only_message(cli(2, "sweep", "sweep.yaml", "--out", "out", status=2))
    assert not any(b"secret" in path.read_bytes() for path in Path("out").rglob("*") if path.is_file())


def test_within_its_margin_of_slurms_end_time_a_sweep_does_one_run(write):
    write("sweep.yaml", "base: {rounds: 5, regret.static: false}\nseeds: 3")
    words, in_an_hour = ("sweep", "sweep.yaml", "--out", "out"), {"SLURM_JOB_END_TIME": str(int(time.time()) + 3600)}
    cli(None, *words, "checkpoint.margin_seconds=4000", env=in_an_hour, status=75)
    assert table("out").status.tolist() == ["done", "unfinished", "unfinished"]
    assert "3 done; 2 runs needed" in cli(None, *words, env=in_an_hour).stdout


@pytest.mark.parametrize(("loss", "quality"), [("logistic", "accuracy"), ("squared", "mean_squared_error")])
def test_held_out_columns_say_whose_model_they_score(write, loss, quality):
    features, labels = oracle.table(seed=1)
    files = {"data.path": "train.csv", "data.test": "test.csv"}
    write("train.csv", oracle.csv_text(*oracle.table()))
    write("test.csv", oracle.csv_text(features, labels))
    base = files | {"nodes": 4, "loss": loss, "loss.l2": 0, "step.size": 0.1, "regret.static": False}
    sweep = dog_mpi.sweep({"base": base, "grid": {"algorithm": ["local"]}}, out="out", progress=False)
    (result,), row = sweep.runs(), sweep.frame().iloc[0]
    scores = np.array([result.scores(features, node)[:, 0] for node in (0, 1, 2, 3, None)])
    errors = ((scores - labels) ** 2).mean(axis=1)
    losses = np.logaddexp(0, -labels * scores).mean(axis=1) if loss == "logistic" else errors / 2
    qualities = (np.sign(scores) == labels).mean(axis=1) if loss == "logistic" else errors
    for name, (*own, averaged) in (("loss", losses), (quality, qualities)):
        found = [row[f"test_{name}_{whose}"] for whose in ("averaged_model", "mean_of_nodes", "worst_node")]
        assert found == pytest.approx([averaged, np.mean(own), min(own) if name == "accuracy" else max(own)])
