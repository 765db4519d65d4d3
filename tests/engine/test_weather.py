"""Weather and seasons are no fault of a site. tests/weather.py measures that on more seeds."""

import numpy as np
import pytest

import weather
from weather import city, daily_findings, findings, is_found, play, regimes


@pytest.mark.parametrize(
    ("make", "rows", "standardize"),
    [
        (city, 24, "true"),
        pytest.param(regimes, 24, "true", marks=pytest.mark.slow),
        pytest.param(city, 144, "true", marks=pytest.mark.slow),
        pytest.param(regimes, 48, "node", marks=pytest.mark.slow),
    ],
)
def test_at_most_3_of_90_days_get_a_note(make, rows, standardize):
    found = daily_findings(make(seed=200, rows=rows), f"data.standardize={standardize}")
    assert len(found) == 90 and sum(map(bool, found)) <= 3, found


@pytest.fixture
def days():
    days = city(seed=201)
    play(days[0], "first", None)
    return days


def test_faults_that_begin_on_a_later_day_are_found(days):
    assert not findings(days[50], "healthy", "first")
    missed = [fault for fault in weather.FAULTS if not is_found(days[50], fault, [2], "first")]
    assert set(missed) <= {"times 10"}  # A plume may do that too.


@pytest.mark.parametrize("fault", ["Kelvin", "kPa", "times 1000"])
def test_a_unit_that_all_sites_take_up_is_found(days, fault):
    assert is_found(days[50], fault, range(4), "first")


@pytest.mark.parametrize("fault", ["Fahrenheit", "times 10"])
def test_a_small_change_counts_only_where_it_passes_most_sites_by(fault):
    random = np.random.default_rng(0)
    first, later = (
        [table.assign(temp=random.normal(21, 2, 96), no2=random.normal(30, 5, 96)) for table in city(0, rows=96)[0]]
        for _ in range(2)
    )
    play(first, "first", None, "data.standardize=node")
    assert is_found(later, fault, [1], "first") and not is_found(later, fault, range(4), "first")


@pytest.mark.parametrize(("value", "is_wild"), [(400, False), (999, True), (-200, True), (65535, True)])
def test_an_hour_of_smoke_is_kept_and_a_code_is_not(days, value, is_wild):
    tables = [table.assign(pm25=np.resize([8, 12, 10, 14, 9], 24)) for table in days[0]]
    tables[1].iloc[7, 0] = value
    assert len(findings(tables, "run", "first")) == is_wild


@pytest.mark.parametrize(("others", "notes"), [(-6, 1), (6, 0)])
def test_21_degrees_fahrenheit_are_below_freezing(days, others, notes):
    swing = np.sin(np.arange(24) / 4)
    tables = [table.assign(temp=others + swing) for table in days[0]]
    tables[1]["temp"] = 21 + 1.8 * swing
    assert len(findings(tables, "run", None)) == notes
