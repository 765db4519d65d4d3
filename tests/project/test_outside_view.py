"""What a profiler, and hosts with clocks of their own, see of a run."""

import os

import pytest

import dog_mpi
from helpers.launch import DOG_MPI, TESTS, mpirun
from helpers.traces import Trace

pytestmark = pytest.mark.cluster
SLEEPER = """
import time
from mpi4py import MPI
import dog_mpi

class Sleeper(dog_mpi.Loss):
    labels = "numbers"

    def value(self, scores, labels):
        return (scores[..., 0] - labels) ** 2 / 2

    def slope(self, scores, labels):
        time.sleep(0.002 * MPI.COMM_WORLD.rank)
        return scores - labels[..., None]
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs a core for each rank")
def test_a_profiler_sees_the_loop_and_all_its_waiting(write, tmp_path):
    write("sleeper.py", SLEEPER)
    mpirun(None, "mpicc", "-shared", "-fPIC", TESTS / "inputs/profiler.c", "-o", "profiler.so")
    words = "rounds=200", "loss=sleeper.py:Sleeper", "step.size=0.01", "regret.static=false", "--out", "run"
    job = mpirun(2, "env", f"LD_PRELOAD={tmp_path}/profiler.so", *DOG_MPI, *words)
    _, name, starts, polls, waited = next(line for line in job.stdout.splitlines() if "profile," in line).split(",")
    assert (name, int(starts), int(polls)) == ("dog_mpi neighbours", 200, 0)
    assert 0.2 < float(waited) == pytest.approx(dog_mpi.load("run").ranks["waiting_seconds"][0], rel=0.1)


def test_a_timeline_of_hosts_whose_clocks_are_hours_apart(tmp_path):
    enter = 'n=$((PMI_RANK % 2)); exec unshare --uts --time --fork --monotonic $((9000 * n)) sh -c "$0" $n "$@"'
    name = 'hostname host$0; exec "$@"'
    mpirun(4, "sh", "-c", enter, name, *DOG_MPI, "rounds=60", "output.trace=[11, 30]", "--out", "run")
    trace, summary = Trace(tmp_path / "run/trace.json"), dog_mpi.load("run").summary
    trace.assert_sound()
    assert summary["provenance"]["hosts"] == {"host0": 2, "host1": 2} and summary["trace"]["clock_error_seconds"] > 0
    assert (
        len(trace.arrows) == 20 * 8
        and max(finish["ts"] for _, finish in trace.arrows) < 1e6 * summary["seconds"]["loop"]
    )
