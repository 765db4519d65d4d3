"""The cases of compare.py that set other paths beside plain DOG, beside NumPy, and beside other programs."""

import os
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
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
from scipy import sparse

from dog_mpi.config.schema import Data, Topology
from dog_mpi.data.streams.synthetic import SyntheticStream
from dog_mpi.graphs.topologies import build_mixing_graph

BASELINES = Path(__file__).parent / "baselines"
BUDGET = Path(__file__).parents[1] / "examples/budget.py"
PATHS = {
    "dog": [],
    "local": ["algorithm=local"],
    "squared": ["loss=squared"],
    "data.batch=2": ["data.batch=2"],
    "softmax": ["loss=softmax"],
    "dog-atc": ["algorithm=dog-atc"],
    "push-sum": ["algorithm=push-sum"],
    "float16": ["gossip.codec=float16"],
    "choco, top-k": ["algorithm=choco", "gossip.codec=top-k"],
    "choco, quantize": ["algorithm=choco", "gossip.codec=quantize"],
    "gossip.steps=3": ["gossip.steps=3"],
    **{name: [f"algorithm={name}"] for name in ("tracking", "event", "exact-diffusion", "admm", "dual-averaging")},
    "mirror-descent": ["algorithm=mirror-descent", "domain=simplex"],
    "ad-ftgl": ["algorithm=ad-ftgl", "algorithm.options.block=10"],
    "auto": ["algorithm=auto"],
    **{name: [f"algorithm={name}"] for name in ("quasi-global", "diloco", "noloco")},
    **{name: [f"step.optimizer={name}"] for name in ("momentum", "adam")},
    "relay-sum": ["algorithm=relay-sum", "topology={name: binary-tree, degree: null}"],
    "power-gossip": ["algorithm=power-gossip", "loss=softmax"],
    "step.clip=1": ["step.clip=1"],
}
# These are only set beside NumPy. A name is that of a method, and then perhaps of some other samples.
MORE_PATHS = {
    "cog": ["algorithm=cog"],
    "nesterov": ["step.optimizer=nesterov"],
    "cosine": ["step.schedule=cosine", "step.warmup=10"],
    "gossip.every=4": ["gossip.every=4"],
    "gossip.delay=2": ["gossip.delay=2"],
    "message loss": ["faults.message_loss=0.1"],
    "link failure": ["faults.link_failure=0.1"],
    **{name: [f"liars={{attack: {name}, nodes: {[*range(0, 10_000, 10)]}}}"] for name in ("alie", "ipm", "dissensus")},
    "random-matching": ["topology={name: random-matching, degree: null}"],
    "base": ["topology={name: base, degree: 1}"],
    "own graph": [f"topology.name={BASELINES}/epidemic.py:pushes", "topology.degree=null"],
    "choco, one bit": ["algorithm=choco", "gossip={codec: quantize, bits: 1}"],
    "choco, own codec": ["algorithm=choco", f"gossip.codec={BUDGET.parent}/codec.py:Sign"],
    "ball": ["domain={name: ball, radius: 0.5}"],
    "own domain": [f"domain={BUDGET}:box"],
    "primal-dual": [f"domain={BUDGET}:box", f"algorithm={BUDGET}:PrimalDual"],
    "fourier": ["model={name: fourier, features: 50}"],
    "local; standardised": ["algorithm=local", "data.standardize=true"],
    "local; 3 features": ["algorithm=local"],
    "local; 100 features": ["algorithm=local"],
    "dog; 100 features": [],
    "dog; batch 16": ["data.batch=16"],
    "dog; batch 4, 50 features": ["data.batch=4"],
}
# By how much the losses may differ where NumPy draws other random numbers.
OTHER_DRAWS = {
    "choco, quantize": 1e-3,
    "message loss": 1e-3,
    "link failure": 1e-3,
    "random-matching": 1e-2,
    "fourier": 0.1,
    "power-gossip": 1e-2,
}


class Shape(NamedTuple):
    batch: int = 1
    features: int = 10
    classes: int = 2


SHAPES = {
    "data.batch=2": Shape(batch=2),
    "softmax": Shape(classes=3),
    "power-gossip": Shape(classes=3),
    "local; 3 features": Shape(features=3),
    "local; 100 features": Shape(features=100),
    "dog; 100 features": Shape(features=100),
    "dog; batch 16": Shape(batch=16),
    "dog; batch 4, 50 features": Shape(batch=4, features=50),
}


def stored_samples(scratch: Path, nodes: int, rounds: int, shape: Shape) -> tuple[list[str], Path]:
    """The paper's stream as shards, with a third class if need be: the keys that read them, and a file for NumPy."""
    (batch, width, classes), kind = shape, "-".join(map(str, (nodes, *shape)))
    shards, given = scratch / f"shards-{kind}", scratch / f"samples-{kind}.npz"
    if not shards.exists():
        block = SyntheticStream(Data(features=width), np.arange(nodes), seed=0).read_rounds(0, rounds * batch)
        labels = (block.labels > 0) * (1.0 + (block.features[..., 0] > 1)) if classes > 2 else block.labels
        np.savez(scratch / "rows.npz", X=block.features.swapaxes(0, 1).reshape(-1, width), y=labels.T.ravel())
        by_round = [
            part.reshape(nodes, rounds, batch, *part.shape[2:]).swapaxes(0, 1).copy()
            for part in (block.features, labels)
        ]
        np.savez(given, features=by_round[0], labels=by_round[1])
        execute(
            None,
            sys.executable,
            "-m",
            "dog_mpi",
            "split",
            f"data.path={scratch}/rows.npz",
            f"nodes={nodes}",
            "--out",
            shards,
        )
    return [f"data.path={shards}", "data.standardize=false", "data.intercept=false"], given


def paths(scratch: Path, repeats: int) -> None:
    rounds = 100_000
    for ranks, names in ((2, PATHS), (1, ["dog", "local"])):
        programs = {}
        for name in names:  # Synthetic labels have two classes, so softmax reads shards.
            data = stored_samples(scratch, 2, rounds, SHAPES[name])[0] if "loss=softmax" in PATHS[name] else []
            programs[name] = partial(
                dog_mpi, ranks, *PATHS[name], *data, f"rounds={rounds}", "step.size=0.03", LOOP_ONLY
            )
        show(
            f"one node to a rank, on {ranks}, 10 features: a round",
            "us",
            microseconds(interleaved(repeats, programs), rounds),
        )


def many_paths(scratch: Path, repeats: int) -> None:
    """Both programs are given their samples: ours as shards, and NumPy's in memory."""
    nodes = 10_000
    mixing = build_mixing_graph(Topology(name="random-regular", degree=15), nodes, 0)
    sparse.save_npz(scratch / "weights.npz", mixing.matrices[0])
    for name, keys in (PATHS | MORE_PATHS).items():
        shape = SHAPES.get(name, Shape())
        rounds = min(100, 4000 // (shape.batch * shape.features))  # So that the samples take at most 320 MB.
        data, given = stored_samples(scratch, nodes, rounds, shape)
        script = sys.executable, BASELINES / "methods.py", name, rounds, scratch / "weights.npz", given, mixing.rho
        ours = partial(dog_mpi, None, *data, *RANDOM_GRAPH, *keys, "step.size=0.03", LOOP_ONLY)
        results = interleaved(repeats, {"NumPy and SciPy": partial(baseline, None, *script), "dog_mpi": ours})
        require_same_loss(*(own[0] for own in results.values()), tolerance=OTHER_DRAWS.get(name, 1e-7))
        show(f"10,000 nodes on one rank, {name}: a round", "us", microseconds(results, rounds))


def regret(scratch: Path, repeats: int) -> None:
    for graph, words in {"a ring": (), "degree 15": RANDOM_GRAPH}.items():
        seconds = [dog_mpi(None, "nodes=10000", "rounds=300", *words).summary["seconds"] for _ in range(repeats)]
        times = {name: [one[name] for one in seconds] for name in ("loop", "regret")}
        show(f"10,000 nodes, {graph}, 300 rounds, one rank", "s", times)


def sparse_rows(scratch: Path, repeats: int) -> None:
    """Vowpal Wabbit makes one pass of plain gradient descent over the same rows, reading its text as it goes."""
    rows, width, random = 100_000, 1 << 20, np.random.default_rng(0)
    columns = (width * random.random((rows, 60)) ** 4).astype(int)  # Some features are common, as words are.
    labels = np.where(random.normal(size=width)[columns].sum(axis=1) > 0, 1, -1)
    entries = [" ".join(f"{column + 1}:0.25" for column in sorted(set(own))) for own in columns.tolist()]
    for name, form in (("rows.svm", "{} {}\n"), ("rows.vw", "{} | {}\n")):
        (scratch / name).write_text("".join(map(form.format, labels, entries)))
    ours = (
        f"data={{path: {scratch}/rows.svm, cache: {scratch}/cache, features: {width}, standardize: false}}",
        "step.size=0.1",
    )
    programs = {"dog_mpi's loop": partial(dog_mpi, None, *ours, "nodes=4", "gossip.every=2500", LOOP_ONLY)}
    if find_spec("vowpalwabbit"):
        theirs = partial(baseline, None, sys.executable, BASELINES / "peers.py", "vw", scratch / "rows.vw")
        require_same_loss(theirs(), dog_mpi(None, *ours, "algorithm=local", "loss.l2=0", LOOP_ONLY), tolerance=1e-3)
        programs = {"Vowpal Wabbit's pass": theirs} | programs
    results = interleaved(repeats, programs)
    show(
        "100,000 rows, 2^20 features, 60 non-zeros",
        "s",
        {name: [one.loop for one in own] for name, own in results.items()},
    )
    summary = dog_mpi(None, *ours, "nodes=4", "gossip.every=2500").summary
    print(f"  static regret: {summary['seconds']['regret']:.1f} s in {summary['regret']['static_passes']} passes")


def learner(scratch: Path, repeats: int) -> None:
    """River has no step that suits itself to the samples, so its row has a fixed one beside the default too."""
    names = ["river"] * bool(find_spec("river")) + ["dictionaries", "arrays", "default step"]
    for loss, width in (("logistic", 10), ("squared", 10), ("softmax", 10), ("logistic", 3), ("logistic", 100)):
        peer = partial(baseline, None, sys.executable, BASELINES / "peers.py")
        results = interleaved(repeats, {name: partial(peer, name, loss, width) for name in names})
        require_same_loss(*(results[name][0] for name in names[:-1]), tolerance=1e-3 if loss == "softmax" else 1e-9)
        show(f"predict_one and learn_one, {loss} loss, {width} features", "us", microseconds(results, 1))


def delay(scratch: Path, repeats: int) -> None:
    """Each rank sleeps for a random time in each round, so that more ranks than cores do not hold each other up."""
    rounds, keys = 1500, (f"algorithm={BASELINES}/uneven.py:Uneven", LOOP_ONLY)
    for ranks in (2, 8):
        programs = {
            f"gossip.delay={tau}": partial(dog_mpi, ranks, *keys, f"rounds={rounds}", f"gossip.delay={tau}")
            for tau in (0, 4, 16)
        }
        results = interleaved(repeats, programs)
        ratios = {
            name: [one.loop / one.summary["timing"]["mean_seconds"]["computing"] for one in own]
            for name, own in results.items()
        }
        show(f"{ranks} ranks: a round, where a rank's own work has mean 1", "", ratios)


def released(scratch: Path, repeats: int) -> None:
    """Plain DOG against another checkout, whose kernels are built: DOG_MPI_OTHER=PATH."""
    if not (other := os.environ.get("DOG_MPI_OTHER")):
        return
    start = (
        "-c",
        f"import sys; sys.path.insert(0, {other!r}); from dog_mpi.cli import main; sys.exit(main())",
    )
    many = "nodes=10000", *RANDOM_GRAPH
    wide = "data.features=100000", "step.size=1e-5"
    settings = (2, 300_000, ()), (1, 1_000_000, ()), (1, 1000, many), (2, 1000, many), (2, 1500, wide)
    for ranks, rounds, keys in settings:
        ours = partial(dog_mpi, ranks, *keys, f"rounds={rounds}", LOOP_ONLY)
        results = interleaved(repeats, {"the other checkout": partial(ours, start=start), "this one": ours})
        require_same_loss(*(own[0] for own in results.values()), tolerance=1e-13)
        show(f"{keys[0] if keys else 'one node to a rank'}, on {ranks}: a round", "us", microseconds(results, rounds))
