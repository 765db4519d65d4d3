"""Made-up air-quality stations, and how often the site check takes their weather for a fault.

python tests/weather.py healthy faults learning [--seeds 500 505] makes the figures of docs/faulty-sites.md.
"""

import argparse
import re
import tempfile
from contextlib import chdir
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import dog_mpi

DAYS, UNCHECKED = 90, "data.check_sites=false"


def city(seed, sites=4, rows=24, days=DAYS):
    """Continuous series around one city. Stagnant air builds up smog, which a front clears within hours."""
    random, steps = np.random.default_rng([seed, rows]), days * rows
    hours = np.arange(steps) * 24 / rows

    def wander(memory, count=1):
        """Of deviation 1, with a memory of so many hours."""
        kept, shocks = np.exp(-24 / rows / memory), random.normal(size=(count, steps))
        shocks[:, 1:] *= np.sqrt(1 - kept**2)
        return lfilter([1], [1, -kept], shocks)

    def own(deviation):
        return random.normal(0, deviation, (sites, 1))

    def noise(deviation):
        return random.normal(0, deviation, (sites, steps))

    def plumes(per_day, size):
        """From a chimney or a fire: they come at once, at one site, and fade within an hour or two."""
        starts = (random.random((sites, steps)) < per_day / rows) * random.lognormal(np.log(size), 0.7, (sites, steps))
        return lfilter([1], [1, -np.exp(-24 / rows / 0.8)], starts * awake)

    awake = np.clip(hours / 24 - 1, 0, 1)  # The first day is clean, dry and even.
    summer = -np.cos(2 * np.pi * (hours / 24 + random.uniform(0, 365)) / 365)
    noon, rush = -np.cos(2 * np.pi * (hours - 3) / 24), np.cos(4 * np.pi * (hours - 8) / 24)
    stagnation = awake * (wander(40) + 0.3 * wander(8, sites)) + (1 - awake) * (-2 + 0.1 * wander(4, sites))
    cloud, urban = wander(12), own(0.35)
    swing = (3.5 - 1.5 * np.tanh(cloud)) * (0.3 + 0.7 * awake)
    temp = 13 + 15 * summer + 3 * wander(70) + swing * noon + own(1) + 0.8 * wander(6, sites) + noise(0.2)
    dew = np.minimum(temp, 2 + 18 * summer + 4 * stagnation + own(0.7) + 0.8 * wander(5, sites) + noise(0.2))
    wetness = cloud + 0.3 * wander(2, sites) + 0.3 * summer - 1.5

    def pollutant(usual, power, local, floor, plume):
        logs = power * stagnation + urban + 0.15 * rush - 0.2 * summer + local * wander(6, sites) + noise(0.08)
        return np.maximum(np.round(usual * np.exp(logs) / floor + plume / floor) * floor, 2 * floor)

    columns = {
        "pm25": pollutant(50, 1.0, 0.2, 1, plumes(0.05, 60)),
        "so2": pollutant(7, 0.9, 0.4, 1, plumes(0.15, 15)),
        "no2": pollutant(40, 0.55, 0.3, 1, plumes(0.05, 30)),
        "co": pollutant(900, 0.65, 0.2, 100, plumes(0.05, 800)),
        "o3": np.maximum(np.round(45 + 30 * (summer + noon) - 18 * stagnation - 30 * urban + 10 * wander(5, sites)), 2),
        "temp": temp.round(1),
        "pressure": (1012 - 10 * summer + 5 * wander(60) + own(3) + 0.5 * rush + noise(0.1)).round(1),
        "dew": dew.round(1),
        "rain": (awake * (wetness > 0) * np.abs(wetness) * np.exp(0.5 + 1.2 * wander(1, sites))).round(1),
        "wind": np.maximum(1.8 * np.exp(own(0.25) - 0.4 * stagnation + 0.25 * noon) + noise(0.45), 0).round(1),
    }
    return _by_day(columns, "pm25", rows, days)


def regimes(seed, sites=4, rows=24, days=DAYS):
    """Made in another way: each day has a regime of its own, rows are independent, and a whole year passes."""
    random, shape = np.random.default_rng([seed, rows, 1]), (sites, days, rows)
    season = np.sin(2 * np.pi * (np.arange(days)[:, None] / days + random.random()))
    noon, is_later = np.sin(np.pi * np.arange(rows) / rows) ** 2, np.arange(days)[:, None] > 0

    def daily(deviation, shared=True):
        return random.normal(0, deviation, (1 if shared else sites, days, 1))

    def scattered(level, shape_of_gamma):
        own = np.exp(random.normal(0, 0.25, (sites, 1, 1)) + daily(0.2, shared=False))
        return level * own * random.gamma(shape_of_gamma, 1 / shape_of_gamma, shape)

    smog = np.where(is_later, random.choice([1, 3, 8, 30], (days, 1), p=[0.3, 0.4, 0.2, 0.1]), 0.6)
    onset = np.where(np.arange(rows) >= rows * random.uniform(-2, 1, (sites, days, 1)), smog, np.roll(smog, 1, 0))
    onset[:, 0] = smog[0]
    wet = is_later * (random.random((days, 1)) < 0.2) * random.random((days, 1))
    columns = {
        "pm25": scattered(9 * onset, 12).round(),
        "no2": scattered(12 * np.sqrt(onset) * (1 + noon), 8).round(1),
        "temp": (8 + 14 * season + daily(3) + daily(1, False) + 6 * noon * is_later + random.normal(0, 0.7, shape)),
        "humidity": np.clip(60 + daily(15) + 40 * wet - 20 * noon + random.normal(0, 4, shape), 8, 100).round(),
        "pressure": (1010 + daily(9) + random.normal(0, 0.8, shape)).round(1),
        "rain": ((random.random(shape) < wet) * scattered(np.exp(daily(1)), 0.6)).round(1),
        "wind": (np.exp(1 + daily(0.5)) * random.weibull(2, shape)).round(1),
        "sun": np.maximum((noon - 0.4) * (700 + 400 * season) * random.uniform(0.1, 1, (days, 1)), 0)
        * random.uniform(0.6, 1, shape),
    }
    return _by_day({name: values.reshape(sites, -1) for name, values in columns.items()}, "pm25", rows, days)


def valleys(seed, sites=4, rows=24, days=DAYS):
    """A third way: curves through random knots, which reach stations at other heights some hours apart."""
    random, hours = np.random.default_rng([seed, rows, 2]), np.arange(days * rows) * 24 / rows
    lag, height = random.uniform(-4, 4, (sites, 1)), random.uniform(0, 900, (sites, 1))
    is_later, light = hours >= 28, np.maximum(np.sin(2 * np.pi * (hours - 6) / 24), 0)

    def curve(spacing, is_shared=True):
        knots = np.arange(-24, 24 * days + 48, spacing)
        values = random.standard_t(6, (1 if is_shared else sites, len(knots))) * (knots >= 28)
        return np.array([np.interp(hours + lag[site], knots, values[site % len(values)]) for site in range(sites)])

    def jitter(deviation):
        return random.normal(0, deviation, (sites, len(hours)))

    def events(per_day, length):
        """Each reaches every site, with a strength of its own there."""
        starts = random.uniform(30, 24 * days, random.poisson(per_day * days))
        bumps = (random.exponential(size=(sites, 1)) * np.exp(-(((hours + lag - at) / length) ** 2)) for at in starts)
        return sum(bumps, 0 * jitter(1))

    winter = np.cos(2 * np.pi * (hours / 24 / 240 + random.random()))
    inversion, storms = curve(36) + 0.6 * winter * is_later, events(0.3, 3)
    haze = np.exp(0.8 * inversion + 0.25 * curve(6, False) - height / 1200 + jitter(0.12)) * (0.4 + 0.6 * is_later)
    temp = 7 - 11 * winter + 3 * curve(48) + 7 * light - height / 160 + jitter(0.4)
    columns = {
        "pm25": (22 * haze + 250 * events(0.05, 8) + 1).round(1),
        "no2": (25 * haze**0.6 * (1.3 - 0.6 * light) * np.exp(jitter(0.15))).round(),
        "temp": temp.round(1),
        "humidity": np.clip(72 + 10 * curve(18) - 22 * light + 25 * storms + jitter(3), 10, 100).round(),
        "pressure": (1015 - height / 8.5 + 6 * inversion + jitter(0.2)).round(1),
        "rain": np.maximum(4 * storms * np.exp(jitter(0.7)) - 0.3, 0).round(1),
        "gust": (np.exp(1.2 - 0.35 * inversion + height / 1500 + jitter(0.3)) + 6 * storms).round(1),
        "sun": (light * (600 - 300 * winter) / (1 + np.exp(curve(12))) * np.exp(jitter(0.1))).round(),
    }
    return _by_day(columns, "pm25", rows, days)


def _by_day(columns, forecast, rows, days):
    """For each day, each site's table. Its label is one column's value an hour later."""
    values, ahead = columns[forecast], rows // 24
    columns = columns | {"label": np.hstack([values[:, ahead:], values[:, -ahead:]])}
    tables = [pd.DataFrame({name: own[site] for name, own in columns.items()}) for site in range(len(values))]
    return [[table.iloc[day * rows : (day + 1) * rows] for table in tables] for day in range(days)]


def play(tables, out, earlier, *keys):
    for node, table in enumerate(tables):
        table.to_csv(f"{node}.csv", index=False)
    keys = f"nodes={len(tables)}", "data.path={node}.csv", "loss=squared", "regret.static=false", *keys
    return dog_mpi.run(None, *keys, f"start_from={earlier or 'null'}", out=out, progress=False)


def findings(tables, out, earlier, *keys):
    """What the check says of one day. After a refusal the day is played without it, so that the chain goes on."""
    keys = "rounds=1", "step.size=1e-12", *keys
    try:
        notes = play(tables, out, earlier, *keys).summary["notes"]
    except dog_mpi.InputError as refusal:
        play(tables, out, earlier, *keys, UNCHECKED)
        return [str(refusal)]
    return [note for note in notes if re.search("wild|unit|far value|does not fit|fault", note)]


def daily_findings(days, *keys):
    """Each day's, in a chain of runs."""
    folder = Path(tempfile.mkdtemp(dir="."))
    return [findings(day, folder / str(at), at and folder / str(at - 1), *keys) for at, day in enumerate(days)]


def healthy(seeds):
    print(f"Of {DAYS} days, those with a note or a refusal, for each seed")
    cases = (24, 4, "true"), (144, 4, "true"), (24, 3, "true"), (24, 4, "node")
    for make, (rows, sites, standardize) in product((valleys, regimes, city), cases):
        found = [daily_findings(make(seed, sites, rows), f"data.standardize={standardize}") for seed in seeds]
        counts = [sum(map(bool, days)) for days in found]
        print("", make.__name__, rows, sites, standardize, counts, "", sep=" | ", flush=True)


FAULTS = {
    "one -9999": ("temp", lambda values: np.append(values[:-1], -9999)),
    "one 9999": ("no2", lambda values: np.append(values[:-1], 9999)),
    "one 0": ("pressure", lambda values: np.append(values[:-1], 0)),
    "Kelvin": ("temp", lambda values: values + 273.15),
    "Fahrenheit": ("temp", lambda values: values * 1.8 + 32),
    "kPa": ("pressure", lambda values: values / 10),
    "times 10": ("no2", lambda values: values * 10),
    "times 1000": ("no2", lambda values: values * 1000),
    "over 1000": ("pm25", lambda values: values / 1000),
    "labels times 1000": ("label", lambda values: values * 1000),
}


def is_found(tables, fault, at, earlier, *keys):
    """Whether a fault at these sites is laid to each of them."""
    column, spoil = FAULTS[fault]
    tables = [
        table.assign(**{column: spoil(table[column].to_numpy())}) if node in at else table
        for node, table in enumerate(tables)
    ]
    notes = findings(tables, Path(tempfile.mkdtemp(dir=".")) / "run", earlier, *keys)
    return all(any(note.startswith(f"node {node} ") and repr(column) in note for note in notes) for node in at)


def faults(seeds):
    print(f"Percent of later days on which a fault at one site is found: {', '.join(FAULTS)}")
    for sites, standardize in ((4, "true"), (4, "node"), (2, "true")):
        found = []
        for make, seed in product((city, regimes, valleys), seeds):
            days, first = make(seed, sites), Path(tempfile.mkdtemp(dir=".")) / "first"
            findings(days[0], first, None, f"data.standardize={standardize}")
            found += [[is_found(day, fault, [seed % sites], first) for fault in FAULTS] for day in days[9::20]]
        print("", sites, standardize, *np.round(100 * np.mean(found, axis=0)).astype(int), "", sep=" | ", flush=True)


def learning(seeds):
    """Only the scaling differs: a first run of one round with no step to speak of fits it."""
    print("The mean squared error of all later days, over that of repeating the last value, for each seed")
    for make, fitted in product((city, regimes, valleys), (1, 14)):
        ratios = []
        for seed in seeds:
            days, errors, folder = make(seed), [], Path(tempfile.mkdtemp(dir="."))
            first = list(map(pd.concat, zip(*days[:fitted], strict=True)))
            earlier = play(first, folder / "first", None, "rounds=1", "step.size=1e-12", UNCHECKED).folder
            for at, day in enumerate(days):
                result = play(day, folder / str(at), earlier, UNCHECKED)
                naive = np.mean([(table.label - table.pm25) ** 2 for table in day])
                earlier = result.folder
                errors.append((result.nodes["mean_squared_error"].mean(), naive))
            ratios.append(round(float(np.divide(*np.sum(errors[14:], axis=0))), 2))
        print("", make.__name__, f"scaled by {fitted} days", ratios, "", sep=" | ", flush=True)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (healthy, faults, learning)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--seeds", type=int, nargs=2, default=(500, 505), help="the first, and the one after the last")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for case in arguments.cases:
            cases[case](range(*arguments.seeds))
