"""Jobs with `decentralize` end when one rank goes wrong, and Open MPI's monitor confirms their bytes."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import dog_mpi
from helpers.launch import MONITORED, has_monitor, mpirun

pytestmark = [pytest.mark.launcher, pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")]
JOB = sys.executable, "-m", "helpers.own_loop_jobs"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("raises_in_the_block", "the loader broke"),
        ("raises_without_a_block", "the loader broke"),
        ("waits_in_its_own_barrier", "checkpoint.stall_seconds"),
    ],
)
def test_a_job_ends_and_says_why(script, cause):
    job = mpirun(2, *JOB, script, status=None, timeout=90)
    assert job.returncode and any(cause in line for line in job.stderr.splitlines() if "Error: " in line), job.stderr
    assert not Path("run/summary.json").exists()


@pytest.mark.slow
def test_a_scripts_end_closes_its_node():
    mpirun(2, *JOB, "ends_without_closing", timeout=90)
    assert dog_mpi.load("run").nodes["steps"].tolist() == [6, 3]


@pytest.mark.skipif(not has_monitor(), reason="needs the monitor of Open MPI 5")
def test_the_monitor_confirms_the_bytes_and_sees_nothing_else_in_the_loop():
    wide = 132 * 257 + 258 * 3
    star, shares = np.array([[0, 1, 1], [1, 0, 0], [1, 0, 0]]), np.diff([wide * rank // 3 for rank in range(4)])
    # Each case's script and keys, and the bytes that each rank sends each other one in a round.
    cases = {
        "float32": ("Wide", {}, 4 * wide * star),
        "float16": ("Wide", {"gossip": {"codec": "float16", "every": 2}}, 2 * wide // 2 * star),
        "top-k": ("Wide", {"algorithm": "choco", "gossip": {"codec": "top-k", "keep": 100}}, 6 * 100 * star),
        "statistics": ("Normalised", {}, 4 * (47 + 10) * star),
        "timed": ("Wide", {"gossip": {"delay": 2}, "network": {"latency": "1ms"}}, 4 * wide * star),
        "cog": ("Wide", {"algorithm": "cog"}, 4 * (shares + shares[:, None]) * (1 - np.eye(3))),
        "narrow-cog": ("Normalised", {"algorithm": "cog"}, 4 * (47 + 10) * star),
    }
    plan = {case: (kind, keys | {"topology": "star"}) for case, (kind, keys, _) in cases.items()}
    mpirun(3, *JOB, "monitored", json.dumps(plan), flags=MONITORED)
    for case, (*_, sizes) in cases.items():
        traffic, ledger = dog_mpi.load(case).traffic, np.zeros((3, 3))
        models = traffic["purpose"] == "models"
        ledger[traffic["sender"][models], traffic["receiver"][models]] = traffic["bytes"][models]
        seen = [np.load(f"seen-{case}-{rank}.npy").tolist() for rank in range(3)]
        assert seen == ledger.tolist() == (20 * sizes).tolist(), case
