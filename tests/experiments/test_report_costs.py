"""Costs, speed-up and efficiency. The runs are real, and get times and ranks whose ratios can be worked out by hand."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dog_mpi
from dog_mpi import InputError
from dog_mpi.cli.costs import describe_costs
from dog_mpi.experiments.report.figures.overview import overview_figures
from dog_mpi.experiments.report.headline import opening_of
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report.statistics import estimate
from dog_mpi.experiments.report.topics import costs
from dog_mpi.experiments.report_options import read_report_options
from dog_mpi.experiments.sweep.grid import sweep_of
from dog_mpi.results.costs import round_seconds, waiting_share

ROUNDS = 10
SPREAD = np.array([0.9, 1.0, 1.1])


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    content = {"base": {"nodes": 4, "rounds": ROUNDS, "regret.static": False}, "grid": {"ranks": [1]}, "repeats": 1}
    content["compare"] = "ranks"  # That makes no methods of them.
    return dog_mpi.sweep(content, out=tmp_path_factory.mktemp("real"), progress=False).folder


def timed_sweep(real, points, shared=(), folder="timed"):
    """`points` gives, for each number of ranks, the nodes and the mean seconds of a round."""
    index = json.loads((real / "sweep.json").read_text())
    (row,), index["runs"] = index["runs"], []
    for ranks, (nodes, seconds) in points.items():
        for repeat, factor in enumerate(SPREAD):
            name = f"runs/{ranks}-{repeat}"
            path = shutil.copytree(real / row["run"], Path(folder, name)) / "summary.json"
            summary = json.loads(path.read_text()) | {"ranks": ranks, "nodes": nodes}
            summary["seconds"] |= {"learning": ROUNDS * seconds * factor, "loop": 99}
            summary["timing"]["oversubscribed"] = ranks in shared
            path.write_text(json.dumps(summary))
            index["runs"].append(row | {"labels": {"ranks": ranks}, "ranks": ranks, "repeat": repeat, "run": name})
    Path(folder, "sweep.json").write_text(json.dumps(index))
    return Path(folder)


def study_of(*folders, **options):
    (study,) = read_studies(list(folders), read_report_options(options))
    return study


def column(table, name):
    return [getattr(row[name], "mean", row[name]) for row in table.rows]


def test_strong_scaling_against_the_fewest_ranks_and_up_to_shared_cores(real):
    folder = timed_sweep(real, {8: (64, 0.004), 2: (64, 0.008), 4: (64, 0.005)}, shared=[8])
    study = study_of(folder)
    table, _ = costs.cost_tables(study)
    assert column(table, "ranks") == [2, 4, 8] and column(table, "remark") == [None, None, "shared cores"]
    assert column(table, "speed-up") == pytest.approx([1, 1.6, 2])
    assert column(table, "efficiency (%)") == pytest.approx([100, 80, 50])
    low, high = stats.ttest_1samp(5 * SPREAD, 0).confidence_interval()
    assert table.rows[1]["time of a round (ms)"][:2] == pytest.approx((5, (high - low) / 2))
    headline, sentences = opening_of(study)
    assert headline.startswith("Strong scaling: dog, with 64 nodes in all, had a speed-up of 1.60 ± 0.56 on 4 ranks")
    assert "against 2" in headline and "80 ± 28%" in headline and "Whether talking helped" in sentences[0]
    (printed,) = describe_costs([folder])
    assert printed.splitlines()[1].strip() in headline and "shared cores" in printed
    speed_up = next(costs.cost_figures(study))
    assert [(row["ideal"], row["shared cores"]) for row in speed_up.data] == [(1, False), (2, False), (4, True)]
    assert "against 2 ranks" in speed_up.figure.axes[0].get_ylabel() and "Circled" in speed_up.caption


@pytest.mark.parametrize(
    ("nodes", "words", "speed_up"), [(40, "Weak scaling: dog, with 10 nodes for each rank", 3.2), (20, "Mixed", 1.6)]
)
def test_more_nodes_on_more_ranks(real, nodes, words, speed_up):
    study = study_of(timed_sweep(real, {1: (10, 0.004), 4: (nodes, 0.005)}, shared=[4]))
    table, _ = costs.cost_tables(study)
    assert column(table, "scaled speed-up") == pytest.approx([1, speed_up])
    assert column(table, "efficiency (%)") == pytest.approx([100, 25 * speed_up])
    assert opening_of(study).headline.startswith(words) and opening_of(study).headline.endswith("on shared cores.")


def test_the_interval_of_a_ratio_holds_the_true_one_often_enough():
    times = np.random.default_rng(0).normal([[4], [1]], [[0.4], [0.05]], (1000, 2, 5))
    ratios = [estimate(base).over(estimate(other)) for base, other in times]
    assert 0.94 <= np.mean([abs(ratio.mean - 4) <= ratio.margin for ratio in ratios]) <= 0.99


def test_single_runs_on_several_numbers_of_ranks(real):
    runs = sorted((timed_sweep(real, {1: (4, 0.004), 2: (4, 0.0025)}) / "runs").iterdir())
    table, _ = costs.cost_tables(study_of(*runs, x="ranks"))
    assert column(table, "speed-up") == pytest.approx([1, 1.6])
    assert not list(costs.cost_tables(study_of(*runs))) and not list(overview_figures(study_of(*runs)))


def test_a_resumed_run_is_timed_by_its_last_job(run):
    words = "nodes=3", "rounds=30", "output.block_rounds=5", "regret.static=false"
    stopped = run(*words, "checkpoint.wall_seconds=1e-9")
    summary = dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null", progress=False).summary
    ranks, rounds = dog_mpi.load(stopped.folder).ranks, 30 - stopped.summary["rounds"]
    seconds = sum(ranks[f"{part}_seconds"][0] for part in ("data", "computing", "waiting"))
    assert 0 < rounds < 30 and round_seconds(summary) == pytest.approx(seconds / rounds)
    assert waiting_share(summary) == pytest.approx(ranks["waiting_seconds"][0] / seconds)
    assert "only the rounds of the last job" in " ".join(costs.warnings(study_of(stopped.folder, measure="waiting")))
    summary["timing"]["from_round"] = 31  # It had only comparators left to fit.
    assert round_seconds(summary) is None and waiting_share(summary) is None


def test_costs_against_message_size_and_degree():
    grid = {"data.features": [2, 8], "topology.degree": [2, 4]}
    base = {"nodes": 6, "rounds": ROUNDS, "topology": "random-regular", "regret.static": False}
    content = {"base": base, "grid": grid, "repeats": 1, "warmup": 0, "report": {"measure": "round-time"}}
    results = dog_mpi.sweep(content, out="out", progress=False).frame()
    assert results.seconds_per_round.tolist() == pytest.approx((results.seconds_learning / ROUNDS).tolist())
    study = study_of(Path("out"))
    by_size, by_degree = costs.cost_figures(study)
    assert (by_size.name, by_degree.name) == ("round-time-message-size", "round-time-degree")
    drawn = pd.DataFrame(by_size.data).sort_values(list(grid))
    assert drawn["message size (bytes)"].tolist() == [16, 16, 64, 64]
    assert drawn["time of a round (ms)"].tolist() == pytest.approx((1000 * results.seconds_per_round).tolist())
    assert [axes.get_title() for axes in by_degree.figure.axes] == ["features = 2", "features = 8"]
    assert opening_of(study).headline.startswith("Time of a round: from") and not opening_of(study).sentences
    with pytest.raises(InputError, match="one value for a whole run"):
        study_of(Path("out"), measure="waiting", x="bytes")


@pytest.mark.parametrize(
    ("content", "repeats"),
    [
        ({"grid": {"ranks": [1, 2]}}, 3),
        ({"grid": {"nodes": [1, 2]}, "report": {"x": "degree"}}, 3),
        ({"grid": {"nodes": [1, 2]}}, 1),
        ({"grid": {"ranks": [1, 2]}, "exclusive": False}, 1),
        ({"grid": {"ranks": [1, 2], "privacy.epsilon": [None, 1]}}, 1),
    ],
)
def test_a_sweep_for_timing_is_exclusive_unless_that_would_spend_privacy(content, repeats):
    sweep = sweep_of(content, "sweep", Path(), {}, False)
    assert (sweep.exclusive, sweep.warmup, sweep.repeats) == (repeats > 1, repeats > 1, repeats)
