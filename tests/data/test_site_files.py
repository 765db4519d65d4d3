"""Sites' files as they are really saved. Each folder in inputs/sites has the same readings as `clean`, or a fault."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dog_mpi
from dog_mpi import InputError
from helpers.launch import TESTS, cli, only_message

SITES = TESTS / "inputs/sites"
CLEAN = [pd.read_csv(SITES / f"clean/{node}.csv", parse_dates=["time"]) for node in (0, 1)]
CLEAN_LOSS = pytest.approx(0.458871, abs=1e-6)
TICKS = "nodes=2", "data.tick=1h", "step.size=0.3", "regret.static=false"
HOURLY = *TICKS, "data.time=time"


def files(folder):
    folder = SITES / folder
    return f"data.path={folder}/{{node}}{next(folder.iterdir()).suffix}"


def saved(frames, suffix="csv", folder="own"):
    Path(folder).mkdir(exist_ok=True)
    for node, frame in enumerate(frames):
        getattr(frame, f"to_{suffix}")(f"{folder}/{node}.{suffix}", index=False)
    return f"data.path={folder}/{{node}}.{suffix}"


def notes(result):
    return "\n".join(result.summary["notes"])


@pytest.mark.parametrize(
    ("folder", "words"),
    [
        ("clean", []),
        ("date-and-time", ["data.time=[date,time]"]),
        ("date-and-time", ["data.time=[time,date]"]),
        ("date-and-time", ["data.time=[time,date]", "data.time_format=%H:%M %Y-%m-%d"]),
        ("hour-24", []),
        ("hour-24", ["data.time_format=%Y-%m-%d %H:%M"]),
        ("two-date-forms", ["data.time_format=%d/%m/%Y %H:%M"]),
        ("am-pm", ["data.time_format=%Y-%m-%d %I:%M %p"]),
        ("period", []),
        ("day-as-number", ["data.tick=1d", "data.time_format=%d%m%Y"]),
        ("dotted-time", ["data.tick=2min", "data.time_format=%H.%M"]),
    ],
)
def test_a_clock_as_sites_write_it(run, folder, words):
    result = run(files(folder), *HOURLY, *words)
    assert (result.summary["rounds"], result.average_loss) == (24, CLEAN_LOSS)


@pytest.mark.parametrize(
    ("folder", "words", "message"),
    [
        ("am-pm", ["data.time_format=%Y-%m-%d %H:%M %p"], "%p needs %I"),
        ("clean", ["data.time_format=%Y-%m-%d %I:%M"], "%I needs %p"),
        ("clean", ["data.time_format=%Y-%M-%d"], "the month is %m"),
        ("clean", ["data.time_format=%Y-%M-%d %H"], "need the month"),
        ("zone-names", [], "node 1: .*'CET' is not read.*offsets"),
        ("dotted-time", ["data.tick=1min"], "all rows fall in one tick.*data.time_format"),
        ("all-empty", [], "no site has a row"),
        ("future-stamp", [], r"node 1: \S*1.csv, data row 24: the clock runs from 2024.* to 2204"),
        ("huge-cell", [], r"node 1: \S*1.csv, data row 6, column 'temp': 1e\+300 is so large"),
        ("date-and-time", ["data.time=[date,date]"], "names a column twice"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(run, folder, words, message):
    with pytest.raises(InputError, match=message):
        run(files(folder), *HOURLY, *words)


@pytest.mark.launcher
def test_a_site_on_another_rank_speaks_for_itself():
    assert "node 1" in (message := only_message(cli(2, files("huge-cell"), *HOURLY, status=2))) and "temp" in message
    assert "1.csv, data row 24" in only_message(cli(2, files("future-stamp"), *HOURLY, status=2))
    assert "3 features" in cli(2, files("first-site-empty"), *HOURLY).stdout
    assert "24 rounds" in cli(2, files("period"), *HOURLY).stdout  # Here pandas has not taught Arrow its types.


def test_without_nodes_all_the_sites_files_are_used_and_a_gap_is_refused(run):
    path = saved([CLEAN[node % 2][node:] for node in range(11)])
    assert run(path).nodes["samples"].tolist() == list(range(24, 13, -1))
    Path("own/3.csv").unlink()
    with pytest.raises(InputError, match=r"4\.csv exists, but \S*3\.csv does not.*set nodes"):
        run(path)
    assert run(path, "nodes=3").nodes["samples"].tolist() == [24, 23, 22]


def test_a_stamp_from_the_past_is_found_too(run):
    early = CLEAN[0].assign(time=CLEAN[0].time.where(CLEAN[0].index != 4, pd.Timestamp("1970-01-01")))
    with pytest.raises(InputError, match=r"node 0: \S*0.csv, data row 5:"):
        run(saved([early, CLEAN[1]]), *HOURLY)


@pytest.fixture(params=["UTC0", "CET-1CEST"])
def any_zone(request, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(os.environ, "TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def test_names_of_zones_are_read_alike_on_every_host(run, any_zone):
    format = "data.time_format=%Y-%m-%d %H:%M %Z"
    with pytest.raises(InputError, match=r"'CET' is not read.*offsets"):
        run(files("zone-names"), *HOURLY, format)
    stamps = [CLEAN[0].time.dt.strftime("%Y-%m-%d %H:%M UTC"), CLEAN[1].time.dt.strftime("%Y-%m-%d %H:%M+00:00")]
    assert (
        run(saved(map(lambda frame, own: frame.assign(time=own), CLEAN, stamps)), *HOURLY, format).average_loss
        == CLEAN_LOSS
    )


def ending_at_24(times):
    """The hours of a day are then 1 to 24."""
    return times - pd.Timedelta("1h"), (times - pd.Timedelta("1h")).dt.hour + 1


def in_numbers(times):
    days, hours = ending_at_24(times)
    return {"hour": hours, "year": days.dt.year, "month": days.dt.month, "day": days.dt.day}


SPELLINGS = {
    "numbers": (in_numbers, None),
    "unnamed numbers": (lambda t: {"a": t.dt.year, "b": t.dt.month, "c": t.dt.day, "d": t.dt.hour * 1.0}, None),
    "a date and an hour": (lambda t: {"date": t.dt.normalize(), "hour": t.dt.hour}, None),
    "a date and a time": (lambda t: {"on": t.dt.date, "at": t.dt.time}, None),
    "short hours": (lambda t: {"on": t.dt.strftime("%Y/%m/%d"), "at": t.dt.hour.astype(str) + ":00"}, None),
    "packed": (lambda t: {"on": t.dt.strftime("%d%m%y").astype(int), "at": t.dt.hour * 100}, "%d%m%y %H%M"),
    "dotted": (lambda t: {"on": t.dt.strftime("%d.%m.%Y"), "at": t.dt.hour + 0.1}, "%d.%m.%Y %H.%M"),
}


@settings(max_examples=20)
@given(st.sampled_from(list(SPELLINGS)), st.sampled_from(["csv", "parquet"]), st.integers(0, 9000))
def test_a_clock_in_several_columns(run, spelling, suffix, hours_later):
    (spell, format), frames = SPELLINGS[spelling], []
    for frame in CLEAN:
        parts = spell(frame.time + pd.Timedelta(hours=hours_later))
        frames.append(frame.drop(columns="time").assign(**parts))
    shutil.rmtree("out", ignore_errors=True)
    words = saved(frames, suffix), *TICKS, "output.predictions=out/{node}.csv"
    result = run(*words, data={"time": list(parts), "time_format": format})
    assert (result.summary["rounds"], result.summary["features"], result.average_loss) == (24, 3, CLEAN_LOSS)
    expected = CLEAN[1].time + pd.Timedelta(hours=hours_later, minutes=10 * (spelling == "dotted"))
    assert pd.read_csv("out/1.csv", parse_dates=["time"]).time.tolist() == expected.tolist()


def test_a_time_of_day_that_may_be_minutes_needs_a_format(run):
    frames = [frame.assign(date=frame.time.dt.date, time=frame.time.dt.hour * 100 + 1000) for frame in CLEAN]
    with pytest.raises(InputError, match=r"data row 1.*set data.time_format"):
        run(saved(frames), *HOURLY, "data.time=[date,time]")


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"date": "2024-11-01", "time": 10.15}, "set data.time_format"),
        ({"when": "2024-11-01 10.15"}, "set data.time_format"),
        ({"year": 2024, "day": 2, "hour": 1}, "leave a unit out"),
        ({"date": "2024-11-01", "minute": 10}, "leave a unit out"),
    ],
)
def test_parts_that_would_be_misplaced_are_refused(run, parts, message):
    with pytest.raises(InputError, match=message):
        run(
            saved([frame.drop(columns="time").assign(**parts) for frame in CLEAN]),
            *HOURLY,
            f"data.time=[{','.join(parts)}]",
        )


@pytest.mark.parametrize(
    ("number", "format", "time"),
    [(2024.10, "%Y.%m", "2024-10-01 00:00:00"), (20241101.1100, "%Y%m%d.%H%M", "2024-11-01 11:00:00")],
)
def test_a_number_gets_its_last_zeros_back(run, number, format, time):
    words = saved([frame.assign(time=number) for frame in CLEAN], "parquet"), f"data.time_format={format}"
    run(*words, *HOURLY, "output.predictions={node}.csv")
    assert set(pd.read_csv("0.csv").time) == {time}


def test_periods_are_times_wherever_they_stand(run):
    monthly = [frame.assign(month=frame.time.dt.to_period("M"), week=frame.time.dt.to_period("W")) for frame in CLEAN]
    assert run(saved(monthly, "parquet"), *HOURLY).average_loss == CLEAN_LOSS
    with pytest.raises(InputError, match=r"periods of W-SUN.*to_timestamp"):
        run(saved(monthly, "parquet"), *HOURLY, "data.time=week")


def test_days_that_summer_time_merges_get_a_note(run):
    assert "two days' rows share a tick" in notes(run(files("local-midnight"), *HOURLY, "data.tick=1d"))
    in_utc = [frame.assign(time=frame.time.dt.tz_localize("UTC") + pd.Timedelta("5h")) for frame in CLEAN]
    assert "summer" not in notes(run(saved(in_utc), *HOURLY, "data.tick=1d"))
    assert "all rows fall in one tick" in notes(run(files("clean"), *HOURLY, "data.tick=1d"))


def test_a_site_with_a_dead_sensor_only_gossips(run):
    result = run(files("dead-sensor"), *HOURLY, "data.missing=drop")
    assert result.nodes["samples"].tolist() == [24, 0] and "only gossiped: node 1" in notes(result)
    assert np.array_equal(result.models, run(saved([CLEAN[0], CLEAN[1][:0]]), *HOURLY).models)
    for suffix, empty in {"parquet": Path("own/1.parquet"), "csv": Path("own/1.csv")}.items():
        words = saved([CLEAN[0], CLEAN[1][:0]], suffix)
        if suffix == "csv":
            empty.write_text("")
        assert np.array_equal(result.models, run(words, *HOURLY).models)
    with pytest.raises(InputError, match=r"no site has a row .* without missing values"):
        run(saved([frame.assign(temp=None) for frame in CLEAN]), *HOURLY, "data.missing=drop")


def test_the_columns_come_from_a_site_that_has_rows(run):
    first, second = (run(files(f"{which}-site-empty"), *HOURLY) for which in ("first", "second"))
    assert first.feature_names == ["temp", "humidity"] and first.average_loss == second.average_loss
    dead = CLEAN[0].assign(temp=None, humidity=None, id=None)
    words = saved([dead, CLEAN[1].assign(id=range(24))]), *HOURLY, "data.missing=drop", "data.test=own/{node}.csv"
    result = run(*words)
    assert result.feature_names == ["temp", "humidity"]
    assert result.summary["test"]["mean_of_nodes"]["loss"] == result.nodes["test_loss"][1]
    stamped = [frame.assign(timestamp=np.arange(24) + 1.7e9) for frame in CLEAN]
    assert run(saved([stamped[0][:2], stamped[1]]), *HOURLY).feature_names == ["temp", "humidity"]


def test_a_mean_that_nobody_knows_is_not_made_up(run):
    words = *HOURLY, "data.standardize=false", "step.size=0.001"
    first = run(files("clean"), *words)
    with pytest.raises(InputError, match="took no means, and 'temp' has no value"):
        run(files("next-day-blank"), *words, "data.missing=mean", f"start_from={first.folder}")


@pytest.mark.parametrize("day_one", ["blank", "stuck"])
@pytest.mark.parametrize("is_recorded", [True, False])  # Release 0.2.0 did not record such columns.
def test_a_column_is_scaled_when_it_first_varies(run, day_one, is_recorded):
    words = *HOURLY, "data.missing=mean"
    first = run(
        saved([one.assign(humidity=7) for one in CLEAN]) if day_one == "stuck" else files("blank-column"), *words
    )
    assert ("no row has a value for humidity" in notes(first)) == (day_one != "stuck")
    if not is_recorded:
        path = first.folder / "preparation.json"
        path.write_text(path.read_text().replace('"unscaled"', '"unknown"'))
    second = run(files("next-day"), *words, f"start_from={first.folder}")
    assert "humidity did not vary" in notes(second) and second.average_loss < 0.7

    days = [[pd.read_csv(SITES / f"{day}/{node}.csv") for node in (0, 1)] for day in ("clean", "next-day")]
    temp, humidity = pd.concat(days[0]).temp, pd.concat(days[1]).humidity
    scaled = [
        pd.concat([one.assign(humidity=humidity.mean()), two]).assign(
            temp=lambda frame: (frame.temp - temp.mean()) / temp.std(),
            humidity=lambda frame: (frame.humidity - humidity.mean()) / humidity.std(),
        )
        for one, two in zip(*days, strict=True)
    ]
    both = run(saved(scaled, folder="both"), *HOURLY, "data.standardize=false", "data.missing=zero")
    np.testing.assert_allclose(second.models, both.models, atol=1e-12)
    later = [frame.assign(time=frame.time + pd.Timedelta("2D"), humidity=frame.humidity * 2) for frame in CLEAN]
    assert "did not vary" not in notes(run(saved(later, folder="later"), *words, f"start_from={second.folder}"))


def test_predictions_join_to_the_sites_own_rows(run):
    frames = [frame.sample(frac=1, random_state=0, ignore_index=True) for frame in CLEAN]
    frames[1].loc[[3, 9], "temp"] = None
    words = *HOURLY, "data.missing=drop", "data.tick=5h", "output.predictions=out/{node}.csv"
    stopped = run(saved(frames), *words, "checkpoint.wall_seconds=1e-9", "output.block_rounds=1")
    dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null", progress=False)
    predictions = pd.read_csv("out/1.csv", parse_dates=["time"])
    assert list(predictions) == ["round", "label", "prediction", "probability", "row", "time"]
    own = frames[1].iloc[predictions.row - 1]
    assert own.time.tolist() == predictions.time.tolist() == sorted(frames[1].dropna().time)
    assert own.label.tolist() == predictions.label.tolist()
    frames[0].to_csv("one.csv", index=False)
    run("nodes=2", "data.path=[one.csv,one.csv]", "data.split=random", "output.predictions=dealt/{node}.csv")
    dealt = pd.concat(pd.read_csv(f"dealt/{node}.csv") for node in (0, 1)).sort_values("row")
    assert dealt.row.tolist() == list(range(1, 49)) and dealt.label.tolist() == 2 * frames[0].label.tolist()


def test_rows_are_numbered_as_pandas_numbers_them(run, write):
    write("a.csv", 'x,note,label\n,,\n1,"two\nlines",10\n,,\n\n,,\n2,,20\n3,,30\n,,\n')
    run("data.path=[a.csv,a.csv]", "data.drop=note", "loss=squared", "output.predictions={node}.csv")
    predictions, table = pd.read_csv("0.csv"), pd.concat([pd.read_csv("a.csv")] * 2)
    assert table.label.iloc[predictions.row - 1].tolist() == predictions.label.tolist() == [10, 20, 30] * 2


def test_the_printout_counts_all_columns():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 2700))).add_prefix("x").assign(label=[0, 1, 0, 1])
    table.to_csv("wide.csv", index=False)
    dropped = ",".join(f"x{place}" for place in range(1200))
    printout = cli(None, "data.path=wide.csv", f"data.drop=[{dropped}]", "regret.static=false").stdout
    assert "(1,500 in all), and an intercept" in printout and "(1,200 in all)" in printout
