"""Held-out scores over the rounds, against models that are recomputed or kept."""

import time
import tracemalloc

import networkx
import numpy as np
import pytest
from matplotlib.figure import Figure

import dog_mpi
import oracle
from dog_mpi.engine.recorders import curve
from dog_mpi.engine.recorders.held_out import over_rounds
from dog_mpi.engine.recorders.held_out.scorer import HeldOutScorer
from helpers.launch import cli

NODES = 4
TRAINING, TEST = oracle.table(rows=92), oracle.table(rows=50, seed=1)
FILES = f"nodes={NODES}", "data.path=train.csv", "data.test=test.csv", "regret.static=false"
DISCLOSED = "regret.allow_disclosure=true"  # The sites have too few rows for figures of their own.
OWN_FILES = "data.test=test-{node}.csv", DISCLOSED
OWN_SHARES = "data.path=site-{node}.csv", "data.test=null", "data.validation=0.3", DISCLOSED
STOP_SOON, GO_ON = ("checkpoint.wall_seconds=1e-9", "output.block_rounds=3"), "checkpoint.wall_seconds=null"
COLUMNS = "test_loss", "test_loss_worst", "test_accuracy", "test_accuracy_worst"


@pytest.fixture(autouse=True)
def files(write):
    """Site 0 is too short to hold a row out."""
    write("train.csv", oracle.csv_text(*TRAINING))
    write("test.csv", oracle.csv_text(*TEST))
    for node in range(NODES):
        write(f"test-{node}.csv", oracle.csv_text(*(part[: 10 * node + 10] for part in TEST)))
        write(f"site-{node}.csv", oracle.csv_text(*(part[node::NODES][: 10 * node + 1] for part in TRAINING)))


def expected(rounds, loss="logistic", lengths=(50,) * NODES):
    """For each of these rounds: the mean and the worst loss, and the mean and the worst quality."""
    ring = oracle.metropolis(networkx.cycle_graph(NODES))
    _, played = oracle.learn(oracle.dealt(*TRAINING, NODES), [ring], step=0.1, loss=getattr(oracle, loss))
    scaled = (TEST[0] - TRAINING[0].mean(axis=0)) / TRAINING[0].std(axis=0, ddof=1)
    features, rows = np.column_stack([scaled, np.ones(50)]), []
    for round in rounds:
        own = [(x, features[:count], TEST[1][:count]) for x, count in zip(played[round], lengths, strict=True)]
        losses = [
            np.mean([getattr(oracle, loss)(x, *sample)[0] for sample in zip(a, y, strict=True)]) + oracle.L2 / 2 * x @ x
            for x, a, y in own
        ]
        qualities = [np.mean(np.sign(a @ x) == y if loss == "logistic" else (a @ x - y) ** 2) for x, a, y in own]
        rows.append([np.mean(losses), max(losses), np.mean(qualities), (min if loss == "logistic" else max)(qualities)])
    return np.array(rows)


def scored(result, columns=COLUMNS):
    """The rounds that have scores, and those scores."""
    table = np.column_stack([result.rounds[name] for name in columns])
    filled = ~np.isnan(table).all(axis=1)
    return result.rounds["round"][filled].tolist(), table[filled]


@pytest.mark.parametrize(("loss", "own_files"), [("logistic", False), ("squared", False), ("logistic", True)])
def test_every_kth_round_and_the_last_are_scored(run, loss, own_files):
    result = run(*FILES, *OWN_FILES * own_files, f"loss={loss}", "step.size=0.1", "output.test_every=5")
    quality = "accuracy" if loss == "logistic" else "mean_squared_error"
    rounds, scores = scored(result, [name.replace("accuracy", quality) for name in COLUMNS])
    assert rounds == [5, 10, 15, 20, 23]
    np.testing.assert_allclose(scores, expected(rounds, loss, (10, 20, 30, 40) if own_files else (50,) * NODES))
    test = result.summary["test"]
    in_summary = [test[whose][name] for name in ("loss", quality) for whose in ("mean_of_nodes", "worst_node")]
    assert scores[-1].tolist() == in_summary and test["source"] == "test"


def test_a_site_without_held_out_rows_does_not_count(run):
    result, shorter = (run(*FILES, *OWN_SHARES, "output.test_every=5", *more) for more in ([], ["rounds=5"]))
    (none, *losses), (_, *accuracies) = shorter.nodes["test_loss"], shorter.nodes["test_accuracy"]
    assert np.isnan(none) and result.summary["test"]["source"] == "validation"
    assert scored(result)[1][0] == pytest.approx([np.mean(losses), max(losses), np.mean(accuracies), min(accuracies)])


def test_a_thinned_table_keeps_every_scored_round(run, monkeypatch):
    words = *FILES, "step.size=0.1", "output.test_every=4", "regret.static=true", "regret.global_loss=true"
    full = run(*words)
    monkeypatch.setattr(curve, "MAX_ROWS", 5)
    monkeypatch.setattr(over_rounds, "PENDING_SCORES", 1)
    thin = dog_mpi.resume(run(*words, *STOP_SOON).folder, GO_ON, progress=False)
    kept = thin.rounds["round"]
    assert kept.tolist() == [4, 5, 8, 10, 12, 15, 16, 20, 23]
    for name in (*COLUMNS, "model_bytes", "average_loss", "static_regret", "global_regret_worst"):
        np.testing.assert_allclose(thin.rounds[name], full.rounds[name][kept - 1])


@pytest.mark.parametrize("name", ["test.csv", pytest.param("test-2.csv", marks=pytest.mark.slow)])
def test_a_stop_adds_no_point_and_a_resume_keeps_the_test_file(run, write, tmp_path, name):
    words = *FILES, *OWN_FILES * (name != "test.csv"), "output.test_every=5"
    whole, stopped = run(*words), run(*words, *STOP_SOON)
    assert scored(stopped)[0] == [5, 6]
    before = (tmp_path / name).read_text()
    write(name, oracle.csv_text(*oracle.table(rows=50, seed=2)))
    with pytest.raises(dog_mpi.InputError, match=r"data\.test has changed"):
        dog_mpi.resume(stopped.folder, progress=False)
    write(name, before)
    resumed = dog_mpi.resume(stopped.folder, GO_ON, progress=False)
    assert scored(resumed)[0] == scored(whole)[0] and np.array_equal(scored(resumed)[1], scored(whole)[1])


@pytest.mark.launcher
@pytest.mark.slow
@pytest.mark.parametrize(("more", "last"), [((), 23), (OWN_SHARES, 16)])
def test_the_curve_is_the_same_on_any_ranks_and_through_a_resume(run, more, last):
    words = *FILES, *more, "output.test_every=2"
    cli(3, *words, *STOP_SOON, "--out", "spread", status=75)
    cli(2, "resume", "spread", GO_ON)
    alone, spread = run(*words), dog_mpi.load("spread")
    assert scored(alone)[0] == scored(spread)[0] == [*range(2, last, 2), last]
    assert np.array_equal(scored(alone)[1], scored(spread)[1]) and alone.summary["test"] == spread.summary["test"]


def sparse_rows(write, width):
    random = np.random.default_rng(0)
    columns = np.sort([[*random.choice(20, 4, replace=False) + 1, width] for _ in range(96)])
    labels = np.where(columns[:, :4].sum(axis=1) > 42, 1, -1)
    lines = (f"{label} " + " ".join(f"{at}:1" for at in own) for label, own in zip(labels, columns, strict=True))
    write("rows.svm", "\n".join(lines))
    words = "data.path=rows.svm", "data.test=rows.svm", "data.standardize=false", "regret.static=false"
    return (*words, "gossip.every=7", "loss.l2=0.1"), columns - 1, labels


def test_scoring_leaves_scaled_sparse_models_as_they_are(run, write):
    words, columns, labels = sparse_rows(write, 3000)
    plain, result = run(*words, "nodes=4", "output.models_every=5"), run(*words, "nodes=4", "output.test_every=5")
    assert np.array_equal(plain.models, result.models) and "test_loss" not in plain.rounds
    losses = [
        np.logaddexp(0, -labels * (models[:, columns].sum(axis=2) + models[:, -1:])).mean(axis=1)
        + 0.05 * (models**2).sum(axis=1)
        for models in [*plain.history.values(), plain.models]
    ]
    np.testing.assert_allclose(scored(result)[1][:, :2].T, [np.mean(losses, axis=1), np.max(losses, axis=1)])


@pytest.mark.slow
def test_scoring_copies_a_few_models_and_not_all(run, write, monkeypatch):
    peaks, width = [], 1_000_000

    def traced(method):
        def call(*given):
            tracemalloc.start()
            try:
                return method(*given)
            finally:
                peaks.append(tracemalloc.get_traced_memory()[1] / (8 * width))
                tracemalloc.stop()

        return call

    for name in ("of_nodes", "of_mean_model"):
        monkeypatch.setattr(HeldOutScorer, name, traced(getattr(HeldOutScorer, name)))
    run(*sparse_rows(write, width)[0], f"data.features={width}", "nodes=8", "output.test_every=6")
    assert len(peaks) == 3 and max(peaks) < 5


def test_a_curve_without_held_out_rows_is_refused(run):
    with pytest.raises(dog_mpi.InputError, match=r"test_every .* needs data\.test or data\.validation"):
        run("rounds=5", "output.test_every=2")


def test_the_time_of_scoring_is_not_the_loops(run, monkeypatch):
    of_nodes = HeldOutScorer.of_nodes
    monkeypatch.setattr(HeldOutScorer, "of_nodes", lambda *given: (time.sleep(0.05), of_nodes(*given))[1])
    began = time.perf_counter()
    result = run(*FILES, "output.test_every=5", "output.block_rounds=7")
    seconds, whole = result.summary["seconds"], time.perf_counter() - began
    assert seconds["test"] > 4 * 0.05 and (np.diff(result.rounds["seconds"]) > 0).all()
    assert sum(seconds[part] for part in ("startup", "loop", "test", "regret")) < whole and seconds["startup"] > 0


def test_plot_joins_the_scored_rounds_and_draws_silence_as_a_level_line(run):
    talking, alone = (run(*FILES, "output.test_every=10", f"algorithm={name}") for name in ("dog", "local"))
    axes = Figure().add_subplot()
    for result in (talking, alone):
        result.plot("test-accuracy", "bytes", ax=axes)
    rising, level = axes.lines
    assert rising.get_xdata().tolist() == [NODES * 2 * 32 * round for round in (10, 20, 23)]
    assert rising.get_ydata().tolist() == scored(talking)[1][:, 2].tolist()
    accuracy = alone.summary["test"]["mean_of_nodes"]["accuracy"]
    assert level.get_ydata().tolist() == [accuracy] * 2 and level.get_color() != rising.get_color()
    assert axes.get_xlim()[0] > 1 and axes.get_ylim()[0] < accuracy < axes.get_ylim()[1]
