"""A mean with the same bits on any ranks. An all-reduce rounds each partial sum, which float32 rows would show."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from dog_mpi.arrays import Array, RowType
from dog_mpi.comm.exchange import Cargo, waiting_for_all
from dog_mpi.comm.footprint import edges_of_shares
from dog_mpi.comm.ledger import Purpose, Sent
from dog_mpi.comm.team import Team, in_pieces
from dog_mpi.kernels import Transfer, combine, weighted_mean
from dog_mpi.support.memory import require_memory

SHORT_ROW = 512


class Plan(NamedTuple):
    """For rows of one width."""

    shares: dict[int, slice]  # The columns of each rank that has some.
    inbox: dict[int, Array]  # Each other rank's rows in this rank's columns, if it has any.


class SplitMean:
    """Each rank gets a share of the columns of all nodes, adds them in node order, and sends their mean to all.

    With one node on each rank, that moves as few bytes as any all-reduce.
    """

    def __init__(self, team: Team, comm: MPI.Comm, nodes: Array, row_type: RowType) -> None:
        """All ranks make it together, each with its hosted nodes."""
        self._team, self._comm, self._row_type = team, comm, row_type
        by_rank = team.broadcast(team.gather(nodes.tolist()))
        self._hosted = [len(own) for own in by_rank]
        self._order = np.argsort(np.concatenate(by_rank))  # Each node's place among all ranks' rows.
        self._is_in_order = bool((np.diff(self._order) > 0).all())
        self._weights = np.full((1, len(self._order)), 1 / len(self._order))
        self._plan = cache(self._make_plan)
        self._requests: list[MPI.Request] = []
        test = partial(MPI.Request.Testall, self._requests)
        self._transfer = Transfer(team.clock, test, test, waiting_for_all(self._requests))  # Each use sets `begin`.
        self.purpose: Purpose = "setup"
        self._bytes: Counter[tuple[Purpose, int]] = Counter()
        self._messages: Counter[tuple[Purpose, int]] = Counter()

    def _make_plan(self, width: int) -> Plan:
        rank, edges = self._team.rank, edges_of_shares(width, self._team.size)
        shares = {owner: slice(*ends) for owner, ends in enumerate(pairwise(edges))}
        others = [(other, rows) for other, rows in enumerate(self._hosted) if other != rank and rank in shares]
        share = edges[rank + 1] - edges[rank] if others else 0
        needed = len(self._order) * share * self._row_type.itemsize * (2 if share <= SHORT_ROW else 1)
        require_memory(needed, "one rank's share of a mean over all nodes", "use fewer nodes")
        return Plan(shares, {other: np.empty((rows, share), self._row_type) for other, rows in others})

    def __call__(self, values: Array, out: Array) -> int:
        """Both arrays are packed, and of the rows' type. Returns the bytes that this rank has sent."""
        rank, (shares, inbox) = self._team.rank, self._plan(len(out))
        theirs = {owner: columns for owner, columns in shares.items() if owner != rank}
        sent = self._swap({owner: np.ascontiguousarray(values[:, columns]) for owner, columns in theirs.items()}, inbox)
        own = shares.get(rank, slice(0))
        if rank in shares:
            self._average(inbox | {rank: values[:, own]}, out[None, own])
        return sent + self._swap(dict.fromkeys(inbox, out[own]), {owner: out[part] for owner, part in theirs.items()})

    def _average(self, by_rank: dict[int, Array], out: Array) -> None:
        """Both ways give the same bits. Short rows are quicker to copy than to list."""
        blocks = [by_rank[rank] for rank in range(len(by_rank))]
        if out.size > SHORT_ROW:
            rows = [row[None] for block in blocks for row in block]
            combine(out, *(part for place in self._order for part in (self._weights[0, 0], rows[place])))
        else:
            every = np.concatenate(blocks) if len(blocks) > 1 else np.ascontiguousarray(blocks[0])
            weighted_mean(out, self._weights, (every if self._is_in_order else every[self._order])[None])

    def _swap(self, outbox: dict[int, Array], inbox: dict[int, Array]) -> int:
        if self._team.size == 1:
            return 0
        comm, transfer, sent = self._comm, self._transfer, [(rank, rows.nbytes) for rank, rows in outbox.items()]

        def begin() -> None:
            self._requests[:] = [
                call(piece, rank)
                for call, box in ((comm.Irecv, inbox), (comm.Isend, outbox))
                for rank, rows in box.items()
                for piece in in_pieces(rows)
            ]

        transfer.begin, transfer.cargo = begin, Cargo("models", sent, [*inbox])
        transfer.start()
        transfer.wait()
        transfer.begin = transfer.test  # Which lets go of the arrays.
        for rank, size in sent:
            self._bytes[self.purpose, rank] += size
            self._messages[self.purpose, rank] += 1
        return sum(size for _, size in sent)

    def sent(self) -> Iterator[Sent]:
        return (Sent(*key, size, self._messages[key]) for key, size in self._bytes.items())
