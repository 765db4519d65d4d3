"""The mean over all nodes, for the centralized baseline. Its terms are not masked."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from mpi4py import MPI

from dog_mpi.arrays import Array, RowType
from dog_mpi.comm.exchange import Cargo, waiting_for
from dog_mpi.comm.ledger import Sent
from dog_mpi.comm.team import Team, counting_unit, in_pieces
from dog_mpi.comm.transcript import MeanOverNodes, Transcript
from dog_mpi.kernels import Meter, Transfer
from dog_mpi.kernels.definitions.codecs import Codec


class Mean:
    """Counted as the least that any all-reduce sends: a vector up and a vector down each edge of a spanning tree.

    MPI cannot add encoded numbers. So with a codec, rank 0 gathers every node's row and sends back their encoded mean.
    """

    def __init__(self, team: Team, nodes: int, hosted: int, transcript: Transcript | None, row_type: RowType) -> None:
        self._row_type = row_type
        self._team, self._nodes, self._transcript = team, nodes, transcript
        self._comm = team.duplicate("means")  # A rank that takes one too many must not meet the others' reports.
        self._hosted = np.array(team.gather(hosted))
        self._peers = list(range(1, team.size)) if team.is_root else [0]  # As the ledger counts a collective.
        self._both_ways = cache(lambda size: Cargo("models", [(rank, size) for rank in self._peers], self._peers))
        idle = MPI.REQUEST_NULL
        self._transfer = Transfer(team.clock, idle.Test, idle.Test, idle.Wait)  # Each use gives it its calls.
        self._bytes_to_each = self._calls = 0
        self._setup = 0, 0
        self.meter = Meter(team.clock)
        self.exchanges = self.round_sum = 0

    def __call__(self, values: Array, codec: Codec | None) -> Array:
        team = self._team
        self._calls, self.exchanges = self._calls + 1, self.exchanges + 1
        self.round_sum += team.clock.round
        row_bytes = codec.row_bytes if codec else 8 * values.shape[1]
        size = row_bytes * (len(values) if codec and not team.is_root else 1)
        messages = 2 * (self._nodes - 1) * team.is_root
        self._bytes_to_each += size
        self.meter.charge(messages, messages * row_bytes, size * (team.size - 1 if team.is_root else 1))
        if self._transcript:
            self._transcript.add(MeanOverNodes(row_bytes))
        return self._coded(np.ascontiguousarray(values, dtype=self._row_type), codec) if codec else self._exact(values)

    def _exact(self, values: Array) -> Array:
        # For a lone row, einsum takes longer than the all-reduce. Adding 0 copies it as a sum would.
        total = (values[0] + 0 if len(values) == 1 else np.einsum("nj->j", values)).astype(float, copy=False)
        for piece in in_pieces(total) if self._team.size > 1 else ():
            self._carry(self._both_ways(piece.nbytes), self._comm.Iallreduce, MPI.IN_PLACE, piece, MPI.SUM)
        return total / self._nodes

    def _coded(self, values: Array, codec: Codec) -> Array:
        clock, is_root, width = self._team.clock, self._team.is_root, values.shape[1]
        own, every = (
            np.empty((rows, codec.row_bytes), dtype=np.uint8) for rows in (len(values), self._nodes * is_root)
        )
        codec.encode(values, own, clock.round, 0)
        with counting_unit(self._nodes * codec.row_bytes, codec.row_bytes) as (unit, per_row):
            gathered = [every, self._hosted * per_row, unit] if is_root else None
            inward = Cargo("models", [], self._peers) if is_root else Cargo("models", [(0, own.nbytes)], [])
            self._carry(inward, self._comm.Igatherv, [own, len(own) * per_row, unit], gathered)
            if is_root:
                codec.decode(every, decoded := np.empty((self._nodes, width), self._row_type))
                codec.encode(decoded.mean(axis=0, dtype=float, keepdims=True), own[:1], clock.round, 1)
            to_each = [(rank, codec.row_bytes) for rank in self._peers]
            outward = Cargo("models", to_each, []) if is_root else Cargo("models", [], [0])
            self._carry(outward, self._comm.Ibcast, [own, per_row, unit])
        codec.decode(own[:1], mean := np.empty((1, width), self._row_type))
        return mean[0]

    def _carry(self, cargo: Cargo, call: Callable[..., MPI.Request], *arguments: object) -> None:
        transfer = self._transfer

        def begin() -> None:
            request = call(*arguments)
            transfer.test, transfer.block = request.Test, waiting_for(request)

        transfer.begin, transfer.cargo = begin, cargo
        transfer.start()
        transfer.wait()

    def end_setup(self) -> None:
        """The means that were taken so far count as set-up."""
        self._setup, self._bytes_to_each, self._calls = (self._bytes_to_each, self._calls), 0, 0
        self.meter.messages = self.meter.bytes = 0

    def sent(self) -> Iterator[Sent]:
        for rank in self._peers:
            yield Sent("models", rank, self._bytes_to_each, self._calls)
            yield Sent("setup", rank, *self._setup)
