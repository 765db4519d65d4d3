"""Exchanges between neighbouring ranks, over fixed buffers: a neighbourhood collective, or a message to each."""

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import accumulate, count
from typing import NamedTuple

from mpi4py import MPI

from dog_mpi.arrays import Array
from dog_mpi.comm import team as limits
from dog_mpi.comm.ledger import Purpose, Sent
from dog_mpi.comm.team import Team
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import Transfer

RECENT_COUNTS = 16  # With few nodes on a rank the same counts recur, and describing them takes as long as a send.
TAGS = 32767  # Every MPI library has at least so many.

# MPICH's MPI_Wait and MPI_Waitall offer the core to others after each poll, which takes longer than a short round.
# Its MPI_Waitany and MPI_Waitsome do not. In Open MPI, they are the slower ones.
WAIT_YIELDS = MPI.get_vendor()[0] == "MPICH"

RowsByRank = dict[int, int]  # Only the ranks with a row, in the order of their rows in the buffer.


class Cargo(NamedTuple):
    """What one exchange carries, for the ledger and the timeline."""

    purpose: Purpose
    sent: list[tuple[int, int]]  # The receiving rank and the bytes of each message,
    sources: list[int]  # and the ranks from which one comes.


class Neighbourhood:
    """The communicator for one mixing matrix, and the count of what its exchanges have sent.

    All ranks make it together, and make its exchanges in the same order. If `point_to_point` is None, those that are
    whole are collectives, and the others are not.
    """

    def __init__(self, team: Team, links: Links, persistent: bool, point_to_point: bool | None = False) -> None:
        self.links, self.persistent, self.point_to_point, self.clock = links, persistent, point_to_point, team.clock
        self.tags = count()
        self.exchanges: dict[Exchange, None] = {}  # The open ones, as an ordered set.
        self._purpose: Purpose | None = None
        self._sent: dict[tuple[Purpose, int], list[int]] = defaultdict(lambda: [0, 0])  # Bytes and messages.
        self.sources, self.destinations = links.sources, links.destinations  # A collective's.
        if links.of_exchange and not point_to_point:  # Any other rank may host a partner.
            self.sources = self.destinations = [rank for rank in range(team.size) if rank != team.rank]
        self.comm = (
            team.duplicate("neighbours") if point_to_point else team.neighbourhood(self.sources, self.destinations)
        )

    def count(self, cargo: Cargo, times: int = 1) -> None:
        for rank, size in cargo.sent:
            totals = self._sent[self._purpose or cargo.purpose, rank]
            totals[0] += times * size
            totals[1] += times

    def count_as(self, purpose: Purpose | None) -> None:
        """All that is sent from now on. With None, each exchange has its own purpose again."""
        self._settle()
        self._purpose = purpose

    def sent(self) -> list[Sent]:
        self._settle()
        return [Sent(*key, *totals) for key, totals in self._sent.items()]

    def _settle(self) -> None:
        for exchange in self.exchanges:
            exchange.settle()

    def close(self) -> None:
        for exchange in list(self.exchanges):
            exchange.close()


class Exchange:
    """`start` sends the outbox's rows to the neighbouring ranks; after `wait`, the inbox holds theirs.

    An outbox of one row goes to every destination. The transfer calls MPI's own methods where it can: a round is short.
    """

    def __init__(
        self,
        neighbourhood: Neighbourhood,
        outbox: Array,
        inbox: Array,
        *,
        whole: bool = True,
        purpose: Purpose = "models",
        counts: tuple[list[int], list[int]] | None = None,
    ) -> None:
        """An exchange that is not `whole` is begun by `start_some` alone.

        `counts` are the rows for each destination and from each source, if they are not those of the links.
        """
        self._neighbourhood, self._comm, self._is_whole = neighbourhood, neighbourhood.comm, whole
        self._outbox, self._inbox, self._row_bytes = outbox, inbox, outbox.shape[1] * outbox.itemsize
        self._purpose: Purpose = purpose
        self._tag = next(neighbourhood.tags) % TAGS
        self.is_point_to_point = not whole if neighbourhood.point_to_point is None else neighbourhood.point_to_point
        # Counts and offsets are C ints before MPI 4.0, so a large buffer is counted in rows instead of bytes.
        is_large = max(outbox.nbytes, inbox.nbytes) > limits.LARGEST_COUNT
        self._unit = MPI.BYTE.Create_contiguous(self._row_bytes).Commit() if is_large else MPI.BYTE
        self._per_row = 1 if is_large else self._row_bytes
        self._recent_plans = lru_cache(RECENT_COUNTS)(self._plan)
        self._requests: list[MPI.Request] = []  # The persistent ones, or the messages of the latest start.
        self._settled = 0  # The starts that have been counted.
        counts = counts or (neighbourhood.links.sent_counts, neighbourhood.links.received_counts)
        begin, cargo = self._plan(*counts)
        test, block = partial(MPI.Request.Testall, self._requests), waiting_for_all(self._requests)
        self.transfer = Transfer(neighbourhood.clock, begin, test, block, cargo)
        self.start, self.wait = self.transfer.start, self.transfer.wait
        self.is_persistent = False
        if neighbourhood.persistent and whole:
            with suppress(NotImplementedError):  # Persistent collectives came with MPI 4.0.
                self._make_persistent(*self._by_rank(*counts))
        neighbourhood.exchanges[self] = None

    def start_some(
        self, sent_counts: Sequence[int], received_counts: Sequence[int], peers: tuple[int, ...] | None = None
    ) -> None:
        """Exchange fewer rows, which stand at the start of both buffers.

        Both counts are for the `peers`, in ascending order, if they are given. Otherwise they follow the links.
        """
        if self.is_point_to_point and not (any(sent_counts) or any(received_counts)):
            return
        transfer = self.transfer
        transfer.begin, transfer.cargo = self._recent_plans(tuple(sent_counts), tuple(received_counts), peers)
        transfer.start()
        self._neighbourhood.count(transfer.cargo)

    def _by_rank(
        self, sent_counts: Sequence[int], received_counts: Sequence[int], peers: tuple[int, ...] | None = None
    ) -> tuple[RowsByRank, RowsByRank]:
        links = self._neighbourhood.links
        destinations, sources = (links.destinations, links.sources) if peers is None else (peers, peers)
        return (
            {rank: rows for rank, rows in zip(destinations, sent_counts, strict=True) if rows},
            {rank: rows for rank, rows in zip(sources, received_counts, strict=True) if rows},
        )

    def _plan(
        self, sent_counts: Sequence[int], received_counts: Sequence[int], peers: tuple[int, ...] | None = None
    ) -> tuple[Callable[[], None], Cargo]:
        """What begins an exchange of so many rows, without a persistent request."""
        comm, requests = self._comm, self._requests
        sent, received = self._by_rank(sent_counts, received_counts, peers)
        if self.is_point_to_point:
            calls = self._messages(comm.Isend, comm.Irecv, sent, received)

            def begin() -> None:
                requests[:] = map(operator.call, calls)
        else:
            buffers = self._buffers(sent, received)

            def begin() -> None:
                request = comm.Ineighbor_alltoallv(*buffers)
                self.transfer.test, self.transfer.block = request.Test, waiting_for(request)

        return begin, Cargo(self._purpose, [(rank, rows * self._row_bytes) for rank, rows in sent.items()], [*received])

    def _make_persistent(self, sent: RowsByRank, received: RowsByRank) -> None:
        comm, transfer = self._comm, self.transfer
        if self.is_point_to_point:
            self._requests += [call() for call in self._messages(comm.Send_init, comm.Recv_init, sent, received)]
            transfer.begin = partial(MPI.Prequest.Startall, self._requests)  # type: ignore[arg-type]
        else:
            self._requests.append(request := comm.Neighbor_alltoallv_init(*self._buffers(sent, received)))
            transfer.begin, transfer.test, transfer.block = request.Start, request.Test, waiting_for(request)
        self.is_persistent = True

    def _buffers(self, sent: RowsByRank, received: RowsByRank) -> list[list[object]]:
        """A collective's outbox and inbox."""
        sides = [
            (self._outbox, self._neighbourhood.destinations, sent),
            (self._inbox, self._neighbourhood.sources, received),
        ]
        buffers: list[list[object]] = []
        for rows, ranks, counts in sides:
            sizes = [counts.get(rank, 0) * self._per_row for rank in ranks]
            buffers.append([rows, (sizes, _offsets(rows, sizes)), self._unit])
        return buffers

    def _messages(
        self, send: Callable, receive: Callable, sent: RowsByRank, received: RowsByRank
    ) -> list[Callable[[], MPI.Request]]:
        """A call for each message. Receiving comes first, so that MPI need not keep a copy."""
        return [
            partial(call, [MPI.buffer(rows[first : first + count]), self._unit], rank, self._tag)
            for call, rows, counts in ((receive, self._inbox, received), (send, self._outbox, sent))
            for (rank, count), first in zip(counts.items(), _offsets(rows, [*counts.values()]), strict=True)
        ]

    def settle(self) -> None:
        """Have its neighbourhood count the whole exchanges so far. They are all alike, so a round is spared that."""
        if self._is_whole and (starts := self.transfer.starts) > self._settled:
            self._neighbourhood.count(self.transfer.cargo, starts - self._settled)
            self._settled = starts

    @property
    def is_used(self) -> bool:
        """One that is not whole is made only when it is needed, though this rank may have no part in it."""
        return not self._is_whole or self.transfer.starts > 0

    def close(self) -> None:
        self.wait()
        self.settle()
        for request in self._requests if self.is_persistent else []:
            request.Free()
        if self._unit != MPI.BYTE:
            self._unit.Free()
        del self._neighbourhood.exchanges[self]


def waiting_for(request: MPI.Request) -> Callable[[], object]:
    """The library's quickest call that returns when the request is complete."""
    return partial(MPI.Request.Waitany, [request]) if WAIT_YIELDS else request.Wait


def waiting_for_all(requests: list[MPI.Request]) -> Callable[[], object]:
    def wait_for_some_in_turn() -> None:
        while MPI.Request.Waitsome(requests) is not None:
            pass

    return wait_for_some_in_turn if WAIT_YIELDS else partial(MPI.Request.Waitall, requests)


def _offsets(rows: Array, counts: Sequence[int]) -> list[int]:
    return [0] * len(counts) if len(rows) == 1 else [*accumulate(counts, initial=0)][:-1]
