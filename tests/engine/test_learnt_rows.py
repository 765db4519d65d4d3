"""`data.validation` with `start_from` never scores rows that an earlier run has learnt from."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi import InputError

FEATURES, LABELS = oracle.table(rows=400)
KEYS = "nodes=2", "step.size=0.1", "regret.static=false"
DISCLOSED = "regret.allow_disclosure=true"  # A site holds out too few rows for a score otherwise.
SHARE = "data.validation=0.25"
PRIVATE = "privacy.epsilon=1", "privacy.allow_repeats=true", "data.standardize=false"


def one_file(name, rows, features=FEATURES, labels=LABELS):
    Path(f"{name}.csv").write_text(oracle.csv_text(features[rows], labels[rows]))
    return f"data.path={name}.csv"


def sites(name, rows, *table):
    for node in range(2):
        one_file(f"{name}-{node}", rows[node::2], *table)
    return f"data.path={name}-{{node}}.csv"


@pytest.fixture(params=[one_file, sites])
def day(request):
    return request.param


@pytest.fixture
def after(run):
    return lambda earlier, *words, **keys: run(*KEYS, SHARE, f"start_from={earlier.folder}", *words, **keys)


def refused(cause):
    return pytest.raises(InputError, match=rf"data\.validation .*{cause}.*data\.test")


def test_the_same_rows_pass_only_if_the_same_ones_were_held_out(run, after, day):
    monday = day("monday", range(80))
    with refused("same rows.*validation=0\\)"):
        after(run(*KEYS, monday), monday)
    first = run(*KEYS, monday, SHARE)
    for other in (
        "seed=1",
        "data.validation=0.3",
        day("turned", range(80)[::-1][1:] if day is sites else range(80)[::-1]),
    ):
        with refused("had"):
            after(first, monday, other)
    for alike in ("data.validation=0.1", "data.missing=drop", day("copy", range(80))):
        assert after(first, monday, alike, DISCLOSED).summary["test"]["source"] == "validation"


def test_keys_that_move_the_sites_rows_are_noticed(run, after):
    features = FEATURES.copy()
    features[:2, 0] = np.nan
    monday = sites("monday", range(80), features)
    with refused("chance"):
        after(run(*KEYS, monday, SHARE, "data.missing=drop"), monday, "data.missing=zero")


def test_new_rows_pass_and_every_run_of_the_chain_counts(run, after, day):
    first = run(*KEYS, monday := day("monday", range(80)))
    second = after(first, day("tuesday", range(80, 160)))
    after(second, wednesday := day("wednesday", range(160, 240)))
    for old in (monday, day("longer", [*range(80), *range(160, 200)])):
        with refused(f"{first.folder} had"):
            after(second, old)
    shutil.rmtree(first.folder)
    with refused("folder is gone"):
        after(second, wednesday)
    shutil.copytree(run(*KEYS, day("other", range(240, 320))).folder, first.folder)
    with refused("folder is gone or has changed"):
        after(second, wednesday)


def test_files_that_are_gone_or_changed_refuse_a_run_but_not_a_resume(run, after, day):
    first, tuesday = run(*KEYS, day("monday", range(80))), day("tuesday", range(80, 160))
    stopped = after(first, tuesday, "output.block_rounds=3", "checkpoint.wall_seconds=1e-9")
    day("monday", range(160, 240))
    with refused("cannot be compared"):
        after(first, tuesday)
    for path in Path().glob("monday*"):
        path.unlink()
    with refused("cannot be compared"):
        after(first, tuesday)
    assert dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null", progress=False).summary["rounds"] == 30


def test_sites_may_follow_one_file(run, after):
    first = run(*KEYS, one_file("public", range(80)))
    second = after(first, sites("new", range(80, 160)))
    with refused("20 of the 20 held-out rows"):
        after(first, sites("old", range(80)))
    with refused("stay at their sites"):
        after(second, one_file("later", range(160, 240)))


def test_a_table_in_memory_must_be_the_same(run, after):
    first = run(*KEYS, SHARE, data=(FEATURES[:80], LABELS[:80]))
    after(first, data=(FEATURES[:80].copy(), LABELS[:80]))
    with refused("cannot be compared"):
        after(first, data=(FEATURES[80:], LABELS[80:]))


@pytest.mark.parametrize("values", [2, 6, 12])
def test_discrete_rows_may_be_equal_by_chance(run, after, values):
    table = np.random.default_rng(0).integers(values, size=(400, 3)).astype(float), LABELS
    rows = list(map(tuple, np.column_stack(table)))
    assert len(set(rows[:300]) & set(rows[300:])) > 5
    first = run(*KEYS, monday := one_file("monday", range(300), *table))
    after(first, one_file("tuesday", range(300, 400), *table))
    for old in [monday, one_file("turned", range(300)[::-1], *table)] + [one_file("both", range(400), *table)] * (
        values > 2
    ):
        with refused("had"):
            after(first, old)


def test_under_privacy_no_row_is_compared(run, after):
    first = run(*KEYS, *PRIVATE, SHARE, monday := sites("monday", range(80)))
    after(first, *PRIVATE, monday)
    for words in (PRIVATE, ()):
        with refused("may not be compared"):
            after(first, *words, sites("tuesday", range(80, 160)))


def test_a_sweep_tunes_on_new_rows_only(run, day):
    first = run(*KEYS, day("monday", range(80)))
    content = {"seeds": 1, "tune": {"steps": [0.01, 0.1], "measure": "test-loss", "seeds": 1}}
    words = "nodes=2", DISCLOSED, f"start_from={first.folder}"
    assert len(dog_mpi.sweep(content, *words, day("tuesday", range(80, 160)), out="new", progress=False).runs()) == 1
    with refused("same rows"):
        dog_mpi.sweep(content, *words, day("monday", range(80)), out="old", progress=False)
