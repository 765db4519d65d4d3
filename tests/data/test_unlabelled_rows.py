"""A row without a label keeps its round, gets a prediction, and is neither scored nor learnt."""

import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.cli.printout import describe_run
from helpers.launch import TESTS
from streams_for_tests import lacks_label, rows_of

RING = [oracle.metropolis(nx.cycle_graph(3))]
PLAIN = "nodes=3", "step.size=0.3", "regret.allow_disclosure=true"
SITES = "data.path=site-{node}.csv"


def labelled_batches(stream, batch=1):
    return [(a[~np.isnan(y)], y[~np.isnan(y)]) for a, y in oracle.in_batches(stream, batch)]


def assert_predicted(pattern, streams, played, batch=1):
    for node, (features, labels) in enumerate(streams):
        found, rounds = pd.read_csv(pattern.format(node=node)), np.arange(len(labels)) // batch
        assert found["round"].tolist() == (rounds + 1).tolist()
        np.testing.assert_array_equal(found.label, labels)
        np.testing.assert_allclose(found.probability, expit((played[rounds, node] * features).sum(axis=1)))


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(1, 3), st.sampled_from(["error", "drop", "mean"]), st.sampled_from(["", "NA"]))
def test_any_rows_of_a_file_may_lack_their_labels(run, write, seed, batch, missing, word):
    features, labels = oracle.table(40)
    labels[4:][np.random.default_rng(seed).random(36) < 0.4] = np.nan
    path, out = write("a.csv", oracle.csv_text(features, labels).replace("nan", word)), f"{seed}-{{node}}.csv"
    words = f"data.batch={batch}", f"data.missing={missing}", f"output.predictions={batch}{missing}{word}/{out}"
    result, streams = (
        run(*PLAIN, *words, "output.block_rounds=4", "data.label=label", data={"path": path}),
        oracle.dealt(features, labels, 3),
    )
    losses, played = oracle.learn([labelled_batches(own, batch) for own in streams], RING)
    np.testing.assert_allclose(result.models, played[-1], atol=1e-12)
    known = [(a[~np.isnan(y)], y[~np.isnan(y)]) for a, y in streams]
    assert result.nodes["samples"].tolist() == [len(y) for _, y in known]
    assert result.summary["data"]["unlabelled_rows"] == np.isnan(labels).sum()
    assert result.summary["regret"]["static"] == pytest.approx(
        losses.sum() - oracle.static_comparator(known)[0], abs=1e-5
    )
    assert_predicted(result.config.output.predictions, streams, played, batch)


def test_a_stream_yields_none_for_a_label(run):
    streams = [(features / [3, 6, 100], labels) for features, labels in map(rows_of, range(3))]
    for node, (_, labels) in enumerate(streams):
        labels[lacks_label(node, np.arange(len(labels)))] = np.nan
    words = "data.stream=streams_for_tests:stream", "data.options.gaps=true", "output.predictions=out-{node}.csv"
    result = run(*PLAIN, *words, "data.batch=3", "output.block_rounds=2")
    _, played = oracle.learn([labelled_batches(own, 3) for own in streams], RING)
    np.testing.assert_allclose(result.models, played[-1], atol=1e-12)
    assert_predicted("out-{node}.csv", streams, played, 3)


def save_sites(labels_of, rows=45):
    for site in range(3):
        features, labels = oracle.table(rows, seed=site)
        frame = pd.DataFrame(features, columns=list("abc")).assign(label=labels_of(features, labels))
        frame.to_csv(f"site-{site}.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("words", "labels_of"),
    [
        ([], lambda features, labels: labels),
        (["loss=squared"], lambda features, labels: features[:, 1] + labels),
        (["loss=softmax", "model=mlp", "data.classes=[a,b,c]"], lambda _, labels: np.resize(list("abc"), len(labels))),
        (["loss.class_weights=balanced"], lambda features, labels: labels),
    ],
    ids=["logistic", "squared", "mlp", "balanced"],
)
def test_a_day_without_any_label_is_predicted_by_the_models_of_the_day_before(run, words, labels_of):
    save_sites(labels_of)
    monday = run(SITES, *words, "topology=disconnected")
    frame = save_sites(lambda features, labels: "", rows=25)
    words = *words, "topology=disconnected", f"start_from={monday.folder}", "output.predictions=out-{node}.csv"
    tuesday = run(SITES, *words)
    assert np.array_equal(tuesday.models, monday.models)
    found, expected = pd.read_csv("out-2.csv").prediction, monday.predict(frame[list("abc")], node=2)
    assert found.tolist() == (pytest.approx(expected) if "loss=squared" in words else expected.tolist())
    assert (tuesday.summary["rounds"], tuesday.summary["samples"], tuesday.summary["average_loss"]) == (25, 0, None)
    assert tuesday.summary["regret"]["against_final_mean"] is None
    assert "75 rows had no label" in describe_run(tuesday.summary, tuesday.folder)
    save_sites(labels_of)
    assert run(SITES, *words[:-2], f"start_from={tuesday.folder}").average_loss < monday.average_loss


def test_a_first_day_without_labels_needs_its_label_named(run):
    frame = save_sites(lambda features, labels: "")
    for site in range(3):
        frame.rename(columns={"label": "tomorrow"}).to_csv(f"site-{site}.csv", index=False)
    with pytest.raises(InputError, match=r"the column 'tomorrow' is mostly empty; set data.label"):
        run(SITES, "loss=squared")
    with pytest.raises(InputError, match=r"'tomorrow' has no value; .* data.classes"):
        run(SITES, "data.label=tomorrow")
    assert not run(SITES, "data.label=tomorrow", "loss=squared").models.any()


def test_passes_and_a_validation_share_leave_out_the_unlabelled_rows(run, write):
    features, labels = oracle.table(90)
    labels[::4] = np.nan
    words = "data.passes=2", "data.validation=0.3", "output.test_every=7", "output.predictions=out-{node}.csv"
    result = run(*PLAIN, *words, data={"path": write("a.csv", oracle.csv_text(features, labels))})
    played = pd.concat([pd.read_csv(f"out-{node}.csv") for node in range(3)])
    assert len(played) == 2 * 63 and played.label.count() == result.summary["samples"]
    held_out = np.setdiff1d(np.flatnonzero(~np.isnan(labels)), played.row - 1)
    hits = result.predict(features[held_out]) == labels[held_out]
    assert result.summary["test"]["mean_model"]["accuracy"] == pytest.approx(hits.mean())


def test_wide_sparse_rows_on_a_clock_or_not(run, write):
    from scipy import sparse

    features, labels = sparse.random(60, 200, 0.05, random_state=0).toarray(), oracle.table()[1]
    labels[5::4] = np.nan
    lines = [
        "{"
        + ", ".join([*(f"{at} {row[at]}" for at in np.flatnonzero(row)), f"200 {number // 3}", f"201 {label}"])
        + "}"
        for number, (row, label) in enumerate(zip(features, labels, strict=True))
    ]
    names = "".join(f"@attribute {name} numeric\n" for name in [*(f"x{at}" for at in range(200)), "when", "label"])
    write("a.arff", f"@relation a\n{names}@data\n" + "\n".join(lines).replace("nan", "?"))
    streams = [labelled_batches(own) for own in oracle.dealt(features, labels, 3, standardize=False)]
    for words in (["data.drop=when"], ["data.time=when", "data.tick=1"]):
        result = run(*PLAIN, "data.path=a.arff", "data.standardize=false", "algorithm=local", *words)
        np.testing.assert_allclose(result.models, oracle.learn(streams, RING, "local")[1][-1], atol=1e-12)


def test_what_still_counts_as_a_missing_value(run, write):
    features, labels = oracle.table()
    whole = write("whole.csv", oracle.csv_text(features, labels))
    regions = write("regions.csv", oracle.csv_text(features, np.resize(["EU", "AS", "NA"], 60)))
    labels[7] = np.nan
    blank = write("blank.csv", oracle.csv_text(features, labels))
    private = "privacy.epsilon=1", "data.standardize=false"
    for words, message in {
        (f"data.path={blank}", "data.keep_unlabelled=false"): "data row 8, column 'label': the value is missing",
        (f"data.path={whole}", f"data.test={blank}"): "data row 8, column 'label': the value is missing",
        (f"data.path={blank}", *private): "cannot hold if a row without a label",
        (f"data.path={regions}", "loss=softmax"): "'NA' may be a class or no label; list the classes in data.classes",
        ("data.stream=streams_for_tests:stream", "data.options.gaps=true", private[0]): "the label None",
    }.items():
        with pytest.raises(InputError, match=message):
            run("nodes=3", *words)
    dropped = run(*PLAIN, f"data.path={blank}", "data.keep_unlabelled=false", "data.missing=mean")
    streams = oracle.dealt(np.delete(features, 7, axis=0), np.delete(labels, 7), 3)
    np.testing.assert_allclose(dropped.models, oracle.learn(streams, RING)[1][-1], atol=1e-12)


@pytest.mark.parametrize("release", ["0.6.0", "0.7.0"])
def test_stored_shards_and_checkpoints_go_on_as_they_began(run, release):
    """Release 0.6.0 dropped the rows without a label. The archives come from stored/unlabelled/make.sh."""
    shutil.unpack_archive(TESTS / f"stored/unlabelled/{release}.zip")
    features, labels = oracle.table()
    labels[::7] = np.nan
    kept = ~np.isnan(labels) | (release != "0.6.0")
    _, played = oracle.learn([labelled_batches(own) for own in oracle.dealt(features[kept], labels[kept], 3)], RING)
    resumed = dog_mpi.resume("stopped", "data.path=a.csv", "checkpoint.wall_seconds=null", progress=False)
    assert resumed.summary["timing"]["from_round"] > 1
    for result in (resumed, run(*PLAIN, "data.path=shards")):
        np.testing.assert_allclose(result.models, played[-1], atol=1e-12)
