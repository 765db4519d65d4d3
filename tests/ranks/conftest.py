"""These tests run on every rank of one job, under pytest-mpi."""

import time
from itertools import count
from pathlib import Path

import pytest
from mpi4py import MPI

import dog_mpi

WORLD = MPI.COMM_WORLD


@pytest.fixture(autouse=True)
def own_folder(request, monkeypatch):
    """One folder that all ranks share."""
    own = request.getfixturevalue("tmp_path") if WORLD.rank == 0 else None
    meet()  # Rank 0 may still be checking the last test alone, and a broadcast would spin meanwhile.
    folder = WORLD.bcast(own)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    """A rank that fails alone would leave the others waiting."""
    report = yield
    if report.failed:
        print(f"rank {WORLD.rank}: {report.nodeid}\n{report.longreprtext}", flush=True)
        dog_mpi.comm.startup.abort(1)
    return report


@pytest.fixture
def run_on():
    """A run on the first so many ranks, whose result all ranks get."""
    numbers = count()

    def run_on(ranks, *words, resume=None, **config):
        meet()
        folder, comm = resume or f"run-{next(numbers)}", WORLD.Split(0 if WORLD.rank < ranks else MPI.UNDEFINED)
        if comm:
            if resume:
                dog_mpi.resume(folder, *words, comm=comm, progress=False)
            else:
                dog_mpi.run(config, *words, out=folder, comm=comm, progress=False)
            comm.Free()
        meet()
        result = dog_mpi.load(folder)
        _ = result.models, result.rounds  # Read now, before a faster rank resumes the run.
        meet()
        return result

    return run_on


def meet():
    """A barrier in which the ranks sleep."""
    barrier, began = WORLD.Ibarrier(), time.monotonic()
    while not barrier.Test():
        time.sleep(min(0.001 + (time.monotonic() - began) / 30, 0.01))


@pytest.fixture
def write():
    def write(name, text):
        if WORLD.rank == 0:
            Path(name).write_text(text)
        meet()
        return name

    return write
