"""Simulated and projected times against measured ones, on 4 hosts with capped and delayed lines. Needs root and MPICH.

    python benchmarks/capped_links.py

Its figures are in docs/simulated-time.md and docs/communication.md. No prediction uses the run that it predicts.
"""

import json
import shlex
import sys
import tempfile
from pathlib import Path

import dog_mpi
from dog_mpi.config.resolve import resolve
from dog_mpi.experiments.projection import forecast, projected_seconds

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers.hosts import FRAME_BYTES, cluster
from helpers.launch import ROOT, mpirun

HOSTS, BYTES_PER_SECOND = 4, 1_000_000
# A full frame carries 1,448 bytes of TCP's payload, and every second one is answered by a frame of 66 bytes.
PAYLOAD_PER_SECOND = BYTES_PER_SECOND * 1448 / (FRAME_BYTES + 66 / 2)
RANKS = Path(__file__).resolve().with_name("capped_ranks.py")
COMMON = f"nodes={HOSTS} topology=ring regret.static=false"
SLOW = shlex.quote(f"loss.name={RANKS}:SlowLoss")
ROUNDS = {1000: 24, 10_000: 10}  # For each number of parameters.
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
PROJECTED = [
    "data.features=2000 rounds=50",
    "topology=complete data.features=5000 rounds=12",
    "topology=torus nodes=16 data.features=1000 rounds=25",
    "topology=one-peer-exponential gossip.codec=float32 data.features=10000 rounds=40",
]


def over_network(latency: float, environment: dict[str, str], settings: list[str]) -> list[dog_mpi.Result]:
    """A short run that measures the links, and then a run for each setting."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    fit = f"{SLOW} data.features={min(ROUNDS)} rounds=40 output.measure_links=true"
    runs = {f"{folder}/{number}": shlex.split(f"{COMMON} {words}") for number, words in enumerate([fit, *settings])}
    with cluster(HOSTS, folder, latency) as hosts:
        hosts.cap(BYTES_PER_SECOND)
        options = hosts.options | {"env": hosts.options["env"] | environment | {"PYTHONPATH": str(ROOT)}}
        mpirun(HOSTS, sys.executable, RANKS, json.dumps(runs), timeout=600, **options)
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


def compare_clock(title: str, latency: float, fit: dog_mpi.Result, results: list[dog_mpi.Result]) -> None:
    suggested = fit.summary["communication"]["links"]["suggested"]
    columns = "method", "parameters", "measured", "from known values", "error", "from suggested values", "error"
    print_head(f"### {title}\n\nThe suggested values were `{suggested}`.", *columns)
    for ((method, size), words), result in zip(SIMULATED.items(), results, strict=True):
        measured = result.summary["seconds"]["loop"]
        known = f"network.latency={latency} network.access={PAYLOAD_PER_SECOND} network.compute={compute[size]}"
        first, second = (seconds_here(f"{words} {values}")["simulated"] for values in (known, suggested))
        name = f"`{method.removeprefix('algorithm=')}`"
        print_row(name, f"{size:,}", f"{measured:.2f} s", *with_error(first, measured), *with_error(second, measured))


def compare_projection(title: str, fit: dog_mpi.Result, results: list[dog_mpi.Result]) -> None:
    links = fit.summary["communication"]["links"]
    print_head(title, "setting", "measured waiting", "projected", "error")
    for words, result in zip(PROJECTED, results, strict=True):
        summary, config = result.summary, resolve(result.config)
        plan, rounds = forecast(config, HOSTS, summary["parameters"]), summary["rounds"]
        projected = projected_seconds(
            plan, config.gossip, HOSTS, rounds, links["latency_seconds"], links["bytes_per_second"]
        )
        measured = summary["timing"]["mean_seconds"]["waiting"]
        print_row(f"`{words}`", f"{measured:.2f} s", *with_error(projected, measured))


with tempfile.TemporaryDirectory() as scratch:
    compute = {size: seconds_here(f"{SLOW} nodes=1 data.features={size} rounds=40")["loop"] / 40 for size in ROUNDS}
    print("A round of one node alone:", ", ".join(f"{compute[size] * 1e3:.1f} ms at {size:,}" for size in ROUNDS))
    slow = [f"{words} {SLOW}" for words in SIMULATED.values()]
    near_fit, *near = over_network(0.001, {}, slow + PROJECTED)
    compare_clock("A latency of 1 ms", 0.001, near_fit, near[: len(slow)])
    for ending, environment in ("", {}), (", without acknowledgements and with a server", AS_THE_CLOCK):
        far_fit, *far = over_network(0.02, environment, slow)
        compare_clock(f"A latency of 20 ms{ending}", 0.02, far_fit, far)
    compare_projection("`project`, at a latency of 1 ms:", near_fit, near[len(slow) :])
