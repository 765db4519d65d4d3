"""Starting and aborting MPI, and the checks that come first."""

import atexit
import faulthandler
import os
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NoReturn

from dog_mpi.errors import InputError, JobError, on_every_rank

Comm = Any  # An mpi4py intracommunicator.

# Each launcher's variables for the job's size and this process's rank. Slurm's come last: an mpirun inside an
# allocation starts its helpers by srun, and the ranks inherit that step's size.
LAUNCHERS = (
    ("Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("a PMI launcher (MPICH's mpirun, or srun --mpi=pmi2)", "PMI_SIZE", "PMI_RANK"),
    ("srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
FORWARDING_SECONDS = 0.2  # At an abort, launchers drop output that they have not yet forwarded.
ABORT_SIGNAL = signal.SIGURG  # Has the main thread abort. Nothing else uses it, and by default it is ignored.
HANDOVER_SECONDS = 2
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

_wished_statuses: list[int] = []  # Of other threads that want the job aborted.


def user_chose_threads() -> bool:
    return any(os.environ.get(name) for name in THREAD_VARIABLES)


def limit_threads() -> None:
    """One BLAS thread to a rank, unless the user chose otherwise. Must run before NumPy loads."""
    if not user_chose_threads():
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))


def one_thread() -> AbstractContextManager[object]:
    """The same for the libraries that are loaded already, and only for a `with` block."""
    if user_chose_threads():
        return nullcontext()
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)


def launched_as() -> tuple[str | None, int, int]:
    """The launcher, the size of its job and this process's rank in it, without starting MPI."""
    # Under `srun --pty` only task 0 keeps its shell, so what is started there has no copies.
    in_a_shell = "SLURM_PTY_PORT" in os.environ
    for name, size, rank in LAUNCHERS[:-1] if in_a_shell else LAUNCHERS:
        if os.environ.get(size, "").isdecimal():
            return name, int(os.environ[size]), int(os.environ.get(rank, "0"))
    return None, 1, 0


def load_mpi() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise on_every_rank(
            InputError(
                'no MPI library could be loaded. On a laptop, run `pip install mpich` (or install ".[mpich]"). '
                "On a cluster, load the site's MPI module, or set MPI4PY_LIBMPI to its libmpi.so. "
                f"mpi4py said: {str(error).splitlines()[0]}"
            )
        ) from error
    return MPI


def library_name() -> str:
    name, version = load_mpi().get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


def library_path() -> str | None:
    """The file that the library was loaded from, where the system tells."""
    maps = Path("/proc/self/maps")
    found = re.search(r"/\S*/libmpi(ch|_\w+)?\.so\S*", maps.read_text()) if maps.exists() else None
    return found and found[0]


def let_speaker_finish() -> None:
    """For a failure before MPI is up: some launchers kill the process that explains it as soon as another exits."""
    if launched_as()[2]:
        time.sleep(1)


def world(*, own_process: bool = False) -> Comm:
    """COMM_WORLD, unless the launcher does not match the library."""
    if "mpi4py.MPI" not in sys.modules:
        _initialize(own_process)
    if own_process:
        signal.signal(ABORT_SIGNAL, lambda *_: abort(_wished_statuses[0]) if _wished_statuses else None)
    comm = load_mpi().COMM_WORLD
    if comm.size == 1 and launched_as()[1] > 1:
        raise _mismatch()
    return comm


def _initialize(own_process: bool) -> None:
    """In two steps, since a library may abort under the other's launcher before we could explain."""
    import mpi4py

    mpi4py.rc(initialize=False, finalize=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "suspicious MPI execution environment")
        mpi = load_mpi()
    vendor, version = mpi.get_vendor()
    under_open_mpi = "OMPI_COMM_WORLD_SIZE" in os.environ
    under_old_pmi = "PMI_SIZE" in os.environ and "PMIX_RANK" not in os.environ
    if (vendor == "MPICH" and under_open_mpi) or (vendor == "Open MPI" and version[0] >= 5 and under_old_pmi):
        raise _mismatch()
    mpi.Init_thread(mpi.THREAD_FUNNELED if own_process else mpi.THREAD_MULTIPLE)  # Funneled spares a lock in each call.


def _mismatch() -> JobError:
    launcher, size, _ = launched_as()
    return on_every_rank(
        InputError(
            f"{launcher} started {size} processes, but {library_name()} cannot join them into one job. "
            "Use the mpirun that came with this MPI library, or give srun the --mpi= that matches it "
            "(pmi2 for MPICH, pmix for Open MPI)"
        )
    )


def joined_world() -> Comm | None:
    """COMM_WORLD, if MPI is running and has other ranks."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not hasattr(mpi, "COMM_WORLD") or not mpi.Is_initialized() or mpi.Is_finalized():
        return None
    return mpi.COMM_WORLD if mpi.COMM_WORLD.size > 1 else None


@contextmanager
def time_limit() -> Iterator[None]:
    """For MPI's own start and end, which no watchdog covers: past the limit, print where we are and exit."""
    faulthandler.dump_traceback_later(float(os.environ.get("DOG_MPI_START_SECONDS", 600)), exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def finalize() -> None:
    if joined_world() is not None:
        with time_limit():
            load_mpi().Finalize()


def abort(status: int) -> NoReturn:
    """End every rank of the job."""
    sys.stdout.flush()
    sys.stderr.flush()
    if threading.current_thread() is not threading.main_thread():
        # Under MPI_THREAD_FUNNELED only the main thread may call MPI. But one that waits inside MPI hears no signal,
        # and a launcher with a host cut off may not end at a mere exit. So this thread aborts as a last resort.
        _wished_statuses.append(status)
        signal.pthread_kill(threading.main_thread().ident or 0, ABORT_SIGNAL)
        time.sleep(HANDOVER_SECONDS)
    if (comm := joined_world()) is not None:
        time.sleep(FORWARDING_SECONDS)
        faulthandler.dump_traceback_later(5, exit=True)  # Over a cut link, the abort itself may block.
        comm.Abort(status)
    os._exit(status)


def abort_at_exit(status: int) -> None:
    """When this process exits, abort the job: the other ranks wait for it, and MPI_Finalize would wait for them."""
    from mpi4py.run import set_abort_status

    set_abort_status(status)
    atexit.register(time.sleep, FORWARDING_SECONDS)
