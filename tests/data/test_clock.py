"""Rounds that are ticks of a common clock, and runs that go on from the day before."""

import shutil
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
from dog_mpi.data.columns.timeline import ticks_of
from helpers.launch import TESTS, cli

MIDNIGHT = pd.Timestamp("2024-03-01")
SITES = "nodes=3", "data.path=site-{node}.csv"
HOURLY = "data.time=when", "data.tick=1h"
QUICK = "regret.static=false"
STEP = "step.size=0.3"  # The oracle's.
DISCLOSED = "regret.allow_disclosure=true"


def readings(rows=90, hours=48, seed=0):
    """Site 0 reports ten times as often as site 2, in no order."""
    random = np.random.default_rng(seed)
    features, labels = oracle.table(rows, seed=seed)
    frame = pd.DataFrame(features / [1, 3, 100], columns=list("abc")).assign(label=labels)
    frame.insert(0, "when", MIDNIGHT + pd.to_timedelta(random.integers(1800, 3600 * hours, rows), "s"))
    frame.insert(0, "site", np.append([0, 1, 2], random.choice(3, rows - 3, p=[10 / 15, 4 / 15, 1 / 15])))
    return frame


def save_sites(frame, prefix="site"):
    for site in range(3):
        frame[frame.site == site].drop(columns="site").to_csv(f"{prefix}-{site}.csv", index=False)


def by_the_hour(frame):
    """DOG on a ring, from its equation: the total loss of each round, and the final models."""
    values = frame[list("abc")]
    features = np.column_stack([(values - values.mean()) / values.std(), np.ones(len(frame))])
    hours = (frame.when.dt.floor("h") - frame.when.min().floor("h")) // pd.Timedelta("1h")
    models, losses = np.zeros((3, 4)), np.zeros(hours.max() + 1)
    for hour in range(len(losses)):
        gradients = np.zeros_like(models)
        for site, model in enumerate(models):
            rows = np.flatnonzero((hours == hour) & (frame.site == site))
            for row in rows:
                loss, slope = oracle.logistic(model, features[row], frame.label.iloc[row])
                losses[hour] += loss + oracle.L2 / 2 * model @ model
                gradients[site] += (slope + oracle.L2 * model) / len(rows)
        models = oracle.metropolis(nx.cycle_graph(3)) @ models - 0.3 * gradients
    return losses, models


@settings(max_examples=8)
@given(st.integers(0, 1000), st.integers(3, 120), st.integers(1, 200))
def test_a_round_is_an_hour_for_every_site(run, seed, rows, hours):
    save_sites(frame := readings(rows, hours, seed))
    losses, models = by_the_hour(frame)
    result = run(*SITES, *HOURLY, STEP, QUICK, DISCLOSED, "output.block_rounds=7")
    np.testing.assert_allclose(result.models, models, atol=1e-11)
    assert result.summary["rounds"] == len(losses) and result.average_loss == pytest.approx(losses.sum() / rows)
    assert result.nodes["samples"].tolist() == np.bincount(frame.site).tolist()


def test_one_file_its_shards_and_a_resume_give_the_sites_result(run):
    save_sites(frame := readings())
    frame.to_csv("all.csv", index=False)
    sites = run(*SITES, *HOURLY, DISCLOSED)
    assert "rows were sorted" in " ".join(sites.summary["notes"])
    split = "nodes=3", "data.path=all.csv", "data.split=column", "data.split_column=site", "data.time=when"
    cli(None, "split", *split, "--out", "shards")
    stopped = run(*SITES, *HOURLY, DISCLOSED, "checkpoint.wall_seconds=1e-9", "output.block_rounds=5")
    resumed = dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null", progress=False)
    for result in (run(*split, "data.tick=60min"), run("data.path=shards", "data.tick=3600s"), resumed):
        assert np.array_equal(result.models, sites.models)
    values = frame[list("abc")]
    scaled = np.column_stack([(values - values.mean()) / values.std(), np.ones(len(frame))])
    least, _ = oracle.static_comparator([(scaled, frame.label.to_numpy())])
    assert sites.summary["regret"]["static_comparator_loss"] == pytest.approx(least, rel=1e-7)


def seconds(times):
    return (times - pd.Timestamp("1970-01-01")) // pd.Timedelta("1s")


def in_zones(times):
    zones = ["Asia/Kolkata", "America/Lima", "UTC"] * len(times)
    return [time.tz_localize("UTC").tz_convert(zone).isoformat() for time, zone in zip(times, zones, strict=False)]


@pytest.mark.parametrize(
    ("spell", "words", "suffix"),
    [
        (in_zones, [], "csv"),
        (lambda times: times.dt.strftime("%Y/%m/%d %H:%M:%S"), [], "csv"),
        (lambda times: times.dt.strftime("%d.%m.%Y %H:%M"), ["data.time_format=%d.%m.%Y %H:%M"], "csv"),
        (lambda times: times.dt.strftime("%Y%m%d%H").astype(int), ["data.time_format=%Y%m%d%H"], "parquet"),
        (seconds, [], "csv"),
        (lambda times: 1000 * seconds(times), ["data.tick=3600000"], "csv"),
        (lambda times: times.astype("datetime64[ns]"), [], "parquet"),
        (lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"), [], "parquet"),
    ],
)
def test_time_stamps_in_any_form(run, spell, words, suffix):
    frame = readings()
    getattr(frame.assign(when=spell(frame.when)), f"to_{suffix}")(f"all.{suffix}", index=False)
    split = "nodes=3", f"data.path=all.{suffix}", "data.split=column", "data.split_column=site"
    np.testing.assert_allclose(run(*split, *HOURLY, *words, STEP, QUICK).models, by_the_hour(frame)[1], atol=1e-11)


def test_a_time_on_a_ticks_edge_belongs_to_the_tick_that_begins():
    assert ticks_of(np.arange(-50, 1000) / 10, 0.1).tolist() == list(range(-50, 1000))
    assert ticks_of(1_700_002_800e6 + np.array([-1, 0]), 3600e6).tolist() == [472_222, 472_223]


@pytest.mark.parametrize(
    ("first", "second", "words", "message"),
    [
        ("2024-03-01 10:00", "2024-03-01 11:00Z", HOURLY, "node 1: .*row 1.*mixes dates without a zone and"),
        ("2024-03-01 10:00", "2204-03-01 10:00", HOURLY, "2024-03-01 10:00:00 to 2204.*set rounds="),
        ("01/03/2024", "02/03/2024", HOURLY, "'01/03/2024' is not a time.*data.time_format"),
        ("2024-03-01", "", HOURLY, "node 1: .*'when': the value is missing"),
        ("20240301", "20240302", HOURLY, "does not look like seconds"),
        ("45352.25", "45353.5", HOURLY, "does not look like seconds"),
        ("1709251200000", "1709251300000", HOURLY, "does not look like seconds"),
        ("2024-03-01", "2024-03-02", ["data.time=when", "data.tick=5"], "needs a unit"),
        ("2024-03-01", "2024-03-02", ["data.time=when", "data.tick=1M"], "a length of time"),
        ("2024-03-01", "2024-03-02", ["data.time=when"], "needs data.tick"),
        ("2024-03-01", "2024-03-02", ["data.tick=1h"], "needs data.time"),
        ("2024-03-01", "2024-03-02", [*HOURLY, "data.batch=2"], "leave data.batch"),
    ],
)
def test_a_clock_that_cannot_be_right_is_refused(run, write, first, second, words, message):
    write("site-0.csv", f"when,x,label\n{first},1,0\n")
    write("site-1.csv", f"when,x,label\n{second},2,1\n")
    with pytest.raises(InputError, match=message):
        run("nodes=2", "data.path=site-{node}.csv", *words)


def test_two_days_in_turn_are_one_run_over_both(run):
    frame = readings()
    frame = frame[~frame.when.between("2024-03-01 21:00", "2024-03-02 03:00")]  # The night's rounds count too.
    frame = frame[(frame.site < 2) | (frame.when.dt.day == 1)]  # Site 2 has no row on the second day.
    for prefix, rows in {
        "site": frame,
        **{f"day{day}": rows for day, rows in frame.groupby(frame.when.dt.day)},
    }.items():
        save_sites(rows, prefix)
    words = "nodes=3", *HOURLY, "data.standardize=false", "step={size: 0.3, schedule: inverse-sqrt}", QUICK
    both, first = run(*SITES, *words), run("data.path=day1-{node}.csv", *words)
    second = run("data.path=day2-{node}.csv", f"start_from={first.folder}", *words)
    assert np.array_equal(second.models, both.models)
    assert first.summary["rounds"] + second.summary["rounds"] == both.summary["rounds"]
    with pytest.raises(InputError, match=r"ran until 2024-03-01 2.*begins at 2024-03-01 0"):
        run(*SITES, f"start_from={first.folder}", *words)
    with pytest.raises(InputError, match=r"data\.tick differs"):
        run("data.path=day2-{node}.csv", f"start_from={first.folder}", *words, "data.tick=2h")


@pytest.fixture
def day_one(run, write):
    rows = "".join(
        f"{row},{'uvw'[row % 3]},{'north' if row % 4 else 'south'},{['ill', 'well'][row % 2]}\n" for row in range(24)
    )
    write("one.csv", "x,kind,site,label\n" + rows)
    words = "nodes=2", "algorithm=local", "data.split=column", "data.split_column=site", STEP, QUICK
    first = run("data.path=one.csv", "data.positive=ill", *words)
    return first, (*words, f"start_from={first.folder}")


def test_day_two_keeps_day_ones_scaling_categories_classes_and_sites(run, write, day_one):
    first, words = day_one
    write("two.csv", "LABEL,site,kind,x\nwell,south,w,100\n")
    raw = np.column_stack([np.arange(24), np.eye(3)[np.arange(24) % 3]])
    sample = np.append(([100, 0, 0, 1] - raw.mean(axis=0)) / raw.std(axis=0, ddof=1), 1)
    south = first.models[1]
    expected = [first.models[0], south - 0.3 * (oracle.logistic(south, sample, -1)[1] + oracle.L2 * south)]
    second = run("data.path=two.csv", *words)
    np.testing.assert_allclose(second.models, expected, atol=1e-12)
    assert second.feature_names == first.feature_names and second.summary["data"]["positive"] == "ill"
    cli(None, "split", "data.path=two.csv", *words, "--out", "shards")
    assert np.array_equal(run("data.path=shards", *words[:2], STEP, words[-1]).models, second.models)
    write("two.csv", "x,kind,site,label\n1,new,south,ill\n")
    assert "1 values had a category" in " ".join(run("data.path=two.csv", *words).summary["notes"])


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("x,site,label\n1,south,ill\n", [], "lacks the column 'kind', which the data that the models were trained"),
        ("x,z,kind,site,label\n1,2,u,south,ill\n", [], "has the column 'z'"),
        ("x,kind,site,label\n1,u,south,gone\n", [], "'gone' is not among"),
        ("x,kind,site,label\n1,u,east,ill\n", [], "'east' is not among"),
        ("x,kind,site,label\n1,u,south,ill\n", ["data.drop=x"], "data.drop does not fit.*'x'"),
        ("x,kind,site,label\n1,u,south,ill\n", ["data.label=kind"], "data.label does not fit"),
        ("x,kind,site,label\n1,u,south,ill\n", ["data.positive=well"], "data.positive does not fit"),
    ],
)
def test_a_second_day_that_does_not_fit_is_refused(run, write, day_one, text, words, message):
    with pytest.raises(InputError, match=message):
        run(f"data.path={write('two.csv', text)}", *day_one[1], *words)


def test_a_run_in_the_first_format_gives_its_scaling(run, write):
    shutil.unpack_archive(TESTS / "stored/1.zip")
    features, labels = oracle.table()
    later, signs = oracle.table(rows=8, seed=1)
    result = run(
        "nodes=4", f"data.path={write('two.csv', oracle.csv_text(later, signs))}", "start_from=finished", STEP, QUICK
    )
    scaled = (np.vstack([features, later]) - features.mean(axis=0)) / features.std(axis=0, ddof=1)
    streams = oracle.dealt(scaled, np.append(labels, signs), 4, standardize=False)
    _, played = oracle.learn(streams, [oracle.metropolis(nx.cycle_graph(4))])
    np.testing.assert_allclose(result.models, played[-1], atol=1e-12)
    Path("finished/scaling.npz").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        run("nodes=4", "data.path=two.csv", "start_from=finished")
