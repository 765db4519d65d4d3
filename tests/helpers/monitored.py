"""Makes several runs in one job, and saves the bytes that Open MPI saw this rank send to each other in each run.

Its argument is JSON, which gives the `key=value` words for each run's folder.
"""

import ctypes
import json
import sys
from contextlib import contextmanager
from ctypes import byref, c_int, c_void_p

import numpy as np
from mpi4py import MPI

import dog_mpi
from dog_mpi.comm.sums.reducer import Reducer

WORLD, LIBRARY = MPI.COMM_WORLD, ctypes.CDLL(MPI.__file__)
SIZE_CLASS = 2  # MPI_T_PVAR_CLASS_SIZE


def call(name, *arguments):
    """mpi4py lacks MPI's interface for tools."""
    assert getattr(LIBRARY, f"MPI_T_{name}")(*arguments) == MPI.SUCCESS, name


@contextmanager
def monitor():
    """Gives a function that returns the bytes that this rank has sent to each rank so far."""

    def bytes_sent():
        sizes = np.zeros(WORLD.size, dtype=np.int64)
        call("pvar_read", session, counter, c_void_p(sizes.ctypes.data))
        return sizes

    # Open MPI's monitor of collectives crashes in Ineighbor_alltoallv, so it is left out. The monitor of single
    # messages sees those inside collectives too, but it needs a table that the other would have made.
    LIBRARY.mca_common_monitoring_coll_new(world := c_void_p(WORLD.handle))
    index, session, counter = c_int(), c_void_p(), c_void_p()
    call("init_thread", MPI.THREAD_SINGLE, byref(c_int()))
    call("pvar_get_index", b"pml_monitoring_messages_size", SIZE_CLASS, byref(index))
    call("pvar_session_create", byref(session))
    call("pvar_handle_alloc", session, index, byref(world), byref(counter), byref(c_int()))
    call("pvar_start", session, counter)
    yield bytes_sent
    call("pvar_handle_free", session, byref(counter))
    call("pvar_session_free", byref(session))
    call("finalize")


if __name__ == "__main__":
    Reducer.post_counts = Reducer.post_sum  # So that the reports are as long whether or not a run's traffic varies.
    with monitor() as bytes_sent:
        for folder, words in json.loads(sys.argv[1]).items():
            before = bytes_sent()
            dog_mpi.run({}, *words, out=folder, progress=False)
            np.save(f"{folder}/seen-{WORLD.rank}.npy", bytes_sent() - before)
