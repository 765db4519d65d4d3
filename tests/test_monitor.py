"""Open MPI's own count of the bytes between ranks, against the ledger."""

from collections import Counter
from pathlib import Path

import pytest

import dog_mpi
from launch import cli, is_open_mpi, launcher_version

HAS_MONITOR = is_open_mpi() and ") 4." not in launcher_version()
REASON = "needs Open MPI 5: the monitor of 4.1 crashes in Ineighbor_alltoallv, and MPICH has none"
pytestmark = [pytest.mark.launcher, pytest.mark.skipif(not HAS_MONITOR, reason=REASON)]
RANKS = 6


def monitored(name, *words):
    """Bytes for each pair of ranks: by the monitor, and the ledger's for models."""
    settings = {"enable": 2, "enable_output": 3, "filename": Path.cwd() / name}
    flags = [word for key, value in settings.items() for word in ("--mca", f"pml_monitoring_{key}", value)]
    cli(RANKS, *words, "regret.static=false", "--out", name, flags=flags)
    seen = Counter()
    for path in Path().glob(f"{name}.*.prof"):
        for kind, *fields in (line.split() for line in path.read_text().splitlines() if line.strip()):
            if kind in ("E", "I"):  # The program's messages, and those inside collectives.
                seen[int(fields[0]), int(fields[1])] += int(fields[2])
    table = dog_mpi.load(name).traffic
    rows = zip(*(table[column].tolist() for column in ("purpose", "sender", "receiver", "bytes")), strict=True)
    return seen, {(sender, receiver): size for purpose, sender, receiver, size in rows if purpose == "models"}


@pytest.mark.parametrize(
    ("words", "pairs"),
    [
        (["nodes=6"], 12),
        (["nodes=14", "topology={name: watts-strogatz, rewire: 0.1}"], None),
        (["nodes=6", "gossip.codec=float16", "gossip.every=3"], 12),
        (["nodes=6", "algorithm=choco", "gossip={codec: top-k, keep: 2}"], 12),
        (["nodes=6", "algorithm=choco", "gossip.codec=quantize"], 12),
        (["nodes=6", "topology=one-peer-exponential"], 18),
    ],
    ids=["dense", "hosting", "float16", "top-k", "quantize", "one-peer"],
)
def test_the_monitor_confirms_the_model_bytes(words, pairs):
    # Two runs that differ only in how often they talk have the same set-up and reports, so their difference is models.
    talking, claimed = monitored("talks", "rounds=100", "gossip.every=1", *words)
    silent, none = monitored("quiet", "rounds=100", *words, "gossip.every=101")
    assert not none and len(claimed) == (pairs or len(claimed)) < RANKS * (RANKS - 1)
    assert {pair: talking[pair] - silent[pair] for pair in talking | silent if talking[pair] != silent[pair]} == claimed
