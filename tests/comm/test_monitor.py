"""Open MPI's own count of the bytes between ranks, against the ledger."""

import json
import sys
from collections import Counter
from itertools import permutations

import numpy as np
import pytest

import dog_mpi
from helpers.launch import MONITORED, ROOT, TESTS, has_monitor, mpirun

REASON = "needs the monitor of Open MPI 5"
pytestmark = [pytest.mark.launcher, pytest.mark.skipif(not has_monitor(), reason=REASON)]
RANKS = 6
EVENT = ["nodes=14", "algorithm=event", "data.features=1000", "step.size=0.003", "algorithm.options.threshold=0.02"]
# Each case's keys, and the number of pairs of ranks that talk.
CASES = {
    "dense": (["nodes=6"], 12),
    "hosting": (["nodes=14", "topology={name: watts-strogatz, rewire: 0.1}"], 12),
    "float16": (["nodes=6", "gossip.codec=float16", "gossip.every=3"], 12),
    "top-k": (["nodes=6", "algorithm=choco", "gossip={codec: top-k, keep: 2}"], 12),
    "quantize": (["nodes=6", "algorithm=choco", "gossip.codec=quantize"], 12),
    "own-codec": (["nodes=6", "algorithm=choco", f"gossip.codec={ROOT}/examples/codec.py:Sign"], 12),
    "one-peer": (["nodes=6", "topology=one-peer-exponential"], 18),
    "tracking": (["nodes=6", "algorithm=tracking"], 12),
    "steps": (["nodes=6", "gossip.steps=3"], 12),
    "tenth": (["nodes=6", "algorithm=released_plugins:EveryTenth"], 12),
    "event": (EVENT, 12),
    "event-collective": ([*EVENT, "gossip.transport=neighbourhood"], 12),
    # The monitor does not see persistent sends.
    "point-to-point": (["nodes=14", "gossip.transport=point-to-point", "gossip.persistent=false"], 12),
    "relay-sum": (["nodes=14", "algorithm=relay-sum", "topology={name: binary-tree, placement: blocks}"], 14),
    "power-gossip": (["nodes=9", "algorithm=power-gossip", "topology=complete", "model={name: mlp, hidden: [7]}"], 30),
    "matching": (["nodes=9", "topology=random-matching"], 30),
    "faults": (["nodes=14", "gossip.delay=3", "faults={link_failure: 0.3, message_loss: 0.1}"], 12),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The folder of two runs for each case. They share one job, since starting it takes longer than a run."""
    folder, plan, short = tmp_path_factory.mktemp("monitored"), {}, ("rounds=100", "regret.static=false")
    for case, (words, _) in CASES.items():
        plan[f"{folder}/{case}-talks"] = *short, "gossip.every=1", *words
        plan[f"{folder}/{case}-quiet"] = *short, *words, "gossip.every=101"
    mpirun(RANKS, sys.executable, TESTS / "helpers/monitored.py", json.dumps(plan), flags=MONITORED, timeout=220)
    return folder


def monitored(folder):
    """Bytes for each pair of ranks: by the monitor, and the ledger's for models and for headers."""
    seen = Counter(dict(np.ndenumerate([np.load(folder / f"seen-{rank}.npy") for rank in range(RANKS)])))
    table = dog_mpi.load(folder).traffic
    rows = list(zip(*(table[column].tolist() for column in ("purpose", "sender", "receiver", "bytes")), strict=True))
    return (
        seen,
        {(sender, receiver): size for purpose, sender, receiver, size in rows if purpose == "models"},
        Counter({(sender, receiver): size for purpose, sender, receiver, size in rows if purpose == "headers"}),
    )


def pairs_that_share_an_edge(folder):
    result = dog_mpi.load(folder)
    if not (folder / "edges.csv").exists():  # In matchings, any two may.
        return set(permutations(range(RANKS), 2))
    senders, receivers = (result.nodes["rank"][nodes].tolist() for nodes in result.table("edges.csv").values())
    return {pair for pair in zip(senders, receivers, strict=True) if pair[0] != pair[1]}


@pytest.mark.parametrize("case", CASES)
def test_the_monitor_confirms_the_model_bytes(runs, case):
    # Two runs that differ only in how often they talk have the same set-up and reports, so their difference is models.
    talking, claimed, headers = monitored(runs / f"{case}-talks")
    silent, none, _ = monitored(runs / f"{case}-quiet")
    words, pairs = CASES[case]
    assert not none and claimed.keys() == pairs_that_share_an_edge(runs / f"{case}-talks") and len(claimed) == pairs
    seen = {pair: talking[pair] - silent[pair] for pair in talking | silent}
    # The counters themselves go to rank 0 at the end, and a rank that has sent something has more of them.
    surplus = {pair: size - claimed.get(pair, 0) - headers[pair] for pair, size in seen.items()}
    assert all(0 <= size < 200 * (receiver == 0) + 1 for (_, receiver), size in surplus.items()), surplus
    assert sum(headers.values()) == 100 * 12 * ("algorithm=event" in words)
