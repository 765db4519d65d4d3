"""One exchange between neighbouring ranks, over fixed buffers: a neighbourhood collective, or a message to each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import accumulate, count
from typing import NamedTuple

from mpi4py import MPI

from dog_mpi.arrays import Array
from dog_mpi.comm import team as limits
from dog_mpi.comm.team import Team
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import Transfer

RECENT_COUNTS = 16  # With few nodes on a rank the same counts recur, and describing them takes as long as a send.
TAGS = 32767  # Every MPI library has at least so many.


class Cargo(NamedTuple):
    """What one exchange carries, for the timeline."""

    purpose: str  # As in the ledger.
    sent: list[tuple[int, int]]  # The receiving rank and the bytes of each message,
    sources: list[int]  # and the ranks from which one comes.


class Neighbourhood:
    """The communicator for one mixing matrix. All ranks make it together, and make its exchanges in the same order."""

    def __init__(self, team: Team, links: Links, persistent: bool, point_to_point: bool = False) -> None:
        self.links, self.persistent, self.point_to_point, self.clock = links, persistent, point_to_point, team.clock
        self.tags = count()
        self.comm = (
            team.duplicate("neighbours") if point_to_point else team.neighbourhood(links.sources, links.destinations)
        )


class Exchange:
    """`start` sends the outbox's rows to the neighbouring ranks; after `wait`, the inbox holds theirs.

    An outbox of one row goes to every destination. The transfer calls MPI's own methods where it can: a round is short.
    """

    def __init__(
        self, neighbourhood: Neighbourhood, outbox: Array, inbox: Array, *, whole: bool = True, purpose: str = "models"
    ) -> None:
        """An exchange that is not `whole` is begun by `start_some` alone."""
        self._links, self._comm, self._purpose = neighbourhood.links, neighbourhood.comm, purpose
        self._outbox, self._inbox, self._row_bytes = outbox, inbox, outbox.shape[1] * outbox.itemsize
        self._point_to_point, self._tag = neighbourhood.point_to_point, next(neighbourhood.tags) % TAGS
        # Counts and offsets are C ints before MPI 4.0, so a large buffer is counted in rows instead of bytes.
        is_large = max(outbox.nbytes, inbox.nbytes) > limits.LARGEST_COUNT
        self._unit = MPI.BYTE.Create_contiguous(self._row_bytes).Commit() if is_large else MPI.BYTE
        self._per_row = 1 if is_large else self._row_bytes
        self._recent_plans = lru_cache(RECENT_COUNTS)(self._plan)
        self._requests: list[MPI.Request] = []  # Those of the latest start.
        counts = self._links.sent_counts, self._links.received_counts
        begin, cargo = self._plan(*counts)
        test, block = partial(MPI.Request.Testall, self._requests), partial(MPI.Request.Waitall, self._requests)
        self.transfer = Transfer(neighbourhood.clock, begin, test, block, cargo)
        self.start, self.wait = self.transfer.start, self.transfer.wait
        self.is_persistent = False
        if neighbourhood.persistent and whole:
            with suppress(NotImplementedError):  # Persistent collectives came with MPI 4.0.
                self._make_persistent(*counts)

    def start_some(self, sent_counts: Sequence[int], received_counts: Sequence[int]) -> None:
        """Exchange fewer rows, which stand at the start of both buffers."""
        transfer = self.transfer
        transfer.begin, transfer.cargo = self._recent_plans(tuple(sent_counts), tuple(received_counts))
        transfer.start()

    def _plan(self, sent_counts: Sequence[int], received_counts: Sequence[int]) -> tuple[Callable[[], None], Cargo]:
        """What begins an exchange of so many rows, without a persistent request."""
        links, comm, requests = self._links, self._comm, self._requests
        if self._point_to_point:
            calls = self._messages(comm.Isend, comm.Irecv, sent_counts, received_counts)
        else:
            calls = [partial(comm.Ineighbor_alltoallv, *self._buffers(sent_counts, received_counts))]

        def begin() -> None:
            requests[:] = [call() for call in calls]

        sent = [
            (rank, rows * self._row_bytes) for rank, rows in zip(links.destinations, sent_counts, strict=True) if rows
        ]
        sources = [rank for rank, rows in zip(links.sources, received_counts, strict=True) if rows]
        return begin, Cargo(self._purpose, sent, sources)

    def _make_persistent(self, *counts: Sequence[int]) -> None:
        comm, transfer = self._comm, self.transfer
        if self._point_to_point:
            self._requests += [call() for call in self._messages(comm.Send_init, comm.Recv_init, *counts)]
            transfer.begin = partial(MPI.Prequest.Startall, self._requests)  # type: ignore[arg-type]
        else:
            self._requests.append(request := comm.Neighbor_alltoallv_init(*self._buffers(*counts)))
            transfer.begin, transfer.test, transfer.block = request.Start, request.Test, request.Wait
        self.is_persistent = True

    def _buffers(self, sent_counts: Sequence[int], received_counts: Sequence[int]) -> list[list[object]]:
        """A collective's outbox and inbox."""
        buffers: list[list[object]] = []
        for rows, counts in (self._outbox, sent_counts), (self._inbox, received_counts):
            sizes = [count * self._per_row for count in counts]
            buffers.append([rows, (sizes, _offsets(rows, sizes)), self._unit])
        return buffers

    def _messages(
        self, send: Callable, receive: Callable, sent_counts: Sequence[int], received_counts: Sequence[int]
    ) -> list[Callable[[], MPI.Request]]:
        """A call for each message that has a row. Receiving comes first, so that MPI need not keep a copy."""
        sides = [
            (receive, self._inbox, self._links.sources, received_counts),
            (send, self._outbox, self._links.destinations, sent_counts),
        ]
        return [
            partial(call, [rows[first : first + count], count * self._per_row, self._unit], rank, self._tag)
            for call, rows, ranks, counts in sides
            for rank, count, first in zip(ranks, counts, _offsets(rows, counts), strict=True)
            if count
        ]

    def close(self) -> None:
        self.wait()
        for request in self._requests if self.is_persistent else []:
            request.Free()
        if self._unit != MPI.BYTE:
            self._unit.Free()


def _offsets(rows: Array, counts: Sequence[int]) -> list[int]:
    return [0] * len(counts) if len(rows) == 1 else [*accumulate(counts, initial=0)][:-1]
