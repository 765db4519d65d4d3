"""What each site gets: its metrics, its predictions, and the next day."""

import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.errors import JobError

STOP_SOON = "checkpoint.wall_seconds=1e-9", "output.block_rounds=7"
WRITE = "output.predictions=out/site-{node}.csv"
RING = [oracle.metropolis(nx.cycle_graph(3))]


def site_files(result):
    for node in range(result.summary["nodes"]):
        yield (
            pd.read_csv(f"out/site-{node}.csv"),
            {name: own[node] for name, own in result.nodes.items()},
        )


@pytest.mark.parametrize(
    ("rows", "threshold", "words"),
    [
        (60, 0, []),
        (9000, 0, ["step.size=1e-7"]),
        (9000, 4, ["step.size=0.01"]),
        (9000, 0, ["step.size=90"]),
        (4000, 1, ["loss=softmax", "data.batch=3"]),
    ],
)
def test_two_classes_agree_with_scikit_learn(run, write, rows, threshold, words):
    random = np.random.default_rng(0)
    features = random.normal(size=(rows, 3))
    labels = np.where(features[:, 0] + 2 * random.normal(size=rows) > threshold, "yes", "no")
    result = run(
        "nodes=3",
        f"data.path={write('a.csv', oracle.csv_text(features, labels))}",
        WRITE,
        "regret.static=false",
        *words,
    )
    for site, row in site_files(result):
        assert site.label.tolist() == labels[row["node"] :: 3].tolist()
        assert row["auc"] == pytest.approx(metrics.roc_auc_score(site.label == "yes", site.probability), abs=1e-3)
        assert row["f1"] == pytest.approx(metrics.f1_score(site.label, site.prediction, pos_label="yes"), abs=1e-12)
        assert row["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(site.label, site.prediction))
        assert row["baseline_accuracy"] == pytest.approx(site.label.value_counts().max() / len(site))


def test_more_classes_and_numbers_agree_with_scikit_learn(run, write):
    features, signs = oracle.table(rows=200)
    path = write("a.csv", oracle.csv_text(features, (signs > 0) + (features[:, 1] > 4) * 1))
    for site, row in site_files(run("nodes=3", f"data.path={path}", "loss=softmax", WRITE)):
        assert row["macro_f1"] == pytest.approx(metrics.f1_score(site.label, site.prediction, average="macro"))
        assert list(site) == ["round", "label", "prediction", "row"]
    Path("out").rename("classes")
    path = write("b.csv", oracle.csv_text(features, 1e6 + features[:, 1] + signs))
    for site, row in site_files(
        run("nodes=3", f"data.path={path}", "loss=squared", "step.size=0.1", "output.block_rounds=9", WRITE)
    ):
        assert row["mean_absolute_error"] == pytest.approx(
            metrics.mean_absolute_error(site.label, site.prediction), rel=1e-9
        )
        assert row["r2"] == pytest.approx(metrics.r2_score(site.label, site.prediction), rel=1e-9)
        assert row["baseline_mean_squared_error"] == pytest.approx(site.label.var(ddof=0), rel=1e-9)
        assert row["baseline_mean_absolute_error"] == pytest.approx(
            (site.label - site.label.mean()).abs().mean(), rel=1e-9
        )


def test_predictions_are_neither_lost_repeated_nor_overwritten(run):
    words = "nodes=2", "rounds=50"
    run(*words, "output.predictions=whole/{node}.csv")
    stopped = run(*words, WRITE, *STOP_SOON)
    with pytest.raises(InputError, match="would be overwritten"):
        run(*words, WRITE)
    text = Path("out/site-1.csv").read_text()
    Path("out/site-1.csv").write_text(text[:-5])
    with pytest.raises(InputError, match="shorter than it was"):
        dog_mpi.resume(stopped.folder)
    Path("out/site-1.csv").write_text(Path("whole/0.csv").read_text())
    with pytest.raises(InputError, match="holds other predictions"):
        dog_mpi.resume(stopped.folder)
    Path("out/site-1.csv").write_text(text + "15,1,1,0.5\n16,")  # As a job that was killed later leaves it.
    dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null")
    assert all(Path(f"out/site-{node}.csv").read_text() == Path(f"whole/{node}.csv").read_text() for node in (0, 1))
    with pytest.raises(InputError, match=r"needs \{node\}"):
        run("output.predictions=all.csv")


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_resume_leaves_another_runs_predictions_alone(run, has_checkpoint):
    stopped = run("nodes=2", "rounds=50", WRITE, *STOP_SOON)
    if not has_checkpoint:
        shutil.rmtree(stopped.folder / "checkpoints")
    Path("out").rename("own")
    run("nodes=2", "rounds=80", WRITE)  # Its files begin as the first run's did.
    theirs = Path("out/site-0.csv").read_text()
    if has_checkpoint:
        dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null")
        assert [path.read_text() for path in Path("out").glob("site-0.csv.before-resume-*")] == [theirs]
    else:
        with pytest.raises(InputError, match="may not have written"):
            dog_mpi.resume(stopped.folder)
        assert Path("out/site-0.csv").read_text() == theirs
        shutil.rmtree("out"), Path("own").rename("out")
        (stopped.folder / "predicted/rank-0.npy").rename(stopped.folder / "predicted/rank-5.npy")  # As on other ranks.
        dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null")
        assert len(list(Path("out").iterdir())) == 2
    assert Path("out/site-0.csv").read_text().splitlines() == theirs.splitlines()[:51]


def test_a_run_does_not_append_to_a_file_that_appears_meanwhile(run):
    def stream(node):
        for number in range(9):
            Path("out").mkdir(exist_ok=True)
            if number == 5:
                Path("out/site-0.csv").write_text("theirs")
            yield [1.0], 1

    with pytest.raises(JobError, match="something else has written"):
        run(WRITE, data=stream)
    assert Path("out/site-0.csv").read_text() == "theirs"


@pytest.mark.parametrize(
    ("algorithm", "change"),
    [
        ("dual-averaging", "step.size=0.03"),
        ("dual-averaging", "step.schedule=inverse-sqrt"),
        ("ad-ftgl", "step.size=0.03"),
        ("ad-ftgl", "loss.l2=0.1"),
    ],
)
def test_state_that_other_keys_would_rescale_is_not_taken(run, algorithm, change):
    words = "nodes=3", "rounds=60", f"algorithm={algorithm}"
    first = run(*words)
    second = run(*words, "rounds=1", change, f"start_from={first.folder}")
    assert "so only its models were taken" in second.summary["notes"][0]
    assert np.linalg.norm(second.models - first.models) < 0.02 * np.linalg.norm(first.models)
    assert not run(*words, f"start_from={first.folder}").summary["notes"]


def test_a_users_state_is_taken_with_a_note_unless_it_declares_what_it_assumes(run):
    class Sums(dog_mpi.Algorithm):
        state, talks_to = ("models", "sums"), "nobody"

        def __init__(self, models, gossip):
            super().__init__(models, gossip)
            self.sums = np.zeros_like(models)

        def learn(self, gradient, step):
            self.sums += gradient
            self.models[:] = -step * self.sums

    words = "rounds=9", "step.size=0.1", f"start_from={run('rounds=9', algorithm=Sums).folder}"
    assert "state_assumes" in run(*words, algorithm=Sums).summary["notes"][0]
    Sums.state_assumes = ("step",)
    assert "only its models were taken" in run(*words, algorithm=Sums).summary["notes"][0]
    Sums.state_assumes = ("steps",)
    with pytest.raises(InputError, match="not 'steps'"):
        run(*words, algorithm=Sums)


@pytest.mark.parametrize("weights", ["{up: 5}", "balanced"])
def test_class_weights(run, write, weights):
    features, signs = oracle.table(rows=90)
    signs[:45] = -1
    factors = {1: 5, -1: 1} if "up" in weights else {sign: 45 / (signs == sign).sum() for sign in (1, -1)}
    path = write("a.csv", oracle.csv_text(features, np.where(signs > 0, "up", "down")))
    result, streams = (
        run("nodes=3", f"data.path={path}", f"loss.class_weights={weights}", "step.size=0.3"),
        oracle.dealt(features, signs, 3),
    )

    def weighted(x, a, y):
        return tuple(factors[y] * part for part in oracle.logistic(x, a, y))

    np.testing.assert_allclose(result.models, oracle.learn(streams, RING, loss=weighted)[1][-1], atol=1e-12)
    assert result.summary["regret"]["static_comparator_loss"] == pytest.approx(
        oracle.static_comparator(streams, weighted)[0]
    )
    with pytest.raises(InputError, match="names 'sideways'"):
        run("nodes=3", f"data.path={path}", "loss.class_weights.sideways=2")


def test_a_run_that_is_worse_than_not_learning_says_so(run):
    (note,) = run("nodes=4", "data.beta=0.9", "step.size=3").summary["notes"]
    assert "0.6931 of the zero model" in note and "step.size from 3" in note and "algorithm.name=auto" in note
    assert not run("nodes=4", "data.beta=0.9", "step.size=0.003").summary["notes"]


@pytest.mark.parametrize(
    "words", [["algorithm=auto"], ["algorithm=choco", "gossip.codec=quantize"], ["step.schedule=inverse-sqrt"]]
)
def test_two_days_in_turn_are_one_run_over_both(run, write, words):
    features, labels = oracle.table(rows=120)
    days = [
        write(f"{day}.csv", oracle.csv_text(features[rows], labels[rows]))
        for day, rows in enumerate([slice(45), slice(45, None)])
    ]
    words = *words, "data.standardize=false", "step.size=0.001"
    first = run("nodes=3", f"data.path={days[0]}", *words)
    second = run(f"data.path={days[1]}", f"start_from={first.folder}", *words)
    assert np.array_equal(second.models, run("nodes=3", *words, data={"path": days}).models)


def test_the_second_day_keeps_the_first_days_scaling_and_names_a_mismatch(run, write):
    features, labels = oracle.table(rows=120)
    first = run("nodes=3", f"data.path={write('a.csv', oracle.csv_text(features[:45], labels[:45]))}", "step.size=0.3")
    words = f"data.path={write('b.csv', oracle.csv_text(features[45:], labels[45:]))}", f"start_from={first.folder}"
    scaled = (features - features[:45].mean(axis=0)) / features[:45].std(axis=0, ddof=1)
    expected = oracle.learn(oracle.dealt(scaled, labels, 3, standardize=False), RING)[1][-1]
    np.testing.assert_allclose(run(*words, "step.size=0.3").models, expected, atol=1e-12)
    assert "only its models were taken" in run(*words, "algorithm=auto").summary["notes"][0]
    assert "had 3 nodes" in run(*words, "nodes=4").summary["notes"][0]


def test_a_second_day_with_delay_resumes_exactly(run):
    words = "nodes=6", "rounds=40", "gossip.delay=3"
    words = *words, f"start_from={run(*words).folder}"
    resumed = dog_mpi.resume(run(*words, *STOP_SOON).folder, "checkpoint.wall_seconds=null")
    assert np.array_equal(resumed.models, run(*words).models)


def test_one_shared_model_starts_from_the_mean_of_the_earlier_ones(run):
    alone = run("nodes=6", "rounds=40", "algorithm=local")
    shared = run("nodes=6", "rounds=1", "algorithm=cog", "step.size=1e-12", f"start_from={alone.folder}")
    np.testing.assert_allclose(shared.models, np.tile(alone.models.mean(axis=0), (6, 1)), atol=1e-10)


def test_a_private_second_day_takes_no_means_and_does_not_vouch_for_the_first(run, write):
    keys = "nodes=2", "data.standardize=false"
    write("one.csv", "a,label\n" + 4 * "1,1\n2,0\n")
    write("two.csv", "a,label\n" + 4 * ",1\n2,0\n")
    first = run(*keys, "data.path=one.csv")
    keys = *keys, "privacy.epsilon=1", f"start_from={first.folder}"
    assert any("does not cover its samples" in note for note in run(*keys, "data.path=one.csv").summary["notes"])
    with pytest.raises(InputError, match="forbids taking them"):
        run(*keys, "data.missing=mean", "data.path=two.csv")


def test_a_stream_sits_a_round_out(run):
    result = run(
        "nodes=3",
        "step.size=0.3",
        "data={stream: 'plugins_for_tests:with_gaps', replayable: true}",
        "regret={global_loss: true, allow_disclosure: true}",
    )
    streams = [
        [(a[t : t + 1], y[t : t + 1]) if t % (node + 2) else ([], []) for t in range(40)]
        for node, (a, y) in enumerate(oracle.synthetic(3, 40))
    ]
    losses, played = oracle.learn(streams, RING)
    np.testing.assert_allclose(result.models, played[-1], atol=1e-12)
    kept = [
        tuple(np.concatenate([part for part in parts if len(part)]) for parts in zip(*own, strict=True))
        for own in streams
    ]
    best_loss, best = oracle.static_comparator(kept)
    assert result.summary["regret"]["static"] == pytest.approx(losses.sum() - best_loss)
    assert result.nodes["samples"].tolist() == [20, 26, 30] and np.isnan(result.rounds["loss"][0])
    theirs = [
        sum(
            oracle.logistic(best, a, y)[0] + oracle.L2 / 2 * best @ best
            for own in streams
            for a, y in zip(*own[t], strict=True)
        )
        for t in range(40)
    ]
    np.testing.assert_allclose(result.rounds["static_regret"], np.cumsum(losses.sum(axis=1) - theirs), atol=1e-4)
