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
from dog_mpi.comm.wiring import Wiring
from dog_mpi.kernels import Meter, Transfer
from dog_mpi.kernels.definitions.codecs import Codec


class Mean:
    """Counted as the least that any all-reduce sends: a vector up and a vector down each edge of a spanning tree.

    MPI cannot add encoded numbers. So with a codec, rank 0 gathers every node's row and sends back their encoded mean.
    """

    def __init__(
        self, team: Team, wiring: Wiring, hosted: Array, transcript: Transcript | None, row_type: RowType
    ) -> None:
        self._team, self._nodes, self._transcript, self._row_type = team, wiring.nodes, transcript, row_type
        self._comm = team.duplicate("means")  # A rank that takes one too many must not meet the others' reports.
        self._hosted = np.array(team.gather(len(hosted)))
        self._split = None
        if wiring.splits_means:
            from dog_mpi.comm.routes.split_mean import SplitMean  # Few runs need it.

            self._split = SplitMean(team, self._comm, hosted, row_type)
        self._peers = list(range(1, team.size)) if team.is_root else [0]  # As the ledger counts a collective.
        self._both_ways = cache(lambda size: Cargo("models", [(rank, size) for rank in self._peers], self._peers))
        idle = MPI.REQUEST_NULL
        self._transfer = Transfer(team.clock, idle.Test, idle.Test, idle.Wait)  # Each use gives it its calls.
        self._bytes_to_each = self._calls = 0
        self._setup = 0, 0
        self.meter = Meter(team.clock)
        self.exchanges = self.round_sum = 0

    def __call__(self, values: Array, codec: Codec | None, out: Array | None) -> Array:
        team, row_type, width = self._team, self._row_type, values.shape[1]
        out = np.empty(width, row_type) if out is None else out
        self.exchanges, self.round_sum = self.exchanges + 1, self.round_sum + team.clock.round
        row_bytes = codec.row_bytes if codec else row_type.itemsize * width
        if self._transcript:
            self._transcript.add(MeanOverNodes(row_bytes))
        if codec:
            self._coded(np.ascontiguousarray(values, dtype=row_type), codec, out)
            sent = self._count(row_bytes * (1 if team.is_root else len(values)))
        elif self._split:
            sent = self._split(np.ascontiguousarray(values, dtype=row_type), out)
        else:
            self._exact(values, out)
            sent = self._count(row_bytes)
        messages = 2 * (self._nodes - 1) * team.is_root
        self.meter.charge(messages, messages * row_bytes, sent)
        return out

    def _count(self, size: int) -> int:
        """A collective's bytes to each peer. Returns those to all."""
        self._bytes_to_each, self._calls = self._bytes_to_each + size, self._calls + 1
        return size * len(self._peers)

    def _exact(self, values: Array, out: Array) -> None:
        # For a lone row, einsum takes longer than the all-reduce. Adding 0 copies it as a sum would.
        total = (values[0] + 0 if len(values) == 1 else np.einsum("nj->j", values)).astype(float, copy=False)
        for piece in in_pieces(total) if self._team.size > 1 else ():
            self._carry(self._both_ways(piece.nbytes), self._comm.Iallreduce, MPI.IN_PLACE, piece, MPI.SUM)
        np.divide(total, self._nodes, out)

    def _coded(self, values: Array, codec: Codec, out: Array) -> None:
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
        codec.decode(own[:1], out[None])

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
        if self._split:
            self._split.purpose = "models"

    def sent(self) -> Iterator[Sent]:
        yield from self._split.sent() if self._split else ()
        for rank in self._peers:
            yield Sent("models", rank, self._bytes_to_each, self._calls)
            yield Sent("setup", rank, *self._setup)
