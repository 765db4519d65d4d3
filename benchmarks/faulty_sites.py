"""How often the site check misses a fault, or names ordinary data. It makes the tables of docs/faulty-sites.md.

python benchmarks/faulty_sites.py harm ordinary faults real cost [--seeds 25] [--data FOLDER]
"""

import argparse
import gzip
import re
import shutil
import sys
import tempfile
from contextlib import chdir
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from harness import execute
from scipy import sparse
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file

import dog_mpi

REFUSED = "refused"
SITES, COLUMNS, ROWS = 4, 5, (20, 200, 2000)
# The thresholds were chosen on these, and on occupancy's datatraining.txt.
CHOSEN_ON = {
    "normal": lambda random, size: random.normal(size=size),
    "21 ± 1": lambda random, size: random.normal(21, 1, size),
    "exponential": lambda random, size: random.exponential(size=size),
    "log-normal, sigma 1": lambda random, size: random.lognormal(0, 1, size),
    "Pareto, index 2": lambda random, size: 1 + random.pareto(2, size),
    "Poisson, mean 2": lambda random, size: random.poisson(2, size),
    "exponential in 10% of the rows": lambda random, size: random.exponential(size=size) * (random.random(size) < 0.1),
}
OTHERS = {
    "18 ± 5": lambda random, size: random.normal(18, 5, size),
    "10 ± 8": lambda random, size: random.normal(10, 8, size),
    "uniform": lambda random, size: random.random(size),
    "Student's t, 3 degrees": lambda random, size: random.standard_t(3, size),
    "gamma, shape 0.3": lambda random, size: random.gamma(0.3, size=size),
    "log-normal, sigma 2": lambda random, size: random.lognormal(0, 2, size),
    "Pareto, index 1.5": lambda random, size: 1 + random.pareto(1.5, size),
    "Pareto, index 1": lambda random, size: 1 + random.pareto(1, size),
    "negative binomial": lambda random, size: random.negative_binomial(0.5, 0.05, size),
    "Zipf, exponent 2.5": lambda random, size: random.zipf(2.5, size),
    "log-normal in 3% of the rows": lambda random, size: random.lognormal(5, 1, size) * (random.random(size) < 0.03),
    "a flag in 1% of the rows": lambda random, size: random.random(size) < 0.01,
}
FAULTS = {
    "-9999": lambda values: np.append(-9999, values[1:]),
    "three of -9999": lambda values: np.append([-9999] * 3, values[3:]),
    "9999": lambda values: np.append(9999, values[1:]),
    "Kelvin": lambda values: values + 273.15,
    "Fahrenheit": lambda values: values * 1.8 + 32,
    "times 1000": lambda values: values * 1000,
    "over 1000": lambda values: values / 1000,
}
FAULTED = (
    "21 ± 1",
    "18 ± 5",
    "10 ± 8",
    "normal",
    "uniform",
    "log-normal, sigma 1",
    "negative binomial",
    "Pareto, index 1.5",
)


def notes_on(tables: list[np.ndarray], out: str, *keys: str) -> list[str]:
    """The last column is the label."""
    for node, table in enumerate(tables):
        np.savez(f"{node}.npz", X=table[:, :-1], y=table[:, -1])
    try:
        notes = run(len(tables), "{node}.npz", out, *keys).summary["notes"]
    except dog_mpi.InputError as refusal:
        notes = [REFUSED, str(refusal)]
        run(len(tables), "{node}.npz", out, *keys, "gossip.rule=trust")  # For a next day to start from.
    return [note for note in notes if re.search(f"wild|unit|fit|{REFUSED}", note)]


def run(nodes: int, path: str, out: str, *keys: str) -> dog_mpi.Result:
    shutil.rmtree(out, ignore_errors=True)
    brief = "loss=squared", "rounds=1", "regret.static=false", "step.size=1e-9"
    return dog_mpi.run(None, f"nodes={nodes}", f"data.path={path}", *brief, *keys, out=out, progress=False)


def day(draw, random: np.random.Generator, rows: int) -> list[np.ndarray]:
    """Each site's column has a factor of its own, from 0.8 to 1.25. Whole numbers stay as they are."""
    tables = [draw(random, (rows, COLUMNS + 1)) for _ in range(SITES)]
    return [one * (1.25 ** random.uniform(-1, 1, COLUMNS + 1) if one.dtype == float else 1.0) for one in tables]


def ordinary(seeds: int, _: Path) -> None:
    print(f"Runs with a note, and those refused, of {seeds} first days and {seeds} second days, for {ROWS} rows")
    for name, draw in (CHOSEN_ON | OTHERS).items():
        found = {rows: [] for rows in ROWS}
        for rows, seed in product(ROWS, range(seeds)):
            random = np.random.default_rng([seed, rows, *name.encode()])
            found[rows].append(notes_on(day(draw, random, rows), "first"))
            found[rows].append(notes_on(day(draw, random, rows), "second", "start_from=first"))
        counts = [f"{sum(map(bool, runs))} ({sum(REFUSED in notes for notes in runs)})" for runs in found.values()]
        print("", name, *counts, "", sep=" | ", flush=True)


def faults(seeds: int, _: Path) -> None:
    print(f"Percent of runs that name the site and the column, with 200 rows: {', '.join(FAULTS)}")
    named_others = 0
    for name in FAULTED:
        draw, found = (CHOSEN_ON | OTHERS)[name], dict.fromkeys(FAULTS, 0)
        for seed in range(seeds):
            random = np.random.default_rng([seed, *name.encode()])
            keys = ["start_from=first"] * (seed % 2)  # Every other fault comes on a second day.
            notes_on(day(draw, random, 200), "first")
            for fault, spoil in FAULTS.items():
                tables, node, column = day(draw, random, 200), random.integers(SITES), random.integers(COLUMNS + 1)
                tables[node][:, column] = spoil(tables[node][:, column])
                notes, title = notes_on(tables, "run", *keys), "the label" if column == COLUMNS else f"'{column}'"
                found[fault] += any(note.startswith(f"node {node} ") and title in note for note in notes)
                named_others += any(re.match(f"node [^{node}]", note) for note in notes)
        print("", name, *(round(100 * count / seeds) for count in found.values()), "", sep=" | ", flush=True)
    print(f"{named_others} of {seeds * len(FAULTS) * len(FAULTED)} runs named a healthy site")


def harm(_: int, folder: Path) -> None:
    """Occupancy's training file is dealt to four sites, which each have a rank."""

    def others_loss(tables: list[pd.DataFrame], *keys: str) -> float:
        for node, table in enumerate(tables):
            table.to_csv(f"{node}.csv", index=False)
        shutil.rmtree("run", ignore_errors=True)
        execute(SITES, sys.executable, "-m", "dog_mpi", "data.path={node}.csv", *keys, "--out", "run")
        return np.delete(dog_mpi.load("run").nodes["average_loss"], 1).mean()

    rows = pd.read_csv(folder / "occupancy/datatraining.txt").drop(columns="date")
    print("The healthy sites' loss, over the larger of that without the fault and that alone")
    for label, loss in (("Occupancy", "logistic"), ("CO2", "squared")):
        tables, keys = [rows.iloc[node::SITES] for node in range(SITES)], [f"data.label={label}", f"loss={loss}"]
        usual = max(others_loss(tables, *keys), others_loss(tables, *keys, "algorithm=local"))
        cases = [("Temperature", "-9999"), ("Temperature", "Kelvin"), ("Light", "times 1000")]
        for column, fault in cases + [(label, "-9999"), (label, "times 1000")] * (loss == "squared"):
            values = FAULTS[fault](tables[1][column].to_numpy())
            faulty = [tables[0], tables[1].assign(**{column: values}), *tables[2:]]
            try:
                outcome = f"{others_loss(faulty, *keys) / usual:.3f}"
            except SystemExit as refusal:
                outcome = f"{refusal}; with trust {others_loss(faulty, *keys, 'gossip.rule=trust') / usual:.3f}"
            print("", label, f"{fault} in {column}", outcome, "", sep=" | ", flush=True)


def real(_: int, folder: Path) -> None:
    """Occupancy's CO2 is the label of a regression."""
    names = "datatest", "datatraining", "datatest2"
    columns = ["Temperature", "Humidity", "Light", "HumidityRatio", "Occupancy", "CO2"]
    days = [pd.read_csv(folder / f"occupancy/{name}.txt")[columns].to_numpy() for name in names]
    tables = dict(zip(names, days, strict=True))
    tables["SUSY sample"] = np.loadtxt(folder / "susy/susy_sample_8_features.csv.gz", delimiter=",")
    for path in ("usenet/usenet1.arff", "usenet/usenet2.arff", "spam/spam_rebuilt.arff.gz"):
        with (gzip.open if path.endswith(".gz") else open)(folder / path, "rt") as file:
            tables[path] = pd.DataFrame(arff.loadarff(file)[0]).iloc[:, :-1].to_numpy(float)
    cuts = {
        "round-robin": lambda table, sites: [table[node::sites] for node in range(sites)],
        "blocks": np.array_split,
    }
    runs = {"three files as sites": notes_on(days, "run")}
    for (cut, deal), sites in product(cuts.items(), (1, 2, 3, 4, 8, 16, 64)):
        for name, table in tables.items():
            runs[f"{name}, {sites} sites, {cut}"] = notes_on(deal(table, sites), "run")
        for standardize, (number, table) in product(("true", "node"), enumerate(days)):
            keys = f"data.standardize={standardize}", *[f"start_from=day-{number - 1}"] * (number > 0)
            runs[f"day {number}, {sites} sites, {cut}, {keys[0]}"] = notes_on(
                deal(table, sites), f"day-{number}", *keys
            )
    print(f"{sum(map(bool, runs.values()))} of {len(runs)} runs on real data have a note")
    for name, notes in runs.items():
        for note in notes:
            print(f"  {name}: {note.partition(';')[0]}")


def cost(*_: object) -> None:
    random = np.random.default_rng(0)
    shapes = ("csv", 4, 250_000, 18), ("csv", 2000, 100, 10), ("svm", 4, 20_000, 10**6), ("svm", 1000, 100, 10_000)
    for kind, sites, rows, width in shapes:
        for node in range(sites):
            if kind == "csv":
                table = pd.DataFrame(random.normal(size=(rows, width + 1)).round(4))
                table.add_prefix("x").to_csv(f"{node}.csv", index=False)
            else:
                matrix = sparse.random(rows, width, density=50 / width, format="csr", rng=random)
                dump_svmlight_file(matrix, random.normal(size=rows), f"{node}.svm")
        seconds = {"false": [], "true": []}
        for _, check in product(range(3), seconds):
            result = run(sites, f"{{node}}.{kind}", "run", f"data.check_sites={check}")
            seconds[check].append(result.summary["seconds"]["startup"])
        without, checked = map(median, seconds.values())
        print(
            f"{sites:,} {kind} files of {rows:,} by {width:,}: set-up {without:.2f} s, with the check {checked:.2f} s"
        )


if __name__ == "__main__":
    cases = {case.__name__: case for case in (harm, ordinary, faults, real, cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--seeds", type=int, default=25)
    parser.add_argument("--data", type=lambda text: Path(text).resolve(), default="data", help="the public data sets")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for case in arguments.cases:
            cases[case](arguments.seeds, arguments.data)
