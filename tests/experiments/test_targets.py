"""Reports and sweeps with simulated time, and what it takes to reach a target."""

import html
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import dog_mpi
import oracle
from dog_mpi.cli.arguments import parse
from dog_mpi.cli.report import report
from dog_mpi.experiments.network_labels import label_of
from dog_mpi.experiments.report import answer
from dog_mpi.experiments.report.figures.curves import curve_figures
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report.topics import simulated_time
from dog_mpi.experiments.report.topics.to_target import target_sentences, target_tables
from dog_mpi.experiments.report_options import read_report_options
from dog_mpi.results.curves import MEASURES
from dog_mpi.results.targets import Target, read_target
from helpers.launch import ROOT

SMALL = {"nodes": 3, "rounds": 30, "regret.static": False}
FILES = {"nodes": 2, "data.path": "train.csv", "data.test": "test.csv", "regret.static": False, "output.test_every": 4}


def study_of(*results, **options):
    (study,) = read_studies([one.folder for one in results], read_report_options(options))
    return study


def sweep_of(**content):
    return dog_mpi.sweep(content, out="out", progress=False)


def interval(values):
    return pytest.approx((np.mean(values), stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)))


@pytest.fixture(scope="module")
def jittery(tmp_path_factory):
    """Node 1 computes ten times as long as the others."""
    network = {"compute": ["1ms", "10ms", "1ms"], "jitter": 0.5}
    grid = {"method": {"<dog>": {}, "timid": {"step.size": 1e-4}, "wild": {"step.size": 1e300}}}
    content = {"base": SMALL | {"network": network}, "grid": grid, "seeds": 3}
    return dog_mpi.sweep(content, out=tmp_path_factory.mktemp("jittery"), progress=False)


@pytest.mark.parametrize(
    ("measure", "values", "target", "row"),
    [
        ("loss", [0.2, 0.9, 0.6, 0.5, 0.4], 0.5, 3),
        ("loss", [0.2, 0.4, 0.6], 0.5, None),
        ("loss", [np.nan, 0.4, 0.3], 0.5, 1),
        ("test-loss", [np.nan, 0.9, np.nan, 0.4, 0.6], 0.5, 3),
        ("test-accuracy", [0.5, np.nan, np.nextafter(0.85, 0), 0.8], 0.85, 2),
        ("test-accuracy", [0.5, np.nan, 0.8499], 0.85, None),
    ],
)
def test_what_it_means_to_reach_a_target(measure, values, target, row):
    rounds = {"round": np.arange(len(values)) + 1, MEASURES[measure].column: np.array(values)}
    assert Target(MEASURES[measure], target).row_reached(rounds) == row


def test_which_measure_a_target_is_for():
    accuracy, loss = MEASURES["test-accuracy"], MEASURES["loss"]
    assert read_target("82.3 %", [], "loss") == read_target("0.823", [], "test-accuracy") == (accuracy, 0.823)
    assert read_target("85%", ["loss", "test-accuracy"], "loss").measure == accuracy
    assert read_target("85", ["static-regret", "loss"], "test-accuracy") == (loss, 85)
    for text, chosen, reason in [
        ("85", [], "as in 0.85 or 85%"),
        ("85%", ["loss"], "needs one of the measures test-accuracy"),
        *((text, [], "must be one number") for text in ("nan", "0,85", "", "[1, 2]")),
    ]:
        with pytest.raises(dog_mpi.InputError, match=reason):
            read_target(text, chosen, "test-accuracy")


def test_the_cost_of_a_target_over_seeds(jittery):
    frames = [one.frame() for one in jittery.runs(method="<dog>")]
    finals = sorted(frame.average_loss.iloc[-1] for frame in frames)
    target = finals[-1] + 0.02
    reached = pd.DataFrame(
        next(row for at, row in frame.iterrows() if frame.average_loss[at:].max() <= target) for frame in frames
    )
    study = study_of(jittery, target=target)
    (table,) = target_tables(study)
    dog, timid, wild = table.rows
    assert dog["rounds to target"][:2] == interval(reached["round"])
    assert dog["model bytes to target"][:2] == interval(reached["round"] * 6 * 10 * 8)
    assert dog["simulated seconds to target"][:2] == interval(reached.simulated_seconds)
    assert [(row["reached"], row["seeds"]) for row in table.rows] == [("yes", 3), ("never", 3), ("never", 3)]
    assert timid["rounds to target"] is wild["rounds to target"] is None and {row for row, _ in table.bold} == {0}
    said = target_sentences(study)[1]
    assert "timid never reached it in 30 rounds. wild never reached it (3 seeds diverged)." in said

    study = study_of(jittery, target=(finals[1] + finals[2]) / 2)
    dog = next(target_tables(study)).rows[0]
    assert (dog["reached"], dog["seeds that reached it"], dog["rounds to target"]) == ("in some seeds", 2, None)
    assert "<dog> reached it in only 2 of 3 seeds" in target_sentences(study)[1]

    study = study_of(jittery, target=target)
    study.groups[0].diverged_seeds.add(3)
    assert "in only 3 of 4 seeds (1 seed diverged)" in target_sentences(study)[1]


def test_seeds_are_averaged_at_equal_simulated_times(jittery):
    (figure,) = curve_figures(study_of(jittery, measure="loss", x="simulated_seconds"))
    drawn = pd.DataFrame(figure.data).query("method == '<dog>'").set_index("simulated_seconds")
    runs = jittery.runs(method="<dog>")
    seeds = pd.concat([one.frame().set_index("simulated_seconds").average_loss for one in runs], axis=1, sort=True)
    expected = seeds.interpolate("index").dropna()
    assert len(drawn) > 60 and drawn.index.tolist() == pytest.approx(expected.index.tolist())
    assert drawn["average loss so far"].tolist() == pytest.approx(expected.mean(axis=1).tolist())
    assert drawn["95% margin"].tolist() == pytest.approx((expected.sem(axis=1) * stats.t.ppf(0.975, 2)).tolist())
    (line,) = runs[0].plot(x="simulated-seconds", ax=Figure().add_subplot()).lines
    assert line.get_xdata()[-1] == runs[0].summary["seconds"]["simulated"]


def test_a_held_out_target_by_latency_beside_learning_alone(run, write):
    """A round of `dog-atc` takes the computing and then one latency."""
    write("train.csv", oracle.csv_text(*oracle.table(rows=80)))
    write("test.csv", oracle.csv_text(*oracle.table(rows=40, seed=1)))
    keys = FILES | {"algorithm": "dog-atc", "network.compute": "1s"}
    near, far = (run(**keys, **{"network.latency": latency}) for latency in ("20ms", "2s"))
    alone = run(algorithm="local", **FILES)
    scores = near.frame().dropna(subset="test_accuracy").set_index("round").test_accuracy
    first = scores.idxmax()
    study = study_of(near, far, alone, target=f"{100 * scores.max():.10f}%")
    assert {one.group.setting.name for one in answer.findings(study)} == {
        "network.latency = 20 ms",
        "network.latency = 2 s",
    }
    rows = [row for row in next(target_tables(study)).rows if row["method"] == "dog-atc"]
    assert first > 4 and [row["rounds to target"].mean for row in rows] == [first, first]
    assert [row["simulated seconds to target"].mean for row in rows] == pytest.approx([1.02 * first, 3 * first])
    assert any(one.startswith("These methods have no simulated time") for one in answer.warnings(study))
    with pytest.raises(dog_mpi.InputError, match="needs a network key"):
        dog_mpi.report(alone, x="simulated-seconds")
    with pytest.raises(dog_mpi.InputError, match="needs a network key"):
        alone.plot(x="simulated-seconds")


def test_the_lead_of_the_soonest_and_a_method_that_ended_early(run):
    """Each exchange takes one second."""
    keys = SMALL | {"rounds": 6, "network.latency": "1s"}
    quick, slow = (run(algorithm="dog-atc", **keys, **{"gossip.steps": steps}) for steps in (1, 2))
    idle = run(algorithm="local", **keys, **{"step.size": 1e-9})
    target = max(quick.average_loss, slow.average_loss) + 1e-9
    first, second = (np.flatnonzero(one.rounds["average_loss"] > target)[-1] + 2 for one in (quick, slow))
    said = target_sentences(study_of(quick, slow, idle, target=target))[1]
    assert f"steps = 1 needed the fewest simulated seconds: {2.0 * second - first:#.4g} fewer than" in said
    assert said.endswith("ended after only 0 simulated seconds, so with more rounds it might be sooner.")


def test_a_target_that_no_run_has_a_curve_for(jittery):
    with pytest.raises(dog_mpi.InputError, match=r"held-out accuracy of 85%, but no run has a curve.*test_every"):
        dog_mpi.report(jittery, target="85%")


def test_runs_on_a_network_file_that_changed_are_not_compared(run, write):
    runs = []
    for algorithm, distance in (("dog", 100), ("dog-atc", 9000)):
        write("network.csv", f"source,target,distance\n0,1,{distance}\n1,2,100\n")
        runs.append(run(algorithm=algorithm, **SMALL, **{"network.path": "network.csv"}))
    assert [setting.name[-11:] for setting in study_of(*runs).settings] == ["(version 1)", "(version 2)"]


def test_a_sweep_over_the_network():
    grid = {"network.compute": ["1ms", ["1ms", "1ms", "0.1s"]], "algorithm": ["dog", "local"]}
    sweep = sweep_of(base=SMALL, grid=grid)
    assert sweep.results["seconds_simulated"] == pytest.approx([0.03, 0.03, 3, 3])
    assert sweep.runs()[2].folder.name.startswith("1-ms-but-100-ms-at-node-2_dog_seed-0")
    study = study_of(sweep)
    names = [one.group.setting.name for one in answer.findings(study)]
    assert names == ["network.compute = 1 ms", "network.compute = 1 ms but 100 ms at node 2"]
    assert "the computing of node 2" in simulated_time.bottleneck_sentences(study)[2]
    alone = next(simulated_time.time_tables(study)).rows[3]
    assert (alone["seconds computing"], alone["seconds waiting"]) == pytest.approx((30 * 0.102 / 3, 0))
    lists = [[1.0, 2.0, 3.0, 4.0], [4.0, 3.0, 2.0, 1.0], [1.25e7] * 4, [1.25e7] * 5]
    labels = [label_of("network.access", values) for values in lists]
    assert len(set(labels)) == 4 and labels[2] == "100 Mbps at all 4 nodes"


def test_tuning_takes_the_soonest_and_not_the_best_at_the_end():
    """A second exchange in each round lowers the loss, and doubles the time."""
    base = SMALL | {"nodes": 6, "algorithm": "dog-atc", "network.latency": "1s"}
    tune = {"gossip.steps": [1, 2], "seeds": 1}
    soonest = sweep_of(base=base, tune=tune | {"target": 10})
    tried = soonest.frame("tuning")
    assert tried.simulated_seconds_to_target.tolist() == [1, 2]
    assert soonest.results["gossip.steps"] == 1 and not soonest.results["tuning_missed_target"]
    assert "reaches an average loss of 10 soonest" in " ".join(study_of(soonest).tuning)
    assert tried.average_loss[1] < tried.average_loss[0]
    for target, missed in ((tried.average_loss.mean(), False), (0, True)):
        sweep = sweep_of(base=base, tune=tune | {"target": target})
        assert sweep.results["gossip.steps"] == 2 and sweep.results["tuning_missed_target"] == missed
        assert any("no candidate reached" in one for one in answer.warnings(study_of(sweep))) == missed


def test_tuning_for_a_held_out_target_reads_no_test_file(write):
    write("train.csv", oracle.csv_text(*oracle.table(rows=200)))
    write("test.csv", oracle.csv_text(*oracle.table(rows=40, seed=1)))
    tune = {"steps": [0.001, 0.3], "measure": "test-loss", "target": 0.6, "validation": 0.25, "seeds": 1}
    sweep = sweep_of(base=FILES, tune=tune)
    (tried,) = map(dog_mpi.load, sweep.folder.glob("runs/tuning_*step-0.3*"))
    assert (tried.config.data.test, tried.summary["test"]["source"]) == (None, "validation")
    first = tried.frame().query("test_loss <= 0.6")["round"].min()
    assert sweep.frame("tuning").rounds_to_target.fillna(-1).tolist() == [-1, first]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ({"tune": {"steps": [1], "target": "85%"}}, "tune.measure: the target 85% needs one of"),
        ({"tune": {"steps": [1], "target": "85%", "measure": "test-accuracy"}}, "needs output.test_every"),
        ({"report": {"target": "85%"}}, "needs output.test_every"),
        ({"report": {"x": "simulated-seconds"}}, "needs a network key"),
        ({"grid": {"network.latency": ["20ms", 0.02]}}, "lists a value twice"),
    ],
)
def test_a_sweep_that_could_not_answer_is_refused_before_any_run(content, reason):
    with pytest.raises(dog_mpi.InputError, match=reason):
        sweep_of(**content)
    assert not Path("out/runs").exists()


@pytest.mark.slow
def test_the_page(jittery):
    report(
        parse(["report", str(jittery.folder), "--out", "out", "--target", "9", "--measure", "loss", "--x", "simulated"])
    )
    page = Path("out/report.html").read_text()
    assert "<dog>" not in page and "<dog> reached it after 1 round," in html.unescape(page)
    assert "the computing of node 1" in page
    waited = pd.read_csv("out/figures/simulated-time.csv").query("method == 'timid'")["seconds waiting"]
    expected = np.mean([one.nodes["simulated_waiting_seconds"] for one in jittery.runs(method="timid")], axis=0)
    assert waited.tolist() == pytest.approx(expected) and waited.iloc[0] > 5 * waited.iloc[1]
    assert Path("out/tables/target.tex").exists() and Path("out/figures/loss-simulated-seconds.pdf").exists()


@pytest.mark.slow
def test_the_quick_forms_of_the_sweeps_on_images(shared):
    """Small made-up images stand in for Fashion-MNIST."""
    Path("data").symlink_to(shared / "data")
    labels = np.arange(2200) % 10
    images = np.eye(10)[labels] + np.random.default_rng(0).normal(0, 0.1, (len(labels), 10))
    np.savez("fashion-train.npz", X=images, y=labels)
    np.savez("fashion-test.npz", X=images[:50], y=labels[:50])
    table = dog_mpi.sweep(ROOT / "configs/gaia.yaml", out="out", quick=True, progress=False).frame()
    seconds = table.pivot(index="method", columns="sites", values="seconds_simulated")
    assert seconds.shape == (5, 2) and seconds.notna().all(axis=None)
    assert seconds["one slow site"]["ring"] > seconds["equal sites"]["ring"] > seconds["equal sites"]["ring with delay"]
    table = dog_mpi.sweep(ROOT / "configs/unlike-nodes.yaml", out="unlike", quick=True, progress=False).frame()
    sent = table.set_index("method").model_bytes
    assert (table.status == "done").all() and 0 == sent["local"] < sent["power-gossip"] < sent["dog-atc"]
