"""data.label_delay: a round scores its own samples, and learns from earlier ones."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.learning.algorithms import ALGORITHMS
from helpers.cases import named
from streams_for_tests import rows_of

RING = [oracle.metropolis(nx.cycle_graph(3))]
PLAIN = "nodes=3", "step.size=0.3", "regret.static=false", "regret.allow_disclosure=true"
HOURLY = *PLAIN, "data.time=when", "data.tick=1h", "data.standardize=false", "data.intercept=false"
STOP_SOON, GO_ON = ("checkpoint.wall_seconds=1e-9", "output.block_rounds=3"), "checkpoint.wall_seconds=null"
STREAM = "data.stream=streams_for_tests:stream"
NO_ROWS = np.empty((0, 3)), np.empty(0)


def with_tail(streams, rounds, batch=1):
    """With so many empty rounds after the last sample."""
    return [(own if isinstance(own, list) else oracle.in_batches(own, batch)) + [NO_ROWS] * rounds for own in streams]


def assert_matches(result, losses, played):
    assert result.summary["rounds"] == len(losses)
    np.testing.assert_allclose(result.models, played[-1], rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(result.nodes["average_loss"] * result.nodes["samples"], losses.sum(axis=0), rtol=1e-9)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_learns_late(run, algorithm):
    result = run("nodes=3", "rounds=30", "step.size=0.1", "data.label_delay=4", *named(algorithm))
    assert_matches(result, *oracle.learn(oracle.synthetic(3, 30), RING, algorithm, 0.1, label_delay=4))
    assert result.summary["regret"]["bound"]["value"] is None and result.summary["data"]["label_delay"] == 4


@settings(max_examples=10)
@given(st.integers(1, 25), st.integers(1, 3), st.integers(1, 9))
def test_a_file_goes_on_until_its_last_label_is_learnt(run, write, delay, batch, block):
    features, labels = oracle.table(38)
    words = f"data.label_delay={delay}", f"data.batch={batch}", f"output.block_rounds={block}"
    result = run(*PLAIN, *words, data={"path": write("a.csv", oracle.csv_text(features, labels))})
    streams = with_tail(oracle.dealt(features, labels, 3), delay, batch)
    assert_matches(result, *oracle.learn(streams, RING, label_delay=delay))


def test_one_node_has_the_delayed_score_of_river(run, write):
    from river import evaluate, linear_model, metrics, optim

    features, labels = oracle.table(200)
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    rows = [(dict(enumerate(row)), label > 0) for row, label in zip(features.tolist(), labels.tolist(), strict=True)]
    words = "nodes=1", "step.size=0.1", "loss.l2=0", "data.standardize=false", "data.intercept=false"
    for delay in (0, 1, 7):
        model = linear_model.LogisticRegression(optim.SGD(0.1), intercept_lr=0)
        theirs = evaluate.progressive_val_score(rows, model, metrics.LogLoss(), delay=delay + 1).get()
        ours = run(
            *words, f"data.label_delay={delay}", data={"path": write("a.csv", oracle.csv_text(features, labels))}
        )
        assert ours.average_loss == pytest.approx(theirs, rel=1e-9)


@pytest.mark.parametrize(
    "words",
    [
        ["model={name: mlp, hidden: 4}", "gossip.codec=none"],
        ["model={name: fourier, features: 8}"],
        ["data.passes=3", "data.batch=2"],
        ["gossip.rule=trust", "liars={nodes: [1], attack: labels}", "topology=disconnected"],
        ["loss=softmax", "privacy={epsilon: 1e18, clip: 0.1}", "data.standardize=false", "data.classes=[-1,1]"],
    ],
    ids=lambda words: words[0],
)
def test_a_node_alone_learns_the_same_but_later(run, write, words):
    """So its final model is that of a run without the delay, and its first predictions are those of its start."""
    words = *PLAIN, "topology=disconnected", f"data.path={write('a.csv', oracle.csv_text(*oracle.table()))}", *words
    late = run(
        *words,
        "data.label_delay=5",
        "output.models_every=1",
        *[word for word in STOP_SOON if "epsilon" not in str(words)],
    )
    if late.summary["status"] == "stopped":
        late = dog_mpi.resume(late.folder, GO_ON, progress=False)
    prompt = run(*words)
    assert (
        late.summary["rounds"] == prompt.summary["rounds"] + 5 and late.summary["samples"] == prompt.summary["samples"]
    )
    np.testing.assert_allclose(late.history[5], late.history[1], atol=1e-15)
    assert late.average_loss != pytest.approx(prompt.average_loss, rel=1e-3)
    np.testing.assert_allclose(late.models, prompt.models, atol=1e-7)


@pytest.mark.parametrize("words", [[], ["data.replayable=true"], ["data.batch=2"], ["data.label_delay=12"]], ids=str)
def test_a_stream_also_through_resumes_whose_checkpoints_hold_no_sample(run, words):
    words = *PLAIN, STREAM, "data.label_delay=2", *words
    result, sites = (
        run(*words, *STOP_SOON),
        [(features / [3, 6, 100], labels) for features, labels in map(rows_of, range(3))],
    )
    while result.summary["status"] == "stopped":
        stored = b"".join(one.tobytes() for path in result.folder.rglob("*.npz") for one in np.load(path).values())
        assert not any(value.tobytes() in stored for features, _ in sites for value in features.ravel())
        result = dog_mpi.resume(result.folder, progress=False)
    keys = result.config.data
    assert_matches(
        result, *oracle.learn(with_tail(sites, keys.label_delay, keys.batch), RING, label_delay=keys.label_delay)
    )
    assert np.array_equal(result.models, run(*words).models)


def test_a_stream_that_cannot_repeat_the_awaited_samples_does_not_resume(run):
    stopped = run(*PLAIN, STREAM, "data.label_delay=2", "data.options.shift=2", *STOP_SOON)
    with pytest.raises(InputError, match=r"labels were still awaited.*start_from"):
        dog_mpi.resume(stopped.folder, GO_ON, progress=False)


def hours(count, seed=0):
    """Three sites with none, one or two rows in an hour. All have one in the first and the last hour of a day."""
    random, frames = np.random.default_rng(seed), []
    for site in range(3):
        sizes = np.where(np.isin(np.arange(count) % 24, (0, 23)), 1, random.integers(0, 3, count))
        hour = np.repeat(np.arange(count), sizes)
        features, labels = oracle.table(len(hour), seed=site)
        frames.append(
            pd.DataFrame(features / [3, 6, 100], columns=list("abc")).assign(label=labels, hour=hour, site=site)
        )
    return pd.concat(frames, ignore_index=True)


def saved(frame, name):
    frame = frame.assign(when=pd.Timestamp("2024-03-01") + pd.to_timedelta(frame.hour, "h"))
    for site in range(3):
        frame[frame.site == site].drop(columns=["site", "hour"]).to_csv(f"{name}-{site}.csv", index=False)
    return f"data.path={name}-{{node}}.csv"


def by_hour(frame, rounds):
    rows = [[frame[(frame.site == site) & (frame.hour == hour)] for hour in range(rounds)] for site in range(3)]
    return [[(one[list("abc")].to_numpy(), one.label.to_numpy()) for one in own] for own in rows]


@pytest.mark.parametrize(("delay", "rounds"), [("6h", 6), ("90min", 2), ("3", 3)])
def test_on_a_clock_the_delay_may_be_a_time_which_is_rounded_up(run, delay, rounds):
    frame = hours(24)
    result = run(*HOURLY, saved(frame, "day"), f"data.label_delay={delay}")
    assert_matches(result, *oracle.learn(by_hour(frame, 24 + rounds), RING, label_delay=rounds))


@pytest.mark.parametrize(("delay", "is_live"), [(6, False), (6, True), (30, False), (30, True)])
def test_days_in_turn_give_the_models_of_one_run_and_no_score_profits_from_a_later_label(run, delay, is_live):
    """A live day's file lacks the labels that are not known by midnight, and the next day's repeats those rows."""
    frame, earlier, scored = hours(72), [], np.zeros(3)
    losses, played = oracle.learn(by_hour(frame, 72 + delay), RING, label_delay=delay)
    for day in range(3):
        rows = frame[frame.hour.between(24 * day - delay * is_live, 24 * day + 23)].copy()
        rows.loc[is_live & (rows.hour + delay > 24 * day + 23), "label"] = np.nan
        words = saved(rows, day), f"data.label_delay={delay}", f"output.predictions=out-{day}-{{node}}.csv"
        result = run(*HOURLY, *words, "data.label=label", "data.classes=[-1,1]", *earlier)
        earlier, first, end = [f"start_from={result.folder}"], result.summary["earlier_rounds"], 24 * day + 24
        assert first + result.summary["rounds"] == end + delay * (not is_live)
        np.testing.assert_allclose(result.models, played[first + result.summary["rounds"]], atol=1e-12)
        scored = losses[first : max(first, end - delay * is_live)].sum(axis=0)
        np.testing.assert_allclose(np.nan_to_num(result.nodes["average_loss"] * result.nodes["samples"]), scored)
        predicted = pd.read_csv(f"out-{day}-1.csv")
        assert predicted.row.tolist() == list(range(1, 1 + sum(rows.site == 1))) and predicted.prediction.notna().all()
        assert predicted.label.count() == result.nodes["samples"][1]
        assert any("not scored" in note and "late" in note for note in result.summary["notes"]) == (day > 0)


def test_days_that_stop_with_their_last_row_score_every_row(run):
    frame, words = hours(48), (*HOURLY, "data.label_delay=6", "rounds=24")
    first = run(*words, saved(frame[frame.hour < 24], "a"))
    second = run(*words, saved(frame[frame.hour >= 18], "b"), f"start_from={first.folder}")
    losses, played = oracle.learn(by_hour(frame, 48), RING, label_delay=6)
    assert_matches(second, losses[24:], played)


@pytest.mark.parametrize("earlier_delay", [0, 2])
def test_after_a_shorter_delay_no_scored_row_knows_a_label_that_was_still_to_come(run, earlier_delay):
    frame = hours(48)
    first = run(*HOURLY, saved(frame[frame.hour < 24], "a"), f"data.label_delay={earlier_delay}h")
    second = run(*HOURLY, saved(frame[frame.hour >= 24], "b"), "data.label_delay=6", f"start_from={first.folder}")
    assert second.summary["samples"] == sum(frame.hour > 23 + 6)


def test_the_next_day_cannot_forget_the_delay(run):
    first = run("rounds=9", "data.label_delay=2")
    with pytest.raises(InputError, match=r"give data.label_delay=2 again"):
        run("rounds=9", f"start_from={first.folder}")
    assert run("rounds=9", f"start_from={first.folder}", "data.label_delay=0").summary["data"]["label_delay"] == 0


def test_notes_on_a_shuffle_and_on_labels_that_the_next_day_could_not_bring(run):
    frame = hours(24)
    frame.loc[(frame.hour > 17) & (frame.site > 0), "label"] = np.nan
    assert "set rounds=24" in str(run(*HOURLY, saved(frame, "a"), "data.label_delay=6").summary["notes"])
    assert "shuffles" in str(run("data.path=a-0.csv", "data.split=random", "data.label_delay=6").summary["notes"])


def test_rows_that_the_day_before_has_learnt_are_refused(run):
    frame = hours(48)
    first = run(*HOURLY, saved(frame[frame.hour < 24], "a"), "data.label_delay=6")
    for rows, delay in ((frame[frame.hour >= 23], 6), (frame[frame.hour >= 24], 0)):
        with pytest.raises(InputError, match=r"ran until 2024-03-02 06:00.*data.label_delay=6"):
            run(*HOURLY, saved(rows, "b"), f"data.label_delay={delay}", f"start_from={first.folder}")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("data.label_delay=6h", "needs a data.tick with a unit"),
        ("data.label_delay=-1", "from 0 to 10,000,000 whole rounds"),
        ("data.label_delay=1.5", "whole rounds"),
        ("data.label_delay=1e12", "whole rounds"),
        ("data.label_delay=2 scoring=after-update", "in its own round"),
        ("data.label_delay=40 rounds=40", "no label would be learnt"),
    ],
)
def test_refusals(run, words, message):
    with pytest.raises(InputError, match=message):
        run("nodes=2", *words.split())
    assert not list(Path().glob("run-*"))
