"""The folders that `decentralize` writes. The archive comes from stored/own_loop/make.sh."""

import csv
import html
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import dog_mpi
from dog_mpi import InputError
from dog_mpi.cli import graph, main
from dog_mpi.experiments.report.figures.curves import curve_figures
from dog_mpi.experiments.report.headline import opening_of
from dog_mpi.experiments.report.method_tables import held_out_tables
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report.topics import own_loop, to_target
from dog_mpi.experiments.report_options import ReportOptions
from helpers.launch import TESTS

NODES, ROUNDS, PARAMETERS, STATISTICS = 4, 30, 63, 12
RING_ROUND = 2 * NODES * 4 * (PARAMETERS + STATISTICS)  # In bytes.
LINKS = "--latency", "1ms", "--bandwidth", "1MB/s"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    shutil.unpack_archive(TESTS / "stored/own_loop/0.7.0.zip", folder := tmp_path_factory.mktemp("own_loop"))
    return folder


@pytest.fixture(autouse=True)
def among_the_runs(own_folder, runs):
    for run in runs.iterdir():
        Path(run.name).symlink_to(run)


def column(path, name):
    with Path(path).open() as file:
        return [row[name] for row in csv.DictReader(file)]


def scored(folder, node=None):
    """The held-out loss and accuracy of a stored model, by the script's module written out in NumPy."""
    saved = [np.load(f"{folder}/models/rank-{rank}.npz") for rank in range(NODES) if node in (None, rank)]
    model, buffers = (np.mean([one[name][0] for one in saved], axis=0) for name in ("models", "buffers"))
    first, bias, scale, shift, last, last_bias = np.split(model, [24, 30, 36, 42, 60])
    features = np.sin(np.arange(40_000, 40_200.0) ** 2).reshape(-1, 4)
    hidden = (features @ first.reshape(6, 4).T + bias - buffers[:6]) / np.sqrt(buffers[6:12] + 1e-5)
    scores, labels = np.tanh(hidden * scale + shift) @ last.reshape(3, 6).T + last_bias, features[:, :3].argmax(axis=1)
    losses = np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(50), labels]
    return losses.mean(), np.mean(scores.argmax(axis=1) == labels)


def of_nodes(folder):
    return np.array([scored(folder, node) for node in range(NODES)]).T


def study_of(*folders, **options):
    (study,) = read_studies(list(map(Path, folders)), ReportOptions(**options))
    return study


def test_a_run_opens_with_the_scores_of_its_models():
    result, (losses, accuracies) = dog_mpi.load("dog"), of_nodes("dog")
    test = result.summary["test"]
    assert test["mean_of_nodes"] == pytest.approx({"loss": losses.mean(), "accuracy": accuracies.mean()}, rel=1e-5)
    assert test["worst_node"] == pytest.approx({"loss": losses.max(), "accuracy": accuracies.min()}, rel=1e-5)
    assert test["mean_model"] == pytest.approx({"loss": scored("dog")[0]}, rel=1e-5)
    assert result.models.shape == (NODES, PARAMETERS) and result.summary["samples"] == NODES * ROUNDS * 8
    assert result.average_loss == pytest.approx(result.rounds["loss"].mean())
    sends = [dog_mpi.load(name).summary["sends"] for name in ("dog", "cog", "local", "wide-tracking-on-2")]
    assert sends == ["models", "updates", "nothing", "update sums"]


def test_plots_show_what_was_recorded():
    result = dog_mpi.load("dog")
    x, y = result.plot("mean-model-test-loss", "bytes", ax=Figure().subplots()).lines[0].get_data()
    assert x.tolist() == [round * RING_ROUND for round in (10, 20, 30)] and y[-1] == pytest.approx(
        scored("dog")[0], 1e-5
    )
    _, y = result.plot(window=5, ax=Figure().subplots()).lines[0].get_data()
    assert y[-1] == pytest.approx(result.rounds["loss"][-5:].mean())
    for folder, measure, needs in (("dog", "regret", "a run of the engine"), ("wide-dog-on-4", "loss", "node.record")):
        with pytest.raises(InputError, match=f"which needs {needs}"):
            dog_mpi.load(folder).plot(measure)


@pytest.mark.slow
def test_a_report_gives_the_difference_over_the_seeds():
    folders = "dog", "dog-seed-1", "local", "local-seed-1"
    assert not main(["report", *folders, "--measure", "test-loss", "--x", "bytes", "--out", "report"])
    text = html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", Path("report/report.html").read_text(), flags=re.S))
    ours, theirs = np.reshape([of_nodes(folder)[0].mean() for folder in folders], (2, 2))
    low, high = stats.ttest_rel(ours, theirs).confidence_interval()
    assert (
        f"dog had a held-out loss of {ours.mean():#.4g}, and sent {ROUNDS * RING_ROUND // 1000} kB. The baseline, "
        f"local, had {theirs.mean():#.4g}. The difference is {np.mean(ours - theirs):+.3g} (95% interval {low:+.3g} "
        f"to {high:+.3g}, over 2 seeds)."
    ) in text
    training = [np.array(column(f"{folder}/rounds.csv", "loss"), float).mean() for folder in folders[:2]]
    assert f"dog had a mean training loss of {np.mean(training):#.4g}" in text
    assert not re.search(r"regret|\bsites?\b|gradient|stretches of rounds|data\.|step\.|began with|optimizers", text)
    figure = "report/figures/test-loss-bytes.csv"
    assert list(map(float, column(figure, "model_bytes")[:3])) == [round * RING_ROUND for round in (10, 20, 30)]
    assert float(column(figure, "held-out loss")[2]) == pytest.approx(ours.mean(), rel=1e-5)


def test_every_recorded_score_is_drawn_against_every_axis():
    names = {figure.name for figure in curve_figures(study_of("cog"))}
    axes = "", "-bytes", "-seconds", "-simulated-seconds"
    assert names >= {score + x for score in ("test-accuracy", "test-loss", "mean-model-test-loss") for x in axes}


def test_one_seeds_training_loss_gives_no_verdict():
    headline, sentences = opening_of(study := study_of("dog-only-loss", "local-only-loss"))
    assert headline.startswith("By mean training loss, talking came out ahead") and "give no interval" in headline
    assert "fitting its own data" in sentences[-1] and not list(own_loop.warnings(study))


def test_runs_without_records_show_their_bytes():
    headline, sentences = opening_of(study_of("wide-dog-on-4"))
    assert "no run recorded" in headline
    assert sentences == [f"dog sent {ROUNDS * (RING_ROUND + 2 * NODES * 4 * 13_000) / 1e6:.3g} MB in 30 rounds."]


@pytest.mark.parametrize(
    ("other", "is_compared", "warning"),
    [
        ("wider", False, "only within a setting"),
        ("other-frozen", False, "only within a setting"),
        ("liar", False, "only within a setting"),
        ("larger-batch", False, "different numbers of samples"),
        ("scored-earlier", False, "last held-out scores in different rounds"),
        ("not-finite", False, "not finite"),
        ("slower", True, "optimizers differ"),
        ("other-start", True, "began with different parameters"),
    ],
)
def test_unlike_runs_are_never_compared_in_silence(other, is_compared, warning):
    study = study_of("local", other, measure=["test-loss"])
    (table,), (found,) = held_out_tables(study), own_loop.warnings(study)
    assert opening_of(study).headline.startswith("By held-out loss") == bool(table.bold) == is_compared
    assert warning in found


@pytest.mark.parametrize(("other", "is_ranked"), [("dog", True), ("scored-oftener", False)])
def test_only_runs_that_score_in_the_same_rounds_race_to_a_target(other, is_ranked):
    study = study_of("local", other, measure=["test-loss"], target="0.5")
    assert ("needed the fewest" in to_target.target_sentences(study)[-1]) == is_ranked
    assert any("scored in different rounds" in warning for warning in own_loop.warnings(study)) != is_ranked


def test_the_engines_runs_stand_apart(run):
    alone = run("nodes=4", "rounds=30", "algorithm=local").folder
    of_engine, own = read_studies([Path("dog"), alone])
    assert [one.folder for one in of_engine.runs] == [alone] and own.title == "dog: your own loop"
    assert opening_of(own).headline == f"dog had a held-out accuracy of {100 * of_nodes('dog')[1].mean():#.4g}%."


@pytest.mark.parametrize(
    ("real", "words"),
    [
        ("cog", "wide-cog-on-2"),
        ("cog", "wide-tracking-on-2 algorithm=cog"),
        ("dog", "wide-cog-on-2 algorithm=dog"),
        ("tracking", "wide-tracking-on-2"),
    ],
)
def test_a_projection_gives_the_bytes_of_a_real_run(capsys, monkeypatch, real, words):
    monkeypatch.setattr(graph, "in_bytes", str)  # With all digits.
    assert not main(["project", *words.split(), "--ranks", "4", "--ranks-per-host", "2", *LINKS])
    sent = dog_mpi.load(f"wide-{real}-on-4").traffic
    sizes, crosses = sent["bytes"] * (sent["purpose"] == "models"), sent["sender"] // 2 != sent["receiver"] // 2
    found = re.findall(r"between \w+ +(\d+)\n", capsys.readouterr().out)
    assert list(map(int, found)) == [sizes.sum(), sizes[crosses].sum()]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("graph dog/config.yaml", "give its folder to `project`"),
        ("project dog", "give --latency and --bandwidth;"),
        ("project dog nodes=8 --ranks 4", "each rank is one node"),
        ("project dog model.name=mlp", "cannot change your own loop"),
    ],
)
def test_what_cannot_be_projected_is_refused(capsys, words, message):
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err


def test_what_needs_the_script_is_refused():
    result = dog_mpi.load("dog")
    for call, advice in (
        (result.module, "model=that_module"),
        (lambda: result.predict(np.zeros((1, 4))), "model=your_module"),
        (lambda: dog_mpi.resume("dog"), "node.load_state_dict"),
        (lambda: dog_mpi.run(start_from="dog"), "a run of your own loop"),
        (lambda: dog_mpi.run("dog/config.yaml"), "only that script has the module"),
    ):
        with pytest.raises(InputError, match=advice):
            call()


def test_methods_are_named_by_what_sets_them_apart():
    assert study_of("wide-cog-on-4", "wide-tracking-on-4").methods == ["cog", "tracking, one-peer-exponential"]
    assert sorted(study_of("dog", "slower").methods) == ["dog, AdamW(lr=0.01)", "dog, AdamW(lr=0.03)"]


def test_settings_name_the_class_and_size_of_what_was_trained():
    names = [setting.name for setting in study_of("dog", "other-frozen", "wider").settings]
    assert sorted(names) == [
        f"Sequential of {end}" for end in ("63 parameters (version 1)", "63 parameters (version 2)", "73 parameters")
    ]


def test_module_holds_a_stored_model():
    pytest.importorskip("torch")
    from own_loop_to_store import build, held_out

    given = build(seed=5)
    before, result = held_out(given), dog_mpi.load("dog", model=given)
    for node in (None, 2):
        module = result.module(node)
        assert not module.training and held_out(module) == pytest.approx(scored("dog", node), rel=1e-5)
    assert held_out(given) == before
    for other, message in ((build(width=7), "the run trained a Sequential"), (build(frozen=1), "frozen parameters")):
        with pytest.raises(InputError, match=message):
            dog_mpi.load("dog", model=other).module()
