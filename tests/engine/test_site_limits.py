"""What a site's file system and MPI library may refuse, though one machine's do not."""

import fcntl
import sys
from pathlib import Path

import numpy as np
import pytest

import dog_mpi
from dog_mpi import InputError
from dog_mpi.support.locks import exclusively
from helpers.launch import mpirun


@pytest.mark.parametrize("failing", [["flock"], ["flock", "lockf"]])
def test_a_lock_call_that_fails_in_an_unknown_way_still_keeps_a_second_job_out(run, monkeypatch, failing):
    def fail(*arguments):
        raise OSError(524, "Unknown error 524")

    for name in failing:
        monkeypatch.setattr(fcntl, name, fail)
    with exclusively(Path("lock")):
        assert Path("lock.held").is_symlink() == ("lockf" in failing)
        with pytest.raises(InputError, match="another job"), exclusively(Path("lock")):
            pass
    assert run("rounds=3").summary["status"] == "done"


ABORTS_FROM_A_THREAD = """
import sys, threading
from dog_mpi.comm import startup
comm, find_world = startup.world(own_process=True), startup.joined_world
from dog_mpi.comm.team import Team

def joined_world():
    print("MPI is called by", threading.current_thread().name, flush=True)
    return find_world()

team, startup.joined_world, startup.HANDOVER_SECONDS = Team(comm), joined_world, float(sys.argv[2])
if comm.rank == 0:
    threading.Timer(0.1, startup.abort, [7]).start()
comm.Recv(bytearray(1)) if sys.argv[1] == "blocks" else team.finish(comm.Irecv(bytearray(1)))
"""


@pytest.mark.launcher
@pytest.mark.parametrize(
    ("main", "seconds", "callers"),
    [("polls", 30, ["MainThread"]), pytest.param("blocks", 0.1, ["Thread-1"], marks=pytest.mark.slow)],
)
def test_another_thread_calls_mpi_to_end_a_job_only_if_the_main_one_cannot(main, seconds, callers):
    job = mpirun(2, sys.executable, "-c", ABORTS_FROM_A_THREAD, main, seconds, status=None, timeout=60)
    assert [line.split()[-1] for line in job.stdout.splitlines() if "is called by" in line] == callers
    assert job.returncode and "Traceback" not in job.stderr


WITH_SMALL_INTS = """
import sys, numpy as np, dog_mpi, dog_mpi.comm.team
from mpi4py import MPI
dog_mpi.comm.team.LARGEST_COUNT = LARGEST = 200

def check(buffer):
    if isinstance(buffer, list):
        assert np.sum(buffer[1]) <= LARGEST, "a count or displacement overflows"

class Checked(MPI.Intracomm):
    '''The real communicator, and all its copies, with a look at the counts on their way in.'''
    def Igatherv(self, own, every):
        check(every)
        return super().Igatherv(own, every)
    def Iallgatherv(self, own, every):
        check(every)
        return super().Iallgatherv(own, every)
    def Ireduce(self, first, second, operation):
        check([None, (first if second is None else second).size])
        return super().Ireduce(first, second, operation)

dog_mpi.run({}, *sys.argv[1:], comm=Checked(MPI.COMM_WORLD), out="small")
"""


@pytest.mark.launcher
@pytest.mark.slow
def test_no_count_exceeds_the_largest_int(run):
    words = "nodes=25", "rounds=9", "algorithm=cog", "gossip.codec=float16", "regret.global_loss=true"
    mpirun(2, sys.executable, "-m", "mpi4py", "-c", WITH_SMALL_INTS, *words, timeout=60)
    small, usual = dog_mpi.load("small"), run(*words)
    assert np.array_equal(small.models, usual.models)
    np.testing.assert_allclose(small.nodes["global_regret"], usual.nodes["global_regret"], rtol=1e-12)
