"""dog_mpi beside C, plain scripts and other programs, on the same work.

    python benchmarks/compare.py [CASE ...] [--repeats N]

Uses the MPI library of this Python's environment. `pip install disropt river vowpalwabbit` adds their rows.
"""

import argparse
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from exchanges import exchanges
from harness import (
    LOOP_ONLY,
    RANDOM_GRAPH,
    baseline,
    dog_mpi,
    execute,
    interleaved,
    microseconds,
    require_same_loss,
    show,
)
from models import large_models
from paths import delay, learner, many_paths, paths, regret, released, sparse_rows
from rules import rules
from scipy import sparse

from dog_mpi.config.schema import Data, Topology
from dog_mpi.data.streams.synthetic import SyntheticStream
from dog_mpi.graphs.topologies import build_mixing_graph
from simulated_time import simulated_time

BASELINES = Path(__file__).parent / "baselines"
PLAIN = sys.executable, BASELINES / "plain.py"
OTHER_DRAWS = 0.1  # How closely the loss on NumPy's own random numbers must agree.


def compiled(scratch: Path) -> Path:
    flags = "-O3", "-march=native", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math"
    if not (scratch / "dog").exists():
        execute(None, "mpicc", *flags, BASELINES / "dog.c", "-o", scratch / "dog", "-lm")
    return scratch / "dog"


def samples(scratch: Path, nodes: int, rounds: int) -> Path:
    block = SyntheticStream(Data(features=10), np.arange(nodes), seed=0).read_rounds(0, rounds)
    np.savez(scratch / "samples.npz", features=block.features, labels=block.labels)
    return scratch / "samples.npz"


def narrow(scratch: Path, repeats: int) -> None:
    rounds, few = 200_000, 10_000
    program, given = compiled(scratch), samples(scratch, 2, rounds)
    results = interleaved(
        repeats,
        {
            "dog_mpi": lambda: dog_mpi(2, f"rounds={rounds}"),
            "C": lambda: baseline(2, program, rounds, 10, 0.3),
            "plain script, samples given": lambda: baseline(2, *PLAIN, rounds, "--samples", given),
            "plain script": lambda: baseline(2, *PLAIN, rounds),
        },
    )
    firsts = [own[0] for own in results.values()]
    require_same_loss(*firsts[:3])
    require_same_loss(*firsts, tolerance=OTHER_DRAWS)
    times = microseconds(results, rounds)
    if find_spec("disropt"):
        require_same_loss(dog_mpi(2, f"rounds={few}"), baseline(2, *PLAIN, few, "--disropt", "--samples", given))
        times |= microseconds(interleaved(repeats, {"DISROPT": lambda: baseline(2, *PLAIN, few, "--disropt")}), few)
    show("2 ranks, one node each, 10 features: a round", "us", times)


def measuring(scratch: Path, repeats: int) -> None:
    """The clock and the probes where rounds are shortest, the probes of a wide model, and the bytes of all measures."""
    no_probes = "output.probes=false"
    untimed = (
        "-c",
        "import sys; from dog_mpi import cli; from dog_mpi.engine.round.stopwatch import RoundTimes; "
        "RoundTimes.record = lambda *_: 2**62; sys.exit(cli.main())",
    )
    for ranks, rounds in ((1, 2_000_000), (2, 300_000)):
        measured = partial(dog_mpi, ranks, f"rounds={rounds}", LOOP_ONLY)
        programs = {"no clock and no probes": partial(measured, no_probes, start=untimed), "dog_mpi": measured}
        times = microseconds(interleaved(2 * repeats, programs), rounds / 1000)
        show(f"one node to a rank, on {ranks}: a round", "ns", times)
    large = partial(dog_mpi, 2, "data.features=1000000", "rounds=100", "step.size=1e-6", LOOP_ONLY, watch=True)
    results = interleaved(repeats, {"no probes": partial(large, no_probes), "dog_mpi": large})
    show("a million parameters on 2 ranks: the loop", "ms", microseconds(results, 1000))
    peaks = {name: [min(one.peaks[-2:]) / 1e6 for one in own] for name, own in results.items()}
    show("the same: a worker's peak", "MB", peaks)
    sent = dog_mpi(32).summary["communication"]["mpi"]
    show("the default run on 32 ranks", "kB", {purpose: [own["bytes"] / 1000] for purpose, own in sent.items()})


def wide(scratch: Path, repeats: int) -> None:
    for features, rounds in ((1000, 60_000), (100_000, 1500)):
        random, shards = np.random.default_rng(0), scratch / f"shards-{features}"
        values = random.standard_normal((2 * rounds, features), dtype=np.float32) / features**0.5
        np.savez(scratch / "wide.npz", X=values, y=np.sign(values.sum(axis=1)))
        execute(
            None, sys.executable, "-m", "dog_mpi", "split", f"data.path={scratch}/wide.npz", "nodes=2", "--out", shards
        )
        ours = f"data.path={shards}", "data.standardize=false", "data.intercept=false", LOOP_ONLY
        theirs = compiled(scratch), rounds, features, 0.3, shards / "features.npy", shards / "labels.npy"
        results = interleaved(
            repeats, {"C": lambda c=theirs: baseline(2, *c), "dog_mpi": lambda s=ours: dog_mpi(2, *s)}
        )
        require_same_loss(*(own[0] for own in results.values()))
        show(f"2 ranks, {features:,} features from shards: a round", "us", microseconds(results, rounds))


def many(scratch: Path, repeats: int) -> None:
    nodes, rounds, few = 10_000, 1000, 20
    sparse.save_npz(
        scratch / "weights.npz", build_mixing_graph(Topology(name="random-regular", degree=15), nodes, 0).matrices[0]
    )
    ours, script = (f"nodes={nodes}", *RANDOM_GRAPH, LOOP_ONLY), (sys.executable, BASELINES / "vectorised.py")
    given = baseline(None, *script, few, scratch / "weights.npz", samples(scratch, nodes, few))
    require_same_loss(dog_mpi(1, *ours, f"rounds={few}"), given)
    results = interleaved(
        repeats,
        {
            "dog_mpi, 1 rank": lambda: dog_mpi(1, *ours, f"rounds={rounds}"),
            "dog_mpi, 2 ranks": lambda: dog_mpi(2, *ours, f"rounds={rounds}"),
            "NumPy and SciPy": lambda: baseline(None, *script, rounds, scratch / "weights.npz"),
        },
    )
    require_same_loss(*(own[0] for own in results.values()), tolerance=OTHER_DRAWS)
    show("10,000 nodes of degree 15: a round", "us", microseconds(results, rounds))


def default(scratch: Path, repeats: int) -> None:
    given = samples(scratch, 64, 2000)
    results = interleaved(
        repeats,
        {
            "bare script": lambda: baseline(64, *PLAIN, 2000, "--samples", given),
            "dog_mpi": lambda: dog_mpi(64),
            "with regret.path_budget=10": lambda: dog_mpi(64, "regret.path_budget=10"),
        },
    )
    require_same_loss(*(own[0] for own in results.values()))
    show("64 ranks: the whole command", "s", {name: [one.wall for one in own] for name, own in results.items()})
    print(f"  a worker's peak memory: {sorted(dog_mpi(64, watch=True).peaks)[-2] / 1e6:.0f} MB")


def million(scratch: Path, repeats: int) -> None:
    small = dog_mpi(2, "nodes=10000", "rounds=2000", *RANDOM_GRAPH, LOOP_ONLY)
    large = dog_mpi(2, "nodes=1000000", "rounds=100", *RANDOM_GRAPH, watch=True)
    show(
        "2 ranks, degree 15: a node's round",
        "ns",
        {"10,000 nodes": [small.loop / 0.02], "1,000,000 nodes": [large.loop / 0.1]},
    )
    seconds = large.summary["seconds"]
    print(
        f"  set-up {seconds['startup']:.0f} s, regret {seconds['regret']:.0f} s, memory {sum(large.peaks) / 1e9:.2f} GB"
    )


def longer(scratch: Path, repeats: int) -> None:
    programs = {
        f"{rounds:,} rounds": lambda r=rounds: dog_mpi(2, f"rounds={r}", watch=True) for rounds in (500_000, 5_000_000)
    }
    results = interleaved(repeats, programs)
    show("2 ranks: the loop", "s", {name: [one.loop for one in own] for name, own in results.items()})
    show(
        "2 ranks: peak memory in all",
        "MB",
        {name: [sum(one.peaks) / 1e6 for one in own] for name, own in results.items()},
    )


CASES = {case.__name__: case for case in (narrow, measuring, wide, many, default, million, longer)}
CASES |= {case.__name__: case for case in (paths, many_paths, regret, sparse_rows, learner, delay, released)}
CASES |= {case.__name__: case for case in (large_models, simulated_time, rules, exchanges)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; all by default")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"unknown case {min(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.cases or CASES:
            CASES[name](Path(folder), arguments.repeats)
