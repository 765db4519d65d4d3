"""`data.passes` and `data.validation`: which rows are learnt from, in which rounds, and which are held out."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
import oracle.rows
from dog_mpi import InputError
from dog_mpi.config.load import load_config
from dog_mpi.config.resolve import resolve
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.shards.staging import make_shards
from dog_mpi.data.streams.node_rows import SORTED_AT_ONCE, NodeRows
from dog_mpi.data.streams.passes import MultiPassStream
from dog_mpi.data.streams.stored import StoredStream
from dog_mpi.data.validation import held_out_rows, training_rows
from oracle.rows import Files

SITES = [13, 2, 7]


@pytest.mark.parametrize(
    ("lengths", "sparse", "standardize", "batch", "passes", "share", "rounds"),
    [
        (None, False, True, 1, 3, 0, None),
        (None, False, True, 4, 1, 0.3, None),
        (SITES, False, True, 3, 3, 0.2, 9),
        (SITES, True, False, 2, 2, 0.4, None),
        pytest.param(SITES, False, True, 20, 4, 0, None, marks=pytest.mark.slow),
        pytest.param(None, True, True, 3, 2, 0.2, None, marks=pytest.mark.slow),
        pytest.param(None, True, False, 1, 1, 0.5, None, marks=pytest.mark.slow),
    ],
)
def test_a_run_is_the_oracles(run, lengths, sparse, standardize, batch, passes, share, rounds):
    files, keys = Files(lengths, sparse).written(), {"standardize": standardize, "batch": batch, "passes": passes}
    words = "seed=5", "step.size=0.1", "output.predictions={node}.csv", "output.block_rounds=5"
    words += ("regret.allow_disclosure=true",)
    result = run(*files.words, *words, rounds=rounds, data=keys | {"validation": share})
    training, held_out = oracle.rows.divided(files.rows, share, 5)
    played = [own[:rounds] for own in oracle.rows.played(training, batch, passes, 5)]
    features, labels = np.column_stack([files.features, np.ones(len(files.labels))]), files.labels
    if standardize:
        features = oracle.rows.standardized(files.features, training)
    losses, models = oracle.rows.learn(features, labels, played, step=0.1)
    np.testing.assert_allclose(result.models, models[-1], rtol=1e-9, atol=1e-12)
    assert result.summary["total_loss"] == pytest.approx(losses.sum(), rel=1e-9)
    seen = [row for own in played for rows in own for row in rows]
    best, _ = oracle.static_comparator([(features[seen], labels[seen])])
    assert result.summary["regret"]["static_comparator_loss"] == pytest.approx(best, rel=1e-6)
    for node, own in enumerate(played):
        expected = [[round, row - files.firsts[node] + 1] for round, rows in enumerate(own, 1) for row in rows]
        assert pd.read_csv(f"{node}.csv")[["round", "row"]].to_numpy().tolist() == expected
    for node, model in enumerate(models[-1] if share else []):
        rows = held_out[node] if lengths else np.concatenate(held_out)
        each = [oracle.logistic(model, features[row], labels[row])[0] for row in rows] or [np.nan]
        loss = np.mean(each) + oracle.L2 / 2 * model @ model
        assert result.nodes["test_loss"][node] == pytest.approx(loss, nan_ok=True)
    assert (result.summary["test"] or {"rows": 0})["rows"] == sum(map(len, held_out))


def test_the_shuffles_never_change():
    rows = NodeRows(np.array([0]), np.array([8]))
    assert rows.shuffled(np.array([3]), 7, 32, 1).tolist() == [4, 5, 6, 3, 7, 1, 0, 2]
    assert held_out_rows(rows, np.array([3]), 0.4, 7).joined().tolist() == [5, 6, 7]


def test_long_and_short_nodes_are_shuffled_as_each_would_be_alone():
    lengths = np.array([3, SORTED_AT_ONCE - 1, 0, 5, SORTED_AT_ONCE + 9, 2, 0])
    rows, nodes = NodeRows(lengths.cumsum() - lengths, lengths), np.array([9, 4, 0, 7, 1, 2, 3])
    alone = (
        oracle.rows.shuffled(range(first, first + length), 1, 32, node, 6)
        for first, length, node in zip(rows.starts, lengths, nodes, strict=True)
    )
    assert rows.shuffled(nodes, 1, 32, 6).tolist() == [row for own in alone for row in own]


def test_any_rounds_of_any_nodes_can_be_read_in_any_order(write):
    path = write("a.csv", oracle.csv_text(np.arange(40.0)[:, None], np.arange(40) % 2))
    shards = Shards(Path("shards"), make_shards(Path("shards"), load_config(None, [f"data.path={path}"]).data, 1, 0))

    @given(
        st.lists(st.integers(0, 9), min_size=1, max_size=4).filter(any),
        st.integers(1, 5),
        st.sampled_from([0, 0.1, 0.5, 0.9]),
        st.randoms(use_true_random=False),
    )
    def check(lengths, batch, share, random):
        lengths, nodes = np.array(lengths), np.arange(len(lengths))
        whole = NodeRows(lengths.cumsum() - lengths, lengths)
        own_rows = [part.tolist() for part in np.split(whole.joined(), whole.starts[1:])]
        played = oracle.rows.played(oracle.rows.divided(own_rows, share, 2)[0], batch, 4, 2)
        rows, rounds = training_rows(whole, held_out_rows(whole, nodes, share, 2)), len(played[0])
        stream = MultiPassStream(
            StoredStream(shards, nodes, rows, Labels("numbers"), Scaling(), batch), rounds // 4, 4, 2
        )
        for _ in range(4):
            (first, end), (low, high) = (sorted(random.sample(range(size + 1), 2)) for size in (rounds, len(nodes)))
            samples = stream.read_rounds(first, end - first, slice(low, high))
            for own, features, bounds in zip(played[low:high], samples.features, samples.bounds, strict=True):
                assert [part.tolist() for part in np.split(features[:, 0], bounds)[1:-1]] == own[first:end]

    check()


def test_the_summary_says_when_samples_were_seen_before(run):
    words = *Files().written().words, "data.batch=4", "regret.static=false"
    once, begun, twice = run(*words), run(*words, "data.passes=2", "rounds=3"), run(*words, "data.passes=2")
    np.testing.assert_allclose(begun.models, once.models, rtol=1e-13)
    assert [one.summary["data"].get("scores_seen_samples") for one in (once, begun, twice)] == [None, False, True]
    notes = [[note[:15] for note in one.summary["notes"] if "seen before" in note] for one in (once, begun, twice)]
    assert notes == [[], [], ["from round 4 on"]]


def test_balanced_weights_count_each_training_row_once(run):
    files = Files().written()
    training = np.concatenate(oracle.rows.divided(files.rows, 0.3, 0)[0])
    weights = {f"{label:g}": len(training) / 2 / (files.labels[training] == label).sum() for label in (-1, 1)}
    words = *files.words, "data.passes=1000000", "rounds=20", "data.validation=0.3", "regret.static=false"
    balanced, given = (run(*words, loss={"class_weights": one}) for one in ("balanced", weights))
    assert np.array_equal(balanced.models, given.models)


@pytest.mark.slow
def test_dynamic_and_global_regret_see_the_samples_that_were_played(run):
    files = Files(SITES).written()
    played, features = oracle.rows.played(files.rows, 4, 3, 0), oracle.rows.standardized(files.features, files.rows)
    np.save("path.npy", path := np.random.default_rng(0).normal(size=(12, 4)))
    regret = {"comparator": "path.npy", "global_loss": True, "allow_disclosure": True}
    result = run(*files.words, "data.batch=4", "data.passes=3", "step.size=0.3", regret=regret)

    def total(models):
        pairs = ((models[round], row) for own in played for round, rows in enumerate(own) for row in rows)
        return sum(oracle.logistic(x, features[row], files.labels[row])[0] + oracle.L2 / 2 * x @ x for x, row in pairs)

    facts, models = result.summary["regret"], oracle.rows.learn(features, files.labels, played)[1]
    assert facts["given_comparator_loss"] == pytest.approx(total(path))
    worst = max(total(models[:, node]) for node in range(3))
    assert facts["global_worst"] + facts["static_comparator_loss"] == pytest.approx(worst)


@pytest.mark.slow
def test_shards_and_a_run_that_starts_from_another(run):
    files = Files().written()
    make_shards(Path("shards"), load_config(None, files.words).data, 3, 0)
    words = "nodes=3", "data.path=shards", "data.passes=2", "data.validation=0.3", "step.size=0.3"
    first = run(*words)
    second = run(*words, f"start_from={first.folder}")
    training = oracle.rows.divided(files.rows, 0.3, 0)[0]
    played = [own * 2 for own in oracle.rows.played(training, 1, 2, 0)]
    models = oracle.rows.learn(oracle.rows.standardized(files.features, training), files.labels, played)[1]
    np.testing.assert_allclose(second.models, models[-1], rtol=1e-9)


def test_a_share_that_holds_out_no_row_is_refused(run):
    with pytest.raises(InputError, match="holds out no row, since no node has more than 11 rows"):
        run(*Files().written().words, "data.validation=0.04")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("data.passes=2", "data.passes needs data from files"),
        ("data.passes=2 data.stream=a:b", "data.passes needs data from files"),
        ("data.passes=2 data.path=a data.time=t data.tick=1h", "a row is played once"),
        ("data.validation=0.1 data.source=drift", "data.validation needs data from files"),
        ("data.validation=0.1 data.path=a data.test=b", "one held-out set"),
        ("data.validation=0.1 data.path=a data.time=t data.tick=1h", "just before and after"),
        ("data.validation=0.1 data.path=a privacy.report_losses=false", "data.validation reports losses"),
    ],
)
def test_what_makes_no_sense_is_refused(words, message):
    with pytest.raises(InputError, match=message):
        resolve(load_config(None, words.split()))
