"""One neighbourhood collective over fixed buffers."""

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate

from mpi4py import MPI

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team
from dog_mpi.network.links import Links


class Neighbourhood:
    """The distributed graph communicator for one mixing matrix."""

    def __init__(self, team: Team, links: Links, persistent: bool) -> None:
        self.links, self.persistent, self.yields = links, persistent, team.oversubscribed
        self.comm, self.stopwatch = team.neighbourhood(links.sources, links.destinations), team.stopwatch


class Exchange:
    """`start` sends the outbox's rows to the neighbouring ranks; after `wait`, the inbox holds theirs.

    An outbox of one row goes to every destination. Both methods are MPI's own where they can be: a round is short.
    """

    start: Callable[[], object]
    wait: Callable[[], object]

    def __init__(self, neighbourhood: Neighbourhood, outbox: Array, inbox: Array) -> None:
        links, row_bytes = neighbourhood.links, outbox.shape[1] * outbox.itemsize
        self._comm, self.stopwatch = neighbourhood.comm, neighbourhood.stopwatch
        self._buffers = _buffer(outbox, links.sent_counts, row_bytes), _buffer(inbox, links.received_counts, row_bytes)
        self._request = MPI.Request()
        self.is_persistent = False
        self.start, self.wait = self._start_anew, self._wait
        if neighbourhood.persistent:
            with suppress(NotImplementedError):  # They came with MPI 4.0.
                self._request = request = self._comm.Neighbor_alltoallv_init(*self._buffers)
                self.start, self.wait, self.is_persistent = request.Start, request.Wait, True
        if neighbourhood.yields:
            self.wait = self._wait_yielding

    def _start_anew(self) -> None:
        self._request = self._comm.Ineighbor_alltoallv(*self._buffers)

    def _wait(self) -> None:
        self._request.Wait()

    def _wait_yielding(self) -> None:
        while not self._request.Test():
            os.sched_yield()

    def close(self) -> None:
        if self.is_persistent:
            self._request.Free()


def _buffer(rows: Array, counts: list[int], row_bytes: int) -> list[object]:
    sizes = [count * row_bytes for count in counts]
    offsets = [0] * len(sizes) if len(rows) == 1 else list(accumulate(sizes, initial=0))[:-1]
    return [rows, (sizes, offsets), MPI.BYTE]
