"""What a benchmark sends: made-up rows, by the calls that a run makes. Whatever arrives is checked."""

import hashlib
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import accumulate
from typing import NamedTuple, Protocol

import numpy as np
from mpi4py import MPI

from dog_mpi.arrays import Array
from dog_mpi.comm.exchange import Exchange, Neighbourhood, waiting_for
from dog_mpi.comm.team import Team
from dog_mpi.errors import JobError, on_every_rank
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import Transfer

MOST_TURNS = 32  # Of a sequence of graphs. Each needs a communicator, of which MPICH has about 2,000.
SAMPLED_GRAPHS = 8  # So many stand for an endless sequence, such as that of random matchings.
PERIOD = 251  # Of a message's bytes. It is prime, so that a row in the wrong place shows.


class Turn(NamedTuple):
    start: Callable[[], object]
    wait: Callable[[], object]


class Traffic(Protocol):
    """All ranks use it together."""

    takes_part: bool  # Whether this rank sends or receives anything.
    rows: int  # The most that a rank holds, in its outbox and its inbox together.

    def turns(self, size: int) -> AbstractContextManager[list[Turn]]:
        """The exchanges that take turns, with rows of so many bytes. Each has been made once, and was right."""


class Gossiping:
    """Each rank sends each of its neighbours as many rows as in a run."""

    def __init__(self, team: Team, graphs: list[Links], persistent: bool, point_to_point: bool | None) -> None:
        self._team, self._is_endless = team, graphs[0].of_exchange is not None
        self._neighbourhoods = [Neighbourhood(team, links, persistent, point_to_point) for links in graphs[:MOST_TURNS]]
        self._neighbourhoods *= SAMPLED_GRAPHS if self._is_endless else 1
        self._graphs = graphs_in_turn(graphs)
        self.takes_part = any(any(links.sent_counts) or any(links.received_counts) for links in self._graphs)
        # As in a run, a rank's only row is sent to all its neighbours from one place.
        self._has_one_row = team.largest(max(max(links.sent_counts, default=0) for links in self._graphs)) <= 1
        self._sent = 1 if self._has_one_row else max(sum(links.sent_counts) for links in self._graphs)
        self._received = max(sum(links.received_counts) for links in self._graphs)
        self.rows = team.largest(self._sent + self._received)

    def is_persistent(self) -> bool:
        """Whether the library, the graph and the wish for persistent requests all allow them."""
        exchange = self._exchange(self._neighbourhoods[0], *self._boxes(1))
        exchange.close()
        return exchange.is_persistent

    def _boxes(self, size: int) -> tuple[Array, Array]:
        return np.zeros((self._sent, size), dtype=np.uint8), np.zeros((self._received, size), dtype=np.uint8)

    def _exchange(self, neighbourhood: Neighbourhood, outbox: Array, inbox: Array) -> Exchange:
        return Exchange(neighbourhood, outbox, inbox, whole=not self._is_endless, purpose="evaluation")

    @contextmanager
    def turns(self, size: int) -> Iterator[list[Turn]]:
        outbox, inbox = self._boxes(size)
        exchanges, turns, is_right = [self._exchange(one, outbox, inbox) for one in self._neighbourhoods], [], True
        for exchange, links in zip(exchanges, self._graphs, strict=True):
            some = partial(exchange.start_some, links.sent_counts, links.received_counts, tuple(links.destinations))
            turns.append(turn := Turn(some if self._is_endless else exchange.start, exchange.wait))
            self._fill(outbox, links)
            turn.start()
            turn.wait()
            is_right &= self._has_arrived(inbox, links)
            inbox[:] = 0
        _refuse_unless(self._team, is_right, size)
        yield turns
        _refuse_unless(self._team, self._has_arrived(inbox, self._graphs[-1]), size)  # That of the last timed exchange.
        for exchange in exchanges:
            exchange.close()

    def _fill(self, outbox: Array, links: Links) -> None:
        messages = [(0, outbox)] if self._has_one_row else _messages(outbox, links.destinations, links.sent_counts)
        for receiver, rows in messages:
            rows[:] = self._content(self._team.rank, receiver, rows)

    def _has_arrived(self, inbox: Array, links: Links) -> bool:
        return all(
            np.array_equal(rows, self._content(sender, self._team.rank, rows))
            for sender, rows in _messages(inbox, links.sources, links.received_counts)
        )

    def _content(self, sender: int, receiver: int, rows: Array) -> Array:
        name = f"{sender}" if self._has_one_row else f"{sender} to {receiver}"
        period = np.frombuffer(hashlib.shake_128(name.encode()).digest(PERIOD), dtype=np.uint8)
        return np.tile(period, math.ceil(rows.size / PERIOD))[: rows.size].reshape(rows.shape)

    def enter_in_ledger(self) -> None:
        """All that this rank has sent. Call it once, at the end."""
        for neighbourhood in dict.fromkeys(self._neighbourhoods):
            for sent in neighbourhood.sent():
                self._team.ledger.count_pair(self._team.rank, sent.receiver, sent.bytes, sent.messages)


class Reducing:
    """All ranks add up one row of float64 numbers, as under `cog`."""

    takes_part = True
    rows = 2  # The library needs a second one.

    def __init__(self, team: Team) -> None:
        self._team, self._comm = team, team.duplicate("means")

    @contextmanager
    def turns(self, size: int) -> Iterator[list[Turn]]:
        team, row = self._team, np.arange(math.ceil(size / 8)) + float(self._team.rank)
        begin = partial(self._comm.Iallreduce, MPI.IN_PLACE, (MPI.buffer(row), len(row), MPI.DOUBLE), MPI.SUM)

        def start() -> None:
            request = begin()
            transfer.test, transfer.block = request.Test, waiting_for(request)

        transfer = Transfer(team.clock, start, MPI.REQUEST_NULL.Test, MPI.REQUEST_NULL.Wait)
        transfer.start()
        transfer.wait()
        _refuse_unless(team, np.array_equal(row, team.size * (np.arange(len(row)) + (team.size - 1) / 2)), size)
        row[:] = 0  # Any other sum would soon overflow.
        yield [Turn(transfer.start, transfer.wait)]


def graphs_in_turn(graphs: list[Links]) -> list[Links]:
    """Those of a run's first exchanges."""
    of_exchange = graphs[0].of_exchange
    return [of_exchange(number) for number in range(SAMPLED_GRAPHS)] if of_exchange else graphs[:MOST_TURNS]


def both_ways(peers: list[int]) -> Links:
    """One row to each of these ranks, and one from each."""
    nothing, ones = np.empty(0), [1] * len(peers)
    return Links(nothing, nothing, nothing, peers, ones, peers, ones, nothing, len(peers))


def _messages(box: Array, ranks: list[int], counts: list[int]) -> list[tuple[int, Array]]:
    ends = zip(ranks, counts, accumulate(counts), strict=True)
    return [(rank, box[end - count : end]) for rank, count, end in ends]


def _refuse_unless(team: Team, is_right: bool, size: int) -> None:
    if team.largest(not is_right):
        raise on_every_rank(JobError(f"wrong values arrived in messages of {size:,} bytes; try another MPI library"))
