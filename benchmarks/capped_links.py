"""Measured, simulated and projected times on hosts with capped and delayed lines. Needs root and MPICH.

    python benchmarks/capped_links.py [bench] [projection] [near] [far] [ideal]

Its figures are in docs/simulated-time.md and docs/communication.md. No prediction uses the run that it predicts.
"""

import json
import re
import shlex
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import dog_mpi

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers.hosts import FRAME_BYTES, cluster
from helpers.launch import ROOT, cli, mpirun

HOSTS, BYTES_PER_SECOND = 4, 1_000_000
# A full frame carries 1,448 bytes of TCP's payload, and every second one is answered by a frame of 66 bytes.
PAYLOAD_PER_SECOND = BYTES_PER_SECOND * 1448 / (FRAME_BYTES + 66 / 2)
RANKS = Path(__file__).resolve().with_name("capped_ranks.py")
COMMON = f"nodes={HOSTS} topology=ring regret.static=false"
SLOW = shlex.quote(f"loss.name={RANKS}:SlowLoss")
ROUNDS = {1000: 24, 10_000: 10}  # For each number of parameters.
FIT = f"{SLOW} data.features={min(ROUNDS)} rounds=40 output.measure_links=true"
METHODS = [
    "algorithm=dog",
    "algorithm=dog-atc",
    "algorithm=choco gossip.codec=top-k",
    "algorithm=dog gossip.delay=2",
    "algorithm=cog",
    "algorithm=cog gossip.codec=float32",
]
SIMULATED = {
    (method, size): f"{method} data.features={size} rounds={rounds}"
    for method in METHODS
    for size, rounds in ROUNDS.items()
}
AS_THE_CLOCK = {
    # With these two on, a send does not end until its receiver has acknowledged it.
    "MPIR_CVAR_CH4_OFI_ENABLE_RMA": "0",
    "MPIR_CVAR_CH4_OFI_ENABLE_ATOMICS": "0",
    # A tree in which all other ranks are children of rank 0 is a server.
    **{f"MPIR_CVAR_{call}_INTRA_ALGORITHM": "tsp_tree" for call in ("IALLREDUCE", "IBCAST")},
    **{f"MPIR_CVAR_{call}_TREE_KVAL": str(HOSTS) for call in ("IALLREDUCE", "IBCAST")},
}
PROJECTED = {  # By the number of ranks on a host.
    1: [
        "data.features=2000 rounds=50",
        "topology=complete data.features=5000 rounds=12",
        "topology=torus nodes=16 data.features=1000 rounds=25",
        "topology=one-peer-exponential gossip.codec=float32 data.features=10000 rounds=40",
        "algorithm=cog data.features=2000 rounds=40",
    ],
    2: ["nodes=8 data.features=2000 rounds=50", "topology=complete nodes=8 data.features=1000 rounds=15"],
}


def over_network(latency: float, environment: dict, settings: list[str], per_host: int = 1) -> list[dog_mpi.Result]:
    """A run for each setting."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    runs = {f"{folder}/{number}": shlex.split(f"{COMMON} {words}") for number, words in enumerate(settings)}
    with cluster(HOSTS, folder, latency) as hosts:
        hosts.cap(BYTES_PER_SECOND)
        options = hosts.options | {"env": hosts.options["env"] | environment | {"PYTHONPATH": str(ROOT)}}
        mpirun(HOSTS * per_host, sys.executable, RANKS, json.dumps(runs), timeout=600, **options)
    return [dog_mpi.load(run) for run in runs]


def seconds_here(words: str) -> dict[str, float]:
    """Of a run in this one process."""
    folder = tempfile.mkdtemp(dir=scratch)
    return dog_mpi.run(None, *shlex.split(f"{COMMON} {words}"), out=folder, progress=False).summary["seconds"]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def with_error(predicted: float, measured: float) -> tuple[str, str]:
    return f"{predicted:.2f} s", f"{predicted / measured - 1:+.0%}"


@cache
def compute(size: int) -> float:
    """A round of one node alone."""
    return seconds_here(f"{SLOW} nodes=1 data.features={size} rounds=40")["loop"] / 40


def compare_clock(title: str, latency: float, environment: dict[str, str]) -> None:
    fit, *results = over_network(latency, environment, [FIT, *(f"{words} {SLOW}" for words in SIMULATED.values())])
    suggested = fit.summary["communication"]["links"]["suggested"]
    columns = "method", "parameters", "measured", "from known values", "error", "from suggested values", "error"
    print_head(f"### {title}\n\nThe suggested values were `{suggested}`.", *columns)
    for ((method, size), words), result in zip(SIMULATED.items(), results, strict=True):
        measured = result.summary["seconds"]["loop"]
        known = f"network.latency={latency} network.access={PAYLOAD_PER_SECOND} network.compute={compute(size)}"
        first, second = (seconds_here(f"{words} {values}")["simulated"] for values in (known, suggested))
        name = f"`{method.removeprefix('algorithm=')}`"
        print_row(name, f"{size:,}", f"{measured:.2f} s", *with_error(first, measured), *with_error(second, measured))


def compare_projection() -> None:
    fit, *results = over_network(0.001, {}, [FIT, *PROJECTED[1]])
    results += over_network(0.001, {}, PROJECTED[2], per_host=2)
    print_head("### `project`, at a latency of 1 ms", "setting", "ranks on a host", "waiting", "projected", "error")
    settings = [(words, per_host) for per_host, own in PROJECTED.items() for words in own]
    for (words, per_host), result in zip(settings, results, strict=True):
        flags = "--ranks", HOSTS * per_host, "--ranks-per-host", per_host
        projected = re.search(r"(\S+) s in all", cli(None, "project", fit.folder, *words.split(), *flags).stdout)[1]
        measured = result.summary["timing"]["mean_seconds"]["waiting"]
        print_row(f"`{words}`", per_host, f"{measured:.2f} s", *with_error(float(projected), measured))


def compare_bench() -> None:
    """On two hosts, so that each rank has a core."""
    print_head("### `bench`", "cap", "fitted bandwidth", "error", "fitted latency")
    for cap in (1e6, 1e7, 1e8):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        with cluster(2, folder) as hosts:
            hosts.cap(round(cap))
            cli(2, "bench", "--sizes", "8", "--out", folder, **hosts.options)
        link = json.loads((folder / "bench.json").read_text())["links"]["between_hosts"]
        rate, latency = link["bytes_per_second"], link["latency_seconds"]
        print_row(f"{cap / 1e6:g} MB/s", f"{rate / 1e6:.3g} MB/s", f"{rate / cap - 1:+.1%}", f"{latency * 1e6:.0f} us")


CASES = {
    "bench": compare_bench,
    "projection": compare_projection,
    "near": partial(compare_clock, "A latency of 1 ms", 0.001, {}),
    "far": partial(compare_clock, "A latency of 20 ms", 0.02, {}),
    "ideal": partial(compare_clock, "A latency of 20 ms, with no acknowledgements and a server", 0.02, AS_THE_CLOCK),
}
with tempfile.TemporaryDirectory() as scratch:
    for name in sys.argv[1:] or CASES:
        CASES[name]()
