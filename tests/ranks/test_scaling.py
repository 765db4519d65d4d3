"""`nodes_per_rank`, and sweeps over the ranks, on 3 ranks."""

import time

import numpy as np
import pytest
from mpi4py import MPI

import dog_mpi
from dog_mpi import InputError

WORLD = MPI.COMM_WORLD
SHORT = {"rounds": 12, "regret.static": False}
SLEEPER = """
import time
from dog_mpi.learning.algorithms.dog import Dog

class Sleeper(Dog):
    def learn(self, *arguments):
        time.sleep(0.04)
        super().learn(*arguments)
"""


def test_the_nodes_stay_through_a_resume_and_in_the_stored_config(run_on):
    whole = run_on(1, nodes=6, **SHORT)
    stopped = run_on(3, "checkpoint.wall_seconds=1e-9", "output.block_rounds=3", nodes_per_rank=2, **SHORT)
    assert stopped.summary["status"] == "stopped"
    with pytest.raises(InputError, match="already has nodes=6"):
        dog_mpi.resume(stopped.folder, "nodes_per_rank=3", progress=False)
    resumed = run_on(2, "checkpoint.wall_seconds=null", resume=stopped.folder)
    repeated = dog_mpi.run(resumed.folder / "config.yaml", out="again", progress=False)
    assert np.array_equal(resumed.models, whole.models) and np.array_equal(repeated.models, whole.models)
    assert run_on(2, nodes_per_rank=4, start_from=str(whole.folder), **SHORT).summary["nodes"] == 8


@pytest.mark.filterwarnings("ignore:this job has 3 ranks")
def test_weak_scaling_as_far_as_the_job_goes():
    content = {"base": SHORT | {"nodes_per_rank": 2}, "grid": {"ranks": [1, 3, 4]}, "repeats": 1, "warmup": 0}
    results = dog_mpi.sweep(content, out="weak", progress=False).results
    assert (results["ranks"].tolist(), results["nodes"].tolist()) == ([1, 3], [2, 6])
    assert not results["timing_shared"][0]
    everywhere = dog_mpi.sweep({"base": content["base"]}, out="all", progress=False).results
    assert (everywhere["ranks"].tolist(), everywhere["nodes"].tolist()) == ([3], [6])


def test_ranks_without_a_run_sleep(write):
    base = SHORT | {"algorithm": f"{write('sleeper.py', SLEEPER)}:Sleeper"}
    began, used = time.perf_counter(), time.thread_time()
    dog_mpi.sweep({"base": base, "grid": {"ranks": [1]}, "repeats": 1, "warmup": 0}, out="out", progress=False)
    assert WORLD.rank == 0 or time.thread_time() - used < (time.perf_counter() - began) / 4
