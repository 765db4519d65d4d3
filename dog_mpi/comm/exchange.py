"""One neighbourhood collective over fixed buffers."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate

from mpi4py import MPI

from dog_mpi.arrays import Array
from dog_mpi.comm import team as limits
from dog_mpi.comm.team import Team
from dog_mpi.graphs.links import Links

RECENT_COUNTS = 16  # With few nodes on a rank the same counts recur, and describing them takes as long as a send.


class Neighbourhood:
    """The distributed graph communicator for one mixing matrix."""

    def __init__(self, team: Team, links: Links, persistent: bool) -> None:
        self.links, self.persistent, self.clock = links, persistent, team.clock
        self.comm = team.neighbourhood(links.sources, links.destinations)


class Exchange:
    """`start` sends the outbox's rows to the neighbouring ranks; once `test` is true, the inbox holds theirs.

    An outbox of one row goes to every destination. Both methods are MPI's own where they can be: a round is short.
    """

    start: Callable[[], object]
    test: Callable[[], object]

    def __init__(self, neighbourhood: Neighbourhood, outbox: Array, inbox: Array, *, whole: bool = True) -> None:
        """An exchange that is not `whole` is begun by `start_some` alone."""
        links, row_bytes = neighbourhood.links, outbox.shape[1] * outbox.itemsize
        self._comm, self._clock, self._outbox, self._inbox = neighbourhood.comm, neighbourhood.clock, outbox, inbox
        # Counts and offsets are C ints before MPI 4.0, so a large buffer is counted in rows instead of bytes.
        is_large = max(outbox.nbytes, inbox.nbytes) > limits.LARGEST_COUNT
        self._unit = MPI.BYTE.Create_contiguous(row_bytes).Commit() if is_large else MPI.BYTE
        self._per_row = 1 if is_large else row_bytes
        self._buffers = self._both_buffers(links.sent_counts, links.received_counts)
        self._some_buffers = lru_cache(RECENT_COUNTS)(self._both_buffers)
        self._request = MPI.Request()
        self.is_persistent = False
        self.start, self.test = self._start_anew, self._test
        if neighbourhood.persistent and whole:
            with suppress(NotImplementedError):  # They came with MPI 4.0.
                self._request = request = self._comm.Neighbor_alltoallv_init(*self._buffers)
                self.start, self.test, self.is_persistent = request.Start, request.Test, True

    def _both_buffers(self, sent_counts: Sequence[int], received_counts: Sequence[int]) -> list[list[object]]:
        return [self._buffer(self._outbox, sent_counts), self._buffer(self._inbox, received_counts)]

    def _buffer(self, rows: Array, counts: Sequence[int]) -> list[object]:
        sizes = [count * self._per_row for count in counts]
        offsets = [0] * len(sizes) if len(rows) == 1 else [*accumulate(sizes, initial=0)][:-1]
        return [rows, (sizes, offsets), self._unit]

    def _start_anew(self) -> None:
        self._request = self._comm.Ineighbor_alltoallv(*self._buffers)

    def start_some(self, sent_counts: list[int], received_counts: list[int]) -> None:
        """Exchange fewer rows, which stand at the start of both buffers."""
        self._request = self._comm.Ineighbor_alltoallv(*self._some_buffers(tuple(sent_counts), tuple(received_counts)))
        self.test = self._request.Test

    def _test(self) -> bool:
        return self._request.Test()

    def wait(self) -> None:
        self._clock.wait_until(self.test)

    def close(self) -> None:
        self.wait()
        if self.is_persistent:
            self._request.Free()
        if self._unit != MPI.BYTE:
            self._unit.Free()
