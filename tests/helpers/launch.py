"""Starts real jobs under the real launcher, always with a time-out."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
TESTS = ROOT / "tests"
STARTED_IN = Path.cwd()
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "PYTHONPATH": os.pathsep.join(map(str, [TESTS, TESTS / "plugins", *filter(None, [os.getenv("PYTHONPATH")])])),
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    # Looking for fast networks takes Open MPI over a second, and MPICH then polls their sockets in every wait.
    "OMPI_MCA_btl": "^ofi,openib,uct",
    "OMPI_MCA_pml": "^cm,ucx",
    "UCX_TLS": "self,sm",
    # Another test shares the cores, unknown to MPI. A rank that waits must leave them to the one that it waits for.
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
}
DOG_MPI = (sys.executable, "-m", "dog_mpi")
MONITORED = "--mca", "pml_monitoring_enable", 1, "--mca", "coll", "^monitoring"
STRUCK = (sys.executable, TESTS / "helpers/struck.py")


@cache
def launcher_version():
    return subprocess.run(["mpirun", "--version"], env=ENVIRONMENT, capture_output=True, text=True, timeout=30).stdout


def is_open_mpi():
    return "HYDRA" not in launcher_version()


def has_monitor():
    return is_open_mpi() and ") 4." not in launcher_version()


def has(program):
    return shutil.which(program, path=ENVIRONMENT["PATH"]) is not None


def on_one_core():
    """Options for a long job with more ranks than cores, while another worker of xdist has the other core.

    MPICH's usual launcher gives each rank a session of its own, to which Linux does not yield. So its waiting ranks
    take a third of the job's CPU time, unless they share a session and a core, and never preempt the one that works.
    """
    worker = os.getenv("PYTEST_XDIST_WORKER")
    if not worker or is_open_mpi() or not all(map(has, ("mpiexec.gforker", "setsid", "taskset", "chrt"))):
        return {}
    cores = sorted(os.sched_getaffinity(0))
    core = cores[int(worker.removeprefix("gw")) % len(cores)]
    return {"launcher": "mpiexec.gforker", "before": ("setsid", "taskset", "--cpu-list", core, "chrt", "--batch", 0)}


def descendants(pid):
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += [one for child in map(int, path.read_text().split()) for one in (child, *descendants(child))]
    return found


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def rank_pids(process):
    """The job's processes, by rank."""
    ranks = {}
    for pid in descendants(process.pid):
        with suppress(OSError):
            variables = dict(word.partition("=")[::2] for word in Path(f"/proc/{pid}/environ").read_text().split("\0"))
            if rank := variables.get("PMI_RANK") or variables.get("OMPI_COMM_WORLD_RANK"):
                ranks.setdefault(int(rank), pid)
    return ranks


@contextmanager
def started(ranks, *command, env=None, flags=(), before=(), launcher="mpirun"):
    """A job in the background, which is gone when the block ends. With `ranks` None there is no launcher."""
    words = [*before, *([launcher, *flags, "-n", ranks] if ranks else []), *command]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, words)), env=ENVIRONMENT | (env or {}), text=True, **pipes) as process:
        try:
            yield process
        finally:
            for pid in [*descendants(process.pid), process.pid] if process.poll() is None else []:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def finished(process, timeout=120):
    output, errors = process.communicate(timeout=timeout)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def mpirun(ranks, *command, status=0, timeout=120, **options):
    with started(ranks, *command, **options) as process:
        job = finished(process, timeout)
    assert status is None or job.returncode == status, f"exit {job.returncode}\n{job.stdout}\n{job.stderr}"
    return job


def cli(ranks, *words, **options):
    return mpirun(ranks, *DOG_MPI, *words, **options)


def only_message(job):
    """The one line that a refusal prints."""
    lines = [line for line in job.stderr.splitlines() if line.startswith("dog_mpi:")]
    assert len(lines) == 1 and "Traceback" not in job.stderr, job.stderr
    return lines[0]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return found
