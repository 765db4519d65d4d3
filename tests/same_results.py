"""Shows that a change leaves all results as they were, bit for bit, by making the same runs with two checkouts.

    python tests/same_results.py OTHER_CHECKOUT [--ranks 1 3] [--keep FOLDER]

The kernels of both must be built. With --keep, the other checkout's runs stay in FOLDER and are used again.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from helpers.launch import ROOT, mpirun

SHORT = "nodes=7", "rounds=45", "step.size=0.1", "output.block_rounds=7"
STOP_SOON = "checkpoint.wall_seconds=1e-9"
SPARSE = "nodes=6", "data.path=../sparse.svm", "data.standardize=false", "step.size=0.1", "output.block_rounds=5"
DISCLOSED = "step.size=0.3", "regret.allow_disclosure=true"
SITES = "nodes=4", "data.path=../site-{node}.csv"
OTHER_RUNS = {
    "wide": ["nodes=4", "rounds=70", "data.features=30000", "step.size=0.0001", "regret.static=false"],
    "dynamic": [*SHORT, "regret={path_budget: [2, 5], independent_draws: 2}"],
    "drift": [*SHORT, "data.source=drift", "regret.global_loss=true", "output.models_every=10"],
    "changing": [*SHORT, "topology=one-peer-exponential", "step.schedule=inverse-sqrt"],
    "theory": [*SHORT, "step={schedule: theory, G: 2, sigma: 3, R: 4}"],
    "rescored": [*SHORT, "scoring=after-update", "data.batch=2"],
    "stream": [
        "nodes=4",
        "rounds=99",
        f"data.stream={ROOT}/examples/stream.py:drifting",
        "data.replayable=true",
        *DISCLOSED,
    ],
    "own-loss": [*SHORT, f"loss={ROOT}/examples/loss.py:SquaredHinge"],
    "own-algorithm": [*SHORT, "algorithm=released_plugins:EveryTenth"],
    "held-out": [*SITES, *DISCLOSED, "data.test=../site-0.csv", "loss.class_weights=balanced"],
    "own-tests": [*SITES, *DISCLOSED, "data.test=../site-{node}.csv", "output.predictions=predictions/{node}.csv"],
    "defaults": [*SITES, "data.test=../site-{node}.csv"],
    "clock": ["nodes=4", "data={path: '../timed-{node}.csv', time: time, tick: 1h}", *DISCLOSED],
    "sparse": [*SPARSE, "gossip.every=7", "data.test=../sparse.svm", "output.models_every=4"],
    "sparse-alone": [*SPARSE, "algorithm=local", "loss=softmax", "data.batch=2"],
    "sparse-global": [*SPARSE, "gossip.every=7", "regret.global_loss=true"],
    "sparse-scaled": [*SPARSE, "data.standardize=true", "data.test=../sparse.svm"],
    "classes": [
        "nodes=5",
        "data.path=../classes.csv",
        "loss=softmax",
        "step.size=0.3",
        "regret={path_budget: 1, global_loss: true}",
    ],
    "fourier": [*SHORT, "model={name: fourier, features: 20}"],
    "mlp": [*SHORT, "model=mlp", "data.batch=3", "output.models_every=10"],
    "mlp-wide": [*SHORT, "model={name: mlp, hidden: [150, 120]}", "algorithm=tracking", "gossip.codec=none"],
    "mlp-trust": [*SHORT, "model=mlp", "gossip.rule=trust", "scoring=after-update"],
    "sketched": ["nodes=3", "rounds=20", "data.features=30", "regret.path_budget=1"],
    "unreported": [*SHORT, "privacy.report_losses=false"],
}
RESUMED = "drift", "stream", "own-algorithm", "sparse", "sparse-global", "dog-none-logistic", "event-none-softmax"
# Times, what is made from them, and the bytes of pickles, which name the modules of their classes.
IGNORED = {"seconds", "timing", "provenance", "run to start from", "setup", "reports", "report_bytes"}


def write_inputs(folder):
    import oracle

    random = np.random.default_rng(0)
    features, labels = oracle.table(rows=200)
    (folder / "classes.csv").write_text(oracle.csv_text(features, (labels > 0) * (1 + (features[:, 0] > 0))))
    for node in range(4):
        text = oracle.csv_text(features[node::4], labels[node::4])
        (folder / f"site-{node}.csv").write_text(text)
        times = ["time", *np.datetime64("2024-01-01T00:00") + np.sort(random.integers(1200, size=50))]
        lines = (f"{time},{line}\n" for time, line in zip(times, text.splitlines(), strict=True))
        (folder / f"timed-{node}.csv").write_text("".join(lines))
    rows = random.normal(size=(200, 150)) * (random.random((200, 150)) < 0.05)
    entries = (" ".join(f"{at + 1}:{row[at]}" for at in np.flatnonzero(row)) for row in rows)
    (folder / "sparse.svm").write_text("".join(map("{} {}\n".format, random.integers(2, size=200), entries)))


def all_runs():
    from helpers import cases

    losses = {"logistic": [], "squared": ["loss=squared", "step.size=0.01"], "softmax": ["loss=softmax"]}
    losses["softmax"] += ["rounds=null", "data.path=../classes.csv"]
    runs = {}
    for algorithm, codec in cases.ALGORITHMS_AND_CODECS:
        for loss, words in losses.items():
            runs[f"{algorithm}-{codec}-{loss}"] = [*SHORT, *cases.named(algorithm), f"gossip.codec={codec}", *words]
        for number, (_, word) in enumerate(cases.variants(algorithm) if codec == "none" else []):
            runs[f"{algorithm}-variant-{number}"] = [*SHORT, *cases.named(algorithm), word]
    return runs | OTHER_RUNS


def make_runs(checkout, runs):
    """On every rank of a job."""
    sys.path.insert(0, checkout)
    import dog_mpi

    assert Path(dog_mpi.__file__).is_relative_to(checkout)
    for name, words in runs.items():
        words = [*words, "data.cache=cache"]
        dog_mpi.run(None, *words, out=name, progress=False)
        if name in RESUMED:
            stopped = dog_mpi.run(None, *words, STOP_SOON, out=f"{name}-resumed", progress=False)
            dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null", progress=False)
    for algorithm in ("dog", "cog"):
        dog_mpi.run(None, *SHORT, f"algorithm={algorithm}", "start_from=rescored", out=f"later-{algorithm}")


def values_in(path):
    """Everything in a result file, by name."""
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return {name: (array.shape, array.tobytes()) for name, array in arrays.items()}
    if path.suffix == ".npy":
        return {"rows": path.read_bytes()}
    text = path.read_text().replace(str(path.parents[1]), "")
    if path.suffix == ".json":
        return dict(flattened(json.loads(text)))
    if path.name == "config.yaml":
        return {"text": text}
    header, *rows = (line.split(",") for line in text.splitlines() if line.split(",")[0] not in IGNORED)
    columns = {name: [row[place] for row in rows] for place, name in enumerate(header) if name not in IGNORED}
    return columns | {"header": header}


def flattened(facts, prefix=""):
    for key, value in facts.items():
        if key not in IGNORED:
            yield from flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def differences(ours, theirs):
    names = [{path.relative_to(folder) for path in folder.rglob("[!.]*.*")} for folder in (ours, theirs)]
    for name in sorted(names[0] | names[1]):
        if name.parts[0] == "cache" or name.name == "ranks.csv":
            continue
        if not (name in names[0] and name in names[1]):
            yield f"{name} is in one only"
            continue
        own, other = values_in(ours / name), values_in(theirs / name)
        if keys := [key for key in own | other if own.get(key, KeyError) != other.get(key, KeyError)]:
            yield f"{name}: {', '.join(keys)}"


def results_of(checkout, ranks, folder, name):
    """Both checkouts work in one path, since results name their inputs."""
    if not (folder / name).exists():
        shutil.rmtree(folder / "work", ignore_errors=True)
        (folder / "work").mkdir()
        os.chdir(folder / "work")
        mpirun(ranks, sys.executable, __file__, checkout, "--make", folder / "runs.json", timeout=900)
        os.chdir(folder)
        (folder / "work").rename(folder / name)
    return folder / name


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=lambda word: Path(word).resolve())
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 3])
    parser.add_argument("--keep", type=lambda word: Path(word).resolve())
    parser.add_argument("--make", type=Path, help=argparse.SUPPRESS)
    arguments, found = parser.parse_args(), 0
    if arguments.make:
        return make_runs(str(arguments.checkout), json.loads(arguments.make.read_text()))
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        write_inputs(folder)
        (folder / "runs.json").write_text(json.dumps(all_runs()))
        for ranks in arguments.ranks:
            shutil.rmtree(folder / f"ours-{ranks}", ignore_errors=True)
            theirs = results_of(arguments.checkout, ranks, folder, f"theirs-{ranks}")
            ours = results_of(ROOT.resolve(), ranks, folder, f"ours-{ranks}")
            lines = list(differences(ours, theirs))
            runs = len(list(ours.glob("*/summary.json")))
            print(*lines, f"{runs} runs on {ranks} ranks: {len(lines)} files differ", sep="\n")
            found += len(lines)
    return int(found > 0)


if __name__ == "__main__":
    sys.exit(main())
