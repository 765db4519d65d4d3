"""Sites with a wild value or another unit. benchmarks/faulty_sites.py measures the check on many seeds."""

import re
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

import dog_mpi
import oracle
from dog_mpi.data.survey import _survey
from dog_mpi.data.survey.cells import Cells
from dog_mpi.errors import DivergedError, InputError
from helpers.launch import TESTS

FAULTS = {
    "cell": ("temp", lambda values: np.append(values[:-1], -9999), "has a wild value in 'temp';"),
    "cells": ("use", lambda values: np.append(values[:-3], [99999, 1e20, -3e5]), "has a wild value in 'use';"),
    "zero": ("air", lambda values: np.append(values[:-1], 0), "has a wild value in 'air';"),
    "slip": ("air", lambda values: np.append(values[:-1], 1300), "has a wild value in 'air';"),
    "code": ("use", lambda values: np.append(values[:-15], [-999] * 15), "has a wild value in 'use';"),
    "stuck": ("temp", lambda values: 0 * values - 9999, "has a wild value in 'temp';"),
    "kelvin": ("temp", lambda values: values + 273.15, "seems to have another unit.* in 'temp'"),
    "fahrenheit": ("temp", lambda values: values * 1.8 + 32, "seems to have another unit.* in 'temp'"),
    "milli": ("use", lambda values: values * 1000, "seems to have another unit.* in 'use'"),
    "kilo": ("use", lambda values: values / 1000, "seems to have another unit.* in 'use'"),
    "label": ("y", lambda values: np.append(9999, values[1:]), "has a wild value in the label 'y'"),
    "label's unit": ("y", lambda values: values * 1000, "seems to have another unit.* in the label 'y'"),
}


def site(random, rows=60):
    columns = {"temp": random.normal(21, 2, rows), "use": random.lognormal(size=rows), "y": random.normal(size=rows)}
    return pd.DataFrame(columns).assign(air=random.normal(1013, 6, rows))


@pytest.fixture
def notes(run):
    """A run's folder and its notes on faults, with a fault at some of the sites."""
    random = np.random.default_rng(0)

    def notes(*words, fault=None, at=(2,), tables=4):
        tables = [site(random) for _ in range(tables)] if isinstance(tables, int) else tables
        for node, table in enumerate(tables):
            if fault and node in at:
                column, spoil, _ = FAULTS[fault]
                table[column] = spoil(table[column].to_numpy())
            table.to_csv(f"{node}.csv", index=False)
        keys = f"nodes={len(tables)}", "data.path={node}.csv", "loss=squared", "regret.static=false", "rounds=1"
        result = run(*keys, "algorithm=local", *words)
        return result.folder, [note for note in result.summary["notes"] if re.search("wild|unit|fault", note)]

    return notes


@pytest.mark.parametrize("fault", FAULTS)
def test_only_the_faulty_site_is_named_on_the_first_day_and_on_the_next(notes, fault):
    monday, none = notes()
    assert not none
    for words in ([], [f"start_from={monday}"]):
        (note,) = notes(*words, fault=fault)[1]
        assert re.match(f"node 2 {FAULTS[fault][2]}", note) and not re.search(r"\d", note[6:].replace(str(monday), ""))


@pytest.mark.parametrize("standardize", ["false", "node"])
def test_features_that_are_not_pooled_are_not_compared(notes, standardize):
    for fault, count in {"cell": 1, "kelvin": 0, "label's unit": 1}.items():
        assert len(notes(f"data.standardize={standardize}", fault=fault)[1]) == count


def test_a_nodes_own_scaling_shows_a_change_of_unit(notes):
    monday, _ = notes("data.standardize=node", fault="kelvin", at=[0])
    assert not notes(f"start_from={monday}", fault="kelvin", at=[0])[1]
    assert [note[:6] for note in notes(f"start_from={monday}", fault="kilo", at=[3])[1]] == ["node 0", "node 3"]


@pytest.mark.parametrize(("sites", "at"), [(2, [1]), (4, [0, 3])])
def test_without_a_majority_no_site_is_named_until_an_earlier_scaling_decides(notes, sites, at):
    found = [note.partition(",")[0] for note in notes(fault="kelvin", tables=sites, at=at)[1]]
    assert found == ["the sites seem to have different units in 'temp'"] * (sites > 2)  # Two are never compared.
    found = notes(f"start_from={notes(tables=sites)[0]}", fault="kelvin", tables=sites, at=at)[1]
    assert [note[:6] for note in found] == [f"node {node}" for node in at]


@pytest.mark.parametrize("fault", ["cell", "milli"])
def test_a_spoilt_scaling_is_not_blamed_on_the_healthy_sites(notes, fault):
    monday = f"start_from={notes('data.check_sites=false', fault=fault)[0]}"
    (note,) = notes(monday)[1]
    assert note.startswith("the scaling of") and FAULTS[fault][0] in note
    assert {note[:6] for note in notes(monday, fault=fault)[1] if note.startswith("node")} == {"node 2"}


def test_against_the_scaling_that_the_first_release_stored(notes):
    shutil.unpack_archive(TESTS / "stored/1.zip")
    features, labels = oracle.table(rows=120, seed=1)
    tables = [pd.DataFrame(features[node::4]).add_prefix("x").assign(label=labels[node::4]) for node in range(4)]
    words = "start_from=finished", "loss=logistic"
    assert not notes(*words, tables=tables)[1]
    tables[1]["x0"] += 273
    (note,) = notes(*words, tables=tables)[1]
    assert re.match("node 1 seems to have another unit .*in 'x0'", note)


@pytest.mark.parametrize("key", ["data.check_sites=false", "privacy.report_losses=false", "privacy.epsilon=1"])
def test_keys_that_switch_the_check_off(notes, key):
    assert not notes(key, "data.standardize=false", fault="cell")[1]


def test_a_declared_missing_value_is_not_wild(notes):
    assert not notes("data.missing_values=[-9999]", "data.missing=mean", fault="cell")[1]


def test_the_notes_are_bounded(notes):
    random = np.random.default_rng(0)
    tables = [pd.DataFrame(np.vstack([random.random((20, 12)), [-9999] * 11 + [0]])).add_prefix("x") for _ in range(12)]
    *named, last = notes(tables=tables)[1]
    assert len(named) == 10 and "'x7' and more;" in named[0] and last.endswith("from node 10 on")


def test_a_run_that_diverges_still_names_the_site(notes):
    with pytest.raises(DivergedError, match=r"blew up.*Note: node 2 seems to have another unit .*in 'use'"):
        notes(f"start_from={notes()[0]}", "rounds=60", "step.size=50", fault="milli")


def with_signal(random, rows=400):
    table = site(random, rows)
    return table.assign(y=table.temp - 2 * table.use + (table.air - 1013) / 3 + table.y)


def losses(run, tables, *words):
    """Those of the sites other than 2."""
    for node, table in enumerate(tables):
        table.to_csv(f"{node}.csv", index=False)
    result = run(f"nodes={len(tables)}", "data.path={node}.csv", "loss=squared", *words)
    return np.delete(result.nodes["average_loss"], 2).mean()


@pytest.mark.parametrize("step", [[], ["step.size=0.05"]], ids=["default", "given"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_healthy_sites_are_unharmed_or_the_run_is_refused(run, fault, step):
    """A given step leaves only the fault to tell the runs apart."""
    run = partial(run, *step)
    random, (column, spoil, _) = np.random.default_rng(1), FAULTS[fault]
    tables = [with_signal(random) for _ in range(4)]
    allowed = 1.05 * max(losses(run, tables), losses(run, tables, "algorithm=local"))
    tables[2][column] = spoil(tables[2][column].to_numpy())
    if fault == "label's unit":
        with pytest.raises(InputError, match=r"node 2 .* the label 'y'.* gossip.rule=trust.* data.check_sites=false"):
            losses(run, tables)
    assert losses(run, tables, *["gossip.rule=trust"] * (fault == "label's unit")) < allowed


@pytest.mark.parametrize(("sites", "standardize"), [(3, "node"), (4, "true")])
def test_a_unit_that_changes_overnight_changes_no_loss(run, sites, standardize):
    tables = [with_signal(np.random.default_rng(node)) for node in range(sites)]
    losses(run, tables, f"data.standardize={standardize}")
    healthy = losses(run, tables, "start_from=run-0")
    changed = [table.assign(temp=table.temp + 273.15) for table in tables]
    assert losses(run, changed, "start_from=run-0") == pytest.approx(healthy, rel=0.05)


@pytest.mark.parametrize(("value", "at", "is_kept"), [(2000, 4, True), (2000, 1, False), (-9999, 4, False)])
def test_a_far_value_that_most_sites_share_is_data_unless_it_is_nines(run, value, at, is_kept):
    tables = [with_signal(np.random.default_rng(node)) for node in range(4)]
    for table in tables[:at]:
        table.loc[::7, "temp"] = value
    losses(run, tables)
    temps = pd.concat(tables).temp
    centre = np.load("run-0/scaling.npz")["centre"][0]
    assert centre == pytest.approx(temps[(temps != value) | is_kept].mean(), abs=0.05)


def test_divided_sites_keep_their_own_scalings_for_tests_predictions_and_the_next_day(run):
    tables = [with_signal(np.random.default_rng(node)) for node in range(4)]
    tables[0].to_csv("test.csv", index=False)
    losses(run, tables, "data.test=test.csv")
    for table in tables[2:]:
        table.temp += 273.15
    losses(run, tables, "data.test=test.csv")
    united, divided = dog_mpi.load("run-0"), dog_mpi.load("run-1")
    assert divided.nodes["test_loss"][0] == pytest.approx(united.nodes["test_loss"][0], rel=0.1)
    with pytest.raises(InputError, match="give node="):
        divided.predict(tables[0].drop(columns="y"))
    for table in tables[2:]:
        table.temp -= 273.15
    assert losses(run, tables, "start_from=run-1") == pytest.approx(losses(run, tables, "start_from=run-0"), rel=0.05)


def test_a_wild_class_is_refused_with_its_site_and_column(run):
    tables = [site(np.random.default_rng(node)).assign(y=np.arange(60) % 2) for node in range(4)]
    tables[2].loc[5, "y"] = -9999
    with pytest.raises(InputError, match=r"node 2: .*data row 6, column 'y'.*data.classes"):
        losses(run, tables, "loss=logistic", "data.label=y")


def test_sparse_files(run):
    random = np.random.default_rng(0)
    for node in range(4):
        counts = random.geometric(0.4, (80, 300)) * (random.random((80, 300)) < 3 / np.arange(3, 303))
        counts[5, 2] += 99999 * (node == 1)
        counts[:, 4] *= 1000 if node == 3 else 1
        dump_svmlight_file(counts, random.integers(2, size=80), f"{node}.svm", zero_based=False)
    first, second = [note for note in run("data.path={node}.svm").summary["notes"] if re.search("wild|unit", note)]
    assert first.startswith("node 1 has a wild value in '3';") and re.match("node 3 .* unit .* in '5';", second)


def ordinary_site(random, rows):
    def rarely(share):
        return random.random(rows) < share

    columns = {
        "log-normal": random.lognormal(3, 1.5, rows),
        "pareto": random.pareto(2, rows),
        "counts": random.negative_binomial(0.5, 0.1, rows),
        "rain": random.exponential(5, rows) * rarely(0.1),
        "flag": rarely(0.02) * 1,
        "standardised flag": np.where(rarely(0.01), 9.95, -0.1),
        "altitude": np.full(rows, random.uniform(1, 2000)),
        "temp": random.normal(random.uniform(15, 25), random.uniform(1, 4), rows),
        "kind": np.where(rarely(0.02), "rare", "usual"),
    }
    return pd.DataFrame(columns).assign(y=random.exponential(random.uniform(1, 3), rows))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
def test_ordinary_data_gets_no_note(notes, seed):
    random, earlier = np.random.default_rng(seed), "null"
    for _ in range(2):
        tables = [ordinary_site(random, rows) for rows in (1, 12, 40, 300, 1000)]
        earlier, found = notes("data.categories={kind: [usual, rare]}", f"start_from={earlier}", tables=tables)
        assert not found


@pytest.mark.slow
@pytest.mark.parametrize("label", ["Occupancy", "CO2"])
def test_occupancy_gets_no_note(notes, shared, label):
    names, key = ("datatest", "datatraining", "datatest2"), f"data.label={label}"
    days = [pd.read_csv(shared / f"data/occupancy/{name}.txt").drop(columns="date") for name in names]
    assert not notes(key, tables=days)[1]
    for sites in (2, 4, 8):
        earlier = "null"
        for day in days:
            blocks = [day.iloc[rows] for rows in np.array_split(np.arange(len(day)), sites)]
            earlier, found = notes(key, f"start_from={earlier}", tables=blocks)
            assert not found and not notes(key, tables=[day.iloc[node::sites] for node in range(sites)])[1]


@given(st.integers(0, 2**32), st.integers(1, 6), st.sampled_from([1e-300, 1e-3, 1e290]))
def test_a_column_is_surveyed_as_numpy_does_it_and_as_it_would_be_alone(seed, count, unit):
    def surveyed(columns):
        lengths, places = np.array(list(map(len, columns))), np.arange(len(columns))
        with np.errstate(all="ignore"):
            return _survey(Cells(np.concatenate(columns) * unit, lengths, 0 * places, places, places), (), False)

    random = np.random.default_rng(seed)
    clean = [np.append(random.normal(20, 3, random.integers(10, 40)), [0, np.nan]) for _ in range(count)]
    wild = [random.choice([-1e5, 1e9], random.integers(3)) for _ in clean]
    columns = [random.permutation(np.append(*parts)) for parts in zip(clean, wild, strict=True)]
    found = surveyed(columns)
    assert found.has_wild.tolist() == [bool(len(values)) for values in wild]
    np.testing.assert_allclose(found.mean / unit, list(map(np.nanmean, clean)), rtol=1e-12)
    np.testing.assert_allclose(found.deviation / unit, list(map(np.nanstd, clean)), rtol=1e-12)
    assert [surveyed([column]).deviation[0] for column in columns] == found.deviation.tolist()
