"""Open MPI's own count of the bytes between ranks, against the ledger."""

import sys
from collections import Counter
from pathlib import Path

import pytest

import dog_mpi
from launch import is_open_mpi, launcher_version, mpirun

HAS_MONITOR = is_open_mpi() and ") 4." not in launcher_version()
REASON = "needs the monitor of Open MPI 5"
pytestmark = [pytest.mark.launcher, pytest.mark.skipif(not HAS_MONITOR, reason=REASON)]
RANKS = 6
# Open MPI's monitor of collectives crashes in Ineighbor_alltoallv, so it is left out. The monitor of single messages
# sees those inside collectives too, but it needs a table that the other would have made.
PROGRAM = """
import ctypes, runpy
from mpi4py import MPI
ctypes.CDLL(MPI.__file__).mca_common_monitoring_coll_new(ctypes.c_void_p(MPI.COMM_WORLD.handle))
runpy.run_module("dog_mpi", run_name="__main__")
"""


def monitored(name, *words):
    """Bytes for each pair of ranks: by the monitor, and the ledger's for models and for headers."""
    settings = {"enable": 2, "enable_output": 3, "filename": Path.cwd() / name}
    flags = [word for key, value in settings.items() for word in ("--mca", f"pml_monitoring_{key}", value)]
    flags += "--mca", "coll", "^monitoring"
    mpirun(RANKS, sys.executable, "-c", PROGRAM, *words, "regret.static=false", "--out", name, flags=flags)
    seen = Counter()
    for path in Path().glob(f"{name}.*.prof"):
        for kind, *fields in (line.split() for line in path.read_text().splitlines() if line.strip()):
            if kind in ("E", "I"):  # The program's messages, and those inside collectives.
                seen[int(fields[0]), int(fields[1])] += int(fields[2])
    table = dog_mpi.load(name).traffic
    rows = list(zip(*(table[column].tolist() for column in ("purpose", "sender", "receiver", "bytes")), strict=True))
    return (
        seen,
        {(sender, receiver): size for purpose, sender, receiver, size in rows if purpose == "models"},
        Counter({(sender, receiver): size for purpose, sender, receiver, size in rows if purpose == "headers"}),
    )


def pairs_that_share_an_edge(name):
    result = dog_mpi.load(name)
    senders, receivers = (result.nodes["rank"][nodes].tolist() for nodes in result.table("edges.csv").values())
    return {pair for pair in zip(senders, receivers, strict=True) if pair[0] != pair[1]}


@pytest.mark.parametrize(
    ("words", "pairs"),
    [
        (["nodes=6"], 12),
        (["nodes=14", "topology={name: watts-strogatz, rewire: 0.1}"], 12),
        (["nodes=6", "gossip.codec=float16", "gossip.every=3"], 12),
        (["nodes=6", "algorithm=choco", "gossip={codec: top-k, keep: 2}"], 12),
        (["nodes=6", "algorithm=choco", "gossip.codec=quantize"], 12),
        (["nodes=6", "topology=one-peer-exponential"], 18),
        (["nodes=6", "algorithm=tracking"], 12),
        (["nodes=6", "gossip.steps=3"], 12),
        (["nodes=6", "algorithm=released_plugins:EveryTenth"], 12),
        (
            [
                "nodes=14",
                "algorithm=event",
                "data.features=1000",
                "step.size=0.003",
                "algorithm.options.threshold=0.02",
            ],
            12,
        ),
        (["nodes=14", "gossip.delay=3", "faults={link_failure: 0.3, message_loss: 0.1}"], 12),
    ],
    ids=[
        "dense",
        "hosting",
        "float16",
        "top-k",
        "quantize",
        "one-peer",
        "tracking",
        "steps",
        "tenth",
        "event",
        "faults",
    ],
)
def test_the_monitor_confirms_the_model_bytes(words, pairs):
    # Two runs that differ only in how often they talk have the same set-up and reports, so their difference is models.
    talking, claimed, headers = monitored("talks", "rounds=100", "gossip.every=1", *words)
    silent, none, _ = monitored("quiet", "rounds=100", *words, "gossip.every=101")
    assert not none and claimed.keys() == pairs_that_share_an_edge("talks") and len(claimed) == pairs
    seen = {pair: talking[pair] - silent[pair] for pair in talking | silent}
    # The counters themselves go to rank 0 at the end, and a rank that has sent something has more of them.
    surplus = {pair: size - claimed.get(pair, 0) - headers[pair] for pair, size in seen.items()}
    assert all(0 <= size < 200 * (receiver == 0) + 1 for (_, receiver), size in surplus.items()), surplus
    assert sum(headers.values()) == 100 * 12 * ("algorithm=event" in words)
