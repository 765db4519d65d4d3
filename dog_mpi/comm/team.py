"""The ranks of one run, and what they do together outside the exchange of models."""

import os
import pickle
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
from mpi4py import MPI

from dog_mpi.arrays import Array
from dog_mpi.comm.ledger import Ledger, Purpose
from dog_mpi.comm.startup import Comm, abort_at_exit
from dog_mpi.errors import InputError, JobError, on_every_rank
from dog_mpi.kernels import Stopwatch

T = TypeVar("T")

AWAKE_SECONDS = 0.005
LONGEST_NAP_SECONDS = 0.03


def wait_patiently(request: MPI.Request) -> None:
    """Sleep between polls. Ranks that spin in MPI starve the one that they are waiting for."""
    began = time.monotonic()
    while not request.Test():
        waited = time.monotonic() - began
        if waited < AWAKE_SECONDS:
            os.sched_yield()
        else:
            time.sleep(min(waited / 10, LONGEST_NAP_SECONDS))


def wait_yielding(request: MPI.Request) -> None:
    """Poll without sleeping, but give the core to any rank that shares it."""
    while not request.Test():
        os.sched_yield()


class Team:
    """Owns a private copy of a communicator, and counts what goes over it."""

    def __init__(self, comm: Comm, *, shares_machine: bool = False) -> None:
        self.comm, copying = comm.Idup()
        wait_patiently(copying)
        self.rank: int = comm.rank
        self.size: int = comm.size
        self.is_root = self.rank == 0
        self.ledger = Ledger(self.size)
        self.stopwatch = Stopwatch()
        self.operations = 0  # Shows the watchdog that the job moves.
        self._graphs: list[Comm] = []
        places = self.gather((socket.gethostname(), _usable_cores()))
        self.hosts: list[str] = [host for host, _ in places]  # On rank 0 only.
        self.oversubscribed: bool = shares_machine or self.broadcast(_has_more_ranks_than_cores(places))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: object) -> None:
        if error is None or self.size == 1 or getattr(error, "speaker", None) is not None:
            for comm in (*self._graphs, self.comm):
                comm.Free()
        else:
            error.add_note(f"(on rank {self.rank} of {self.size})")
            abort_at_exit(1)

    def neighbourhood(self, sources: list[int], destinations: list[int]) -> Comm:
        self._meet()
        self._graphs.append(self.comm.Create_dist_graph_adjacent(sources, destinations, reorder=False))
        return self._graphs[-1]

    @contextmanager
    def subgroup(self, colour: int | None) -> Iterator[Comm | None]:
        """A communicator of the ranks that give the same colour; None for those that give None."""
        self._meet()
        comm = self.comm.Split(MPI.UNDEFINED if colour is None else colour, self.rank)
        yield None if colour is None else comm
        if colour is not None:
            comm.Free()

    @contextmanager
    def counting(self, purpose: Purpose) -> Iterator[None]:
        before, self.ledger.purpose = self.ledger.purpose, purpose
        try:
            yield
        finally:
            self.ledger.purpose = before

    # Work that may fail on the user's input

    def on_root(self, work: Callable[[], T]) -> T | None:
        """Run on rank 0 while the others sleep, and keep the result there. All ranks raise its JobError."""
        result, failure = None, None
        if self.is_root:
            try:
                result = work()
            except JobError as error:
                failure = error
        failure = self.broadcast(failure)
        if failure is not None:
            raise on_every_rank(failure)
        return result

    def from_root(self, work: Callable[[], T]) -> T:
        return self.broadcast(self.on_root(work))

    def on_all(self, work: Callable[[], T]) -> T:
        """Run on every rank. If any raises a JobError, all do; the message, which may quote a row, stays put."""
        result: Any = None
        failure = None
        try:
            result = work()
        except JobError as error:
            failure = error
        # One maximum finds the lowest rank that failed, and whether its input was to blame.
        code = self.largest(2 * (self.size - self.rank) + isinstance(failure, InputError) if failure else 0)
        if not code:
            return result
        speaker, kind = self.size - code // 2, InputError if code % 2 else JobError
        own = failure if speaker == self.rank else None
        raise on_every_rank(own or kind(f"rank {speaker} could not go on, and says why"), speaker)

    # Python objects

    def broadcast(self, value: Any) -> Any:
        if self.size == 1:
            return value
        if self.is_root:
            payload = bytearray() if value is None else bytearray(pickle.dumps(value))
        length = np.array([len(payload) if self.is_root else 0])
        self.finish(self.comm.Ibcast(length))
        self.ledger.count_rooted(length.nbytes, inward=False)
        if not length[0]:
            return None
        if not self.is_root:
            payload = bytearray(int(length[0]))
        wait_yielding(self.comm.Ibcast(payload))
        self.ledger.count_rooted(len(payload), inward=False)
        return value if self.is_root else pickle.loads(payload)

    def scatter(self, values: Sequence[T] | None) -> T:
        """Each rank's own item of rank 0's list."""
        own = values[0] if values else None
        packed = [b"", *map(pickle.dumps, values[1:])] if values else []
        lengths, length = np.array([len(part) for part in packed], dtype=np.int64), np.zeros(1, dtype=np.int64)
        self.finish(self.comm.Iscatter(lengths if self.is_root else None, length))
        payload = bytearray(int(length[0]))
        wait_yielding(self.comm.Iscatterv([b"".join(packed), lengths] if self.is_root else None, payload))
        if self.is_root:
            self.ledger.count_rooted(length.nbytes, inward=False)
            self.ledger.count_rooted(lengths[1:], inward=False)
        return own if self.is_root else pickle.loads(payload)  # type: ignore[return-value]

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0; an empty list elsewhere."""
        payload = b"" if self.is_root else pickle.dumps(value)
        length, lengths = np.array([len(payload)]), np.zeros(self.size if self.is_root else 0, dtype=np.int64)
        self._meet()
        wait_yielding(self.comm.Igather(length, lengths if self.is_root else None))
        joined = bytearray(int(lengths.sum()))
        wait_yielding(self.comm.Igatherv(payload, [joined, lengths] if self.is_root else None))
        if not self.is_root:
            return []
        self.ledger.count_rooted(length.nbytes, inward=True)
        self.ledger.count_rooted(lengths[1:], inward=True)
        ends = np.cumsum(lengths)
        return [value, *(pickle.loads(joined[start:end]) for start, end in pairwise(ends))]

    # Numbers

    def largest(self, value: int) -> int:
        values = np.array([value], dtype=np.int64)
        self.finish(self.begin_largest(values))
        return int(values[0])

    def begin_largest(self, values: Array) -> MPI.Request:
        """Start replacing `values`, on every rank, by their maxima over the ranks."""
        self.ledger.count_rooted(values.nbytes, inward=True)
        self.ledger.count_rooted(values.nbytes, inward=False)
        return self.comm.Iallreduce(MPI.IN_PLACE, values, MPI.MAX)

    def begin_sum(self, values: Array) -> MPI.Request:
        """Start replacing `values`, on rank 0, by their sums over the ranks. Not masked: for losses and timings."""
        self.ledger.count_rooted(values.nbytes, inward=True)
        return self.comm.Ireduce(*((MPI.IN_PLACE, values) if self.is_root else (values, None)), MPI.SUM)

    def sum_on_root(self, values: Array) -> None:
        self._meet()
        wait_yielding(self.begin_sum(values))

    def finish(self, request: MPI.Request, *, patiently: bool = True) -> None:
        (wait_patiently if patiently else wait_yielding)(request)
        self.operations += 1

    def line_up(self) -> None:
        """Return on all ranks at one moment, for timing: ranks that slept wake at different times."""
        self._meet()
        self.finish(self.comm.Ibarrier(), patiently=False)

    def _meet(self) -> None:
        """Sleep until all ranks are here, so that what follows may poll eagerly."""
        self.finish(self.comm.Ibarrier())


def _usable_cores() -> frozenset[int]:
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def _has_more_ranks_than_cores(places: list[tuple[str, frozenset[int]]]) -> bool:
    cores: dict[str, set[int]] = {}
    for host, usable in places:
        cores.setdefault(host, set()).update(usable)
    return any(ranks > len(cores[host]) for host, ranks in Counter(host for host, _ in places).items())
