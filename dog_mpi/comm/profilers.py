"""Tells outside profilers, through MPI_Pcontrol, which part of a run is its loop."""

from collections.abc import Iterator
from contextlib import contextmanager

from mpi4py import MPI


@contextmanager
def profiling(is_on: bool) -> Iterator[None]:
    """It was the other way before, and is again afterwards. MPI begins with it on."""
    MPI.Pcontrol(is_on)
    try:
        yield
    finally:
        MPI.Pcontrol(not is_on)
