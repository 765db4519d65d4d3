"""Projected against measured communication time, over 4 hosts whose bandwidth is capped. Needs root and MPICH.

    python benchmarks/capped_links.py

The links are fitted once, on a ring, and the fit is then projected to other graphs, sizes and node counts.
"""

import sys
import tempfile
from pathlib import Path

import dog_mpi
from dog_mpi.config.resolve import resolve
from dog_mpi.experiments.projection import forecast, projected_seconds

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from hosts import cluster

from launch import cli

HOSTS, BYTES_PER_SECOND = 4, 5_000_000
SETTINGS = [
    ["topology=ring", "data.features=2000", "rounds=300"],
    ["topology=complete", "data.features=5000", "rounds=100"],
    ["topology=torus", "nodes=16", "data.features=1000", "rounds=150"],
    ["topology=one-peer-exponential", "gossip.codec=float32", "data.features=10000", "rounds=300"],
]

with tempfile.TemporaryDirectory() as scratch, cluster(HOSTS, Path(scratch)) as hosts:
    hosts.cap(BYTES_PER_SECOND)
    cli(HOSTS, "rounds=10", "output.measure_links=true", "--out", f"{scratch}/fit", **hosts.options)
    links = dog_mpi.load(f"{scratch}/fit").summary["communication"]["links"]
    latency, bandwidth = links["latency_seconds"], links["bytes_per_second"]
    print(f"cap {BYTES_PER_SECOND / 1e6:g} MB/s; fitted {bandwidth / 1e6:.2f} MB/s and {latency * 1e6:.0f} us")
    for number, words in enumerate(SETTINGS):
        cli(HOSTS, *words, "regret.static=false", "--out", f"{scratch}/{number}", **hosts.options)
        result = dog_mpi.load(f"{scratch}/{number}")
        summary, config = result.summary, resolve(result.config)
        plan = forecast(config, HOSTS, summary["parameters"])
        projected = projected_seconds(plan, config, HOSTS, summary["rounds"], latency, bandwidth)
        measured = summary["timing"]["mean_seconds"]["waiting"]
        print(*words, f"\n  projected {projected:.2f} s, waited {measured:.2f} s: {projected / measured - 1:+.0%}")
