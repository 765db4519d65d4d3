"""Brings together ranks whose loops have taken different numbers of steps.

A rank that comes to a meeting must go on playing as long as another one does, but a round may have no global step.
So it tells its peers, in a binary tree of the ranks, which round it has played. A peer that is further on answers as
soon as it has to wait for anybody, and the news spreads through the ranks that are at the meeting.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np
from mpi4py import MPI

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team


class Meetings:
    """All ranks make it together, once their channels are connected."""

    def __init__(self, team: Team) -> None:
        self._team, self._clock, self._comm = team, team.clock, team.duplicate("meetings")
        relatives = (team.rank - 1) // 2, 2 * team.rank + 1, 2 * team.rank + 2
        self._peers = [rank for rank in relatives if 0 <= rank < team.size]
        self._tag = 0  # It alternates, since a peer may already be at the next meeting.
        self._known_to: dict[int, int] = {}  # The latest round that each peer knows of, if it has spoken.
        self._latest = 0  # That any rank is known to have begun.
        self._sending: list[tuple[MPI.Request, Array]] = []
        self._messages = Counter[int]()

    def hold(self, purpose: int, play_round: Callable[[], None]) -> tuple[int, int]:
        """Returns, with the least and the largest of their purposes, once all ranks have come and are in one round."""
        team, clock = self._team, self._clock
        extremes = np.array([clock.round, purpose, -purpose], dtype=np.int64)
        arrival = team.begin_largest(extremes, self._comm)
        for peer in self._peers:
            self._tell(peer)
        while not arrival.Test():
            team.wait_until(lambda: arrival.Test() or self._latest > clock.round)
            while clock.round < self._latest:
                play_round()
        last, largest, minus_least = extremes.tolist()
        while clock.round < last:
            play_round()
        self._adjourn()
        return -minus_least, largest

    def answer(self) -> None:
        """For whenever this rank waits, and now and then while it does not."""
        self._listen()
        for peer in [peer for peer, known in self._known_to.items() if known < self._clock.round]:
            self._known_to[peer] = self._clock.round
            self._tell(peer)

    def _tell(self, peer: int) -> None:
        round = np.array([self._clock.round], dtype=np.int64)
        self._sending.append((self._comm.Issend(round, peer, self._tag), round))
        self._messages[peer] += 1

    def _listen(self) -> None:
        status, round = MPI.Status(), np.empty(1, dtype=np.int64)
        while self._comm.Iprobe(MPI.ANY_SOURCE, self._tag, status):
            self._comm.Recv(round, status.source, self._tag)
            self._known_to[status.source] = max(self._known_to.get(status.source, 0), int(round[0]))
            self._latest = max(self._latest, int(round[0]))
        self._sending = [pair for pair in self._sending if not pair[0].Test()]

    def _adjourn(self) -> None:
        """No message may be left over for a later meeting. All ranks know the last round, so none needs an answer."""
        team, self._known_to = self._team, dict.fromkeys(self._peers, self._clock.round)
        team.wait_until(lambda: not self._sending)  # While it waits, it listens.
        team.finish(self._comm.Ibarrier())
        for peer, count in self._messages.items():
            team.ledger.count_pair(team.rank, peer, 8 * count, count)
        self._tag, self._known_to, self._messages = 1 - self._tag, {}, Counter()
