"""Finds ranks that disagree on how often to exchange, and would otherwise wait for each other for ever.

A rank that has waited for long tells its peers where it is: its round, and how many exchanges it has begun on each
channel. Ranks that run the same sequence of exchanges can be ahead of each other, but never in some of these numbers
and behind in others.
"""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
from mpi4py import MPI

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team

PATIENCE_SECONDS = 5.0
TAG = 100


class Lockstep:
    def __init__(
        self, team: Team, peers: set[int], position: Callable[[], list[int]], refuse: Callable[[], NoReturn]
    ) -> None:
        ring = {(team.rank + 1) % team.size, (team.rank - 1) % team.size}
        self._team, self._peers, self._position, self._refuse = team, (peers | ring) - {team.rank}, position, refuse
        self._told: list[int] = []
        self._sending: list[tuple[MPI.Request, Array]] = []
        team.clock.on_waiting = self._compare

    def _compare(self, seconds: float) -> None:
        if seconds < PATIENCE_SECONDS:
            return
        own = np.array(position := self._position())
        if position != self._told:
            self._told = position
            self._sending += [(self._team.comm.Issend(own, peer, TAG), own) for peer in self._peers]
        for theirs in self._receive():
            lead = theirs[: len(own)] - own[: len(theirs)]  # One of the two may have channels still to open.
            if lead.min() < 0 < lead.max():
                self._refuse()

    def _receive(self) -> list[Array]:
        received, status = [], MPI.Status()
        while self._team.comm.Iprobe(MPI.ANY_SOURCE, TAG, status):
            received.append(np.empty(status.Get_count(MPI.INT64_T), dtype=np.int64))
            self._team.comm.Recv(received[-1], status.source, TAG)
        self._sending = [pair for pair in self._sending if not pair[0].Test()]
        return received

    def close(self, last_position: list[int]) -> None:
        """Wait until all ranks are here, and no position is left unreceived."""
        self._position, barrier = lambda: last_position, None

        def is_over() -> bool:
            nonlocal barrier
            self._receive()
            if barrier is None and not self._sending:
                barrier = self._team.comm.Ibarrier()
            return barrier is not None and barrier.Test()

        self._team.wait_until(is_over)
        self._team.clock.on_waiting = None
