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
from dog_mpi.errors import InputError, JobError, on_every_rank, speaker_of
from dog_mpi.kernels import Clock
from dog_mpi.kernels.definitions.timing import POLLS_IN_A_ROW

T = TypeVar("T")
Held = TypeVar("Held")

AWAKE_SECONDS = 0.005
# A nap is this share of the wait so far. A collective passes through a dozen napping ranks in turn, so with a share
# of a tenth, each collective leaves the ranks further apart than it found them.
NAP_SHARE = 0.02
LONGEST_NAP_SECONDS = 0.03
LARGEST_COUNT = 2**31 - 1  # Counts and offsets are C ints before MPI 4.0.
PIECES_TAG = 101


class Team:
    """Has its own copy of a communicator, and counts what goes over it."""

    def __init__(
        self, comm: Comm, *, shares_machine: bool = False, on_waiting: Callable[[float], None] | None = None
    ) -> None:
        """`on_waiting` is told from time to time for how many seconds this rank has waited."""
        self.rank: int = comm.rank
        self.size: int = comm.size
        self.is_root = self.rank == 0
        self.ledger = Ledger(self.size)
        self.clock = Clock()
        self.clock.on_waiting = on_waiting
        # For the watchdog: whether this rank is waiting for all others, and how many such waits have ended.
        self.is_waiting, self.operations = False, 0
        self._derived: list[Comm] = []
        self.comm, copying = comm.Idup()
        self.finish(copying)
        self.comm.Set_name("dog_mpi reports")
        places = self.gather((socket.gethostname(), _usable_cores()))
        self.hosts: list[str] = [host for host, _ in places]  # On rank 0 only.
        most, counts = _most_ranks_per_core(places), Counter(self.hosts)
        ranks_per_core, self.ranks_on_host = self.scatter([(most, counts[host]) for host in self.hosts])
        # Beside other teams on its machine, it cannot count the ranks, and takes them to be a few too many.
        self.clock.ranks_per_core = 2 if shares_machine else ranks_per_core
        self.oversubscribed = self.clock.ranks_per_core > 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: object) -> None:
        if error is None or self.all_raised(error):
            for comm in (*self._derived, self.comm):
                comm.Free()
        else:
            error.add_note(f"(on rank {self.rank} of {self.size})")
            abort_at_exit(1)

    def neighbourhood(self, sources: list[int], destinations: list[int]) -> Comm:
        return self._derive("neighbours", self.comm.Create_dist_graph_adjacent, sources, destinations, reorder=False)

    def duplicate(self, name: str) -> Comm:
        return self._derive(name, self.comm.Dup)

    def _derive(self, name: str, call: Callable[..., Comm], *arguments: Any, **options: Any) -> Comm:
        """Profilers show its name."""
        self._derived.append(comm := self._together(call, *arguments, **options))
        comm.Set_name(f"dog_mpi {name}")
        return comm

    @contextmanager
    def subgroup(self, colour: int | None) -> Iterator[Comm | None]:
        """A communicator of the ranks that give the same colour; None for those that give None."""
        comm = self._together(self.comm.Split, MPI.UNDEFINED if colour is None else colour, self.rank)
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

    def all_raised(self, error: BaseException) -> bool:
        """Whether all ranks are known to have raised it together. If not, the others may be waiting in MPI."""
        return self.size == 1 or speaker_of(error) is not None

    def on_root(self, work: Callable[[], T]) -> T | None:
        """Run on rank 0 while the others sleep, and keep the result there. All ranks raise its JobError."""
        result, failure = _attempt(work) if self.is_root else (None, None)
        failure = self.broadcast(failure)
        if failure is not None:
            raise on_every_rank(failure)
        return result

    def on_root_with(self, held: Held | None, work: Callable[[Held], T]) -> T | None:
        """Like `on_root`, for work on something that is None on all other ranks."""
        return self.on_root(lambda: None if held is None else work(held))

    def from_root(self, work: Callable[[], T]) -> T:
        return self.broadcast(self.on_root(work))

    def on_all(self, work: Callable[[], T]) -> T:
        """Run on every rank. If any raises a JobError, all do; the message, which may quote a row, stays put."""
        result, failure = _attempt(work)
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
        for piece in _pieces(payload):
            self.finish(self.comm.Ibcast(piece), patiently=False)
        self.ledger.count_rooted(len(payload), inward=False)
        return value if self.is_root else pickle.loads(payload)

    def scatter(self, values: Sequence[T] | None) -> T:
        """Each rank's own item of rank 0's list."""
        own = values[0] if values else None
        packed = [b"", *map(pickle.dumps, values[1:])] if values else []
        lengths, length = np.array([len(part) for part in packed], dtype=np.int64), np.zeros(1, dtype=np.int64)
        self.finish(self.comm.Iscatter(lengths if self.is_root else None, length))
        payload = bytearray(int(length[0]))
        small = [part if self._is_small(len(part)) else b"" for part in packed]
        buffer = [b"".join(small), list(map(len, small))] if self.is_root else None
        self.finish(
            self.comm.Iscatterv(buffer, payload if self._is_small(len(payload)) else bytearray()), patiently=False
        )
        self._transfer_large(self.comm.Irecv, {0: payload})
        if self.is_root:
            self._transfer_large(self.comm.Isend, dict(enumerate(packed)))
            self.ledger.count_rooted(length.nbytes, inward=False)
            self.ledger.count_rooted(lengths[1:], inward=False)
        return own if self.is_root else pickle.loads(payload)  # type: ignore[return-value]

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0; an empty list elsewhere."""
        payload = b"" if self.is_root else pickle.dumps(value)
        length, lengths = np.array([len(payload)]), np.zeros(self.size if self.is_root else 0, dtype=np.int64)
        self._meet()
        self.finish(self.comm.Igather(length, lengths if self.is_root else None), patiently=False)
        small = lengths * self._is_small(lengths)
        joined, own = bytearray(int(small.sum())), payload if self._is_small(len(payload)) else b""
        self.finish(self.comm.Igatherv(own, [joined, small] if self.is_root else None), patiently=False)
        self._transfer_large(self.comm.Isend, {0: payload})
        if not self.is_root:
            return []
        large = {rank: bytearray(lengths[rank]) for rank in np.flatnonzero(lengths != small).tolist()}
        self._transfer_large(self.comm.Irecv, large)
        self.ledger.count_rooted(length.nbytes, inward=True)
        self.ledger.count_rooted(lengths[1:], inward=True)
        parts = [large.get(rank) or joined[start:end] for rank, (start, end) in enumerate(pairwise(small.cumsum()), 1)]
        return [value, *map(pickle.loads, parts)]

    def _is_small(self, length: Any) -> Any:
        """Whether a rank's payload can go into one buffer with those of all others."""
        return length <= LARGEST_COUNT // self.size

    def _transfer_large(self, start: Callable[..., MPI.Request], payloads: dict[int, Any]) -> None:
        for rank, payload in payloads.items():
            for piece in [] if self._is_small(len(payload)) else _pieces(payload):
                self.finish(start(piece, rank, PIECES_TAG), patiently=False)

    # Numbers

    def largest(self, value: int) -> int:
        values = np.array([value], dtype=np.int64)
        self.finish(self.begin_largest(values))
        return int(values[0])

    def differs(self, value: int) -> bool:
        """Whether the ranks hold different values."""
        extremes = np.array([value >> 1, -(value >> 1)], dtype=np.int64)
        self.finish(self.begin_largest(extremes))
        return bool(extremes.sum())

    def concatenate(self, rows: Array, counts: Array) -> Array:
        """Every rank's rows, in the order of the ranks, on all of them. `counts` are their numbers of rows."""
        whole, row_values = np.empty((counts.sum(), *rows.shape[1:])), rows[0].size
        with counting_unit(whole.nbytes, 8 * row_values) as (unit, per_row):
            own = [rows, len(rows) * per_row, unit]
            self.finish(self.comm.Iallgatherv(own, [whole, counts * per_row, unit]), patiently=False)
        self.ledger.count_rooted(8 * row_values * counts[1:], inward=True)
        self.ledger.count_rooted(8 * row_values * (counts.sum() - counts[1:]), inward=False)
        return whole

    def broadcast_into(self, values: Array) -> None:
        """Replace a contiguous array by rank 0's."""
        for piece in in_pieces(values):
            self.finish(self.comm.Ibcast(piece), patiently=False)
        self.ledger.count_rooted(values.nbytes, inward=False)

    def begin_largest(self, values: Array, comm: Comm | None = None) -> MPI.Request:
        """Start replacing `values`, on every rank, by their maxima over the ranks. `comm` is a `duplicate`."""
        self.ledger.count_rooted(values.nbytes, inward=True)
        self.ledger.count_rooted(values.nbytes, inward=False)
        return (comm or self.comm).Iallreduce(MPI.IN_PLACE, values, MPI.MAX)

    def begin_sum(self, values: Array) -> MPI.Request:
        """Start replacing `values`, on rank 0, by their sums over the ranks. Not masked: for losses and timings."""
        self.ledger.count_rooted(values.nbytes, inward=True)
        return self.comm.Ireduce(*((MPI.IN_PLACE, values) if self.is_root else (values, None)), MPI.SUM)

    def sum_on_root(self, values: Array) -> None:
        self._meet()
        for piece in in_pieces(values):
            self.finish(self.begin_sum(piece), patiently=False)

    # Waiting

    def finish(self, request: MPI.Request, *, patiently: bool = True) -> None:
        if self.clock.waits_in_mpi and not patiently:
            self.is_waiting = True
            request.Wait()
            self.is_waiting, self.operations = False, self.operations + 1
        else:
            self.wait_until(request.Test, patiently=patiently)

    def wait_until(self, test: Callable[[], bool], *, patiently: bool = True) -> None:
        """A patient rank sleeps between polls, since ranks that spin in MPI starve the one that they wait for."""
        self.is_waiting, began = True, time.monotonic()
        while not any(test() for _ in range(POLLS_IN_A_ROW)):
            waited = time.monotonic() - began
            if patiently and waited > AWAKE_SECONDS:
                time.sleep(min(NAP_SHARE * waited, LONGEST_NAP_SECONDS))
            else:
                self.clock.give_way(waited)
            if self.clock.on_waiting:
                self.clock.on_waiting(waited)
        self.is_waiting, self.operations = False, self.operations + 1

    def _together(self, call: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """Make a blocking call, in which MPI spins, only once all ranks are there."""
        self._meet()
        self.is_waiting = True
        result = call(*arguments, **options)
        self.is_waiting = False
        return result

    def line_up(self) -> None:
        """Return on all ranks at one moment, for timing: ranks that slept wake at different times."""
        self._meet()
        self.barrier()

    def barrier(self) -> None:
        self.finish(self.comm.Ibarrier(), patiently=False)

    @contextmanager
    def leaving_together(self) -> Iterator[None]:
        """A rank that raises an error does not wait, and holds nobody up."""
        try:
            yield
        finally:
            arrival = self.comm.Ibarrier()
        self.finish(arrival)

    def _meet(self) -> None:
        """Sleep until all ranks are here, so that what follows may poll eagerly."""
        self.finish(self.comm.Ibarrier())


def _attempt(work: Callable[[], Any]) -> tuple[Any, JobError | None]:
    try:
        return work(), None
    except JobError as error:
        return None, error


@contextmanager
def counting_unit(buffer_bytes: int, row_bytes: int) -> Iterator[tuple[MPI.Datatype, int]]:
    """What to count a buffer's rows in, and how many of that make a row: bytes, or rows if there are too many bytes."""
    if buffer_bytes <= LARGEST_COUNT:
        yield MPI.BYTE, row_bytes
    else:
        yield (row := MPI.BYTE.Create_contiguous(row_bytes).Commit()), 1
        row.Free()


def in_pieces(values: Array) -> list[Array]:
    """Views of a contiguous array, each short enough for one reduction."""
    if values.size <= LARGEST_COUNT:
        return [values]
    return np.split(values.reshape(-1), range(LARGEST_COUNT, values.size, LARGEST_COUNT))


def _pieces(payload: bytes | bytearray) -> list[Any]:
    if len(payload) <= LARGEST_COUNT:
        return [payload]
    return [memoryview(payload)[start : start + LARGEST_COUNT] for start in range(0, len(payload), LARGEST_COUNT)]


def _usable_cores() -> frozenset[int]:
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def _most_ranks_per_core(places: list[tuple[str, frozenset[int]]]) -> float:
    cores: dict[str, set[int]] = {}
    for host, usable in places:
        cores.setdefault(host, set()).update(usable)
    return max((ranks / len(cores[host]) for host, ranks in Counter(host for host, _ in places).items()), default=1)
