"""The mean over all nodes, for the centralized baseline. Its terms are not masked."""

from collections.abc import Callable

import numpy as np
from mpi4py import MPI

from dog_mpi.arrays import Array
from dog_mpi.comm.codecs import Codec
from dog_mpi.comm.gossip import Gossip
from dog_mpi.comm.team import Team, wait_yielding


class AllReduce(Gossip):
    talks = True

    def __init__(self, team: Team, nodes: int) -> None:
        self._team, self._nodes = team, nodes

    def mean(self, values: Array) -> Array:
        total = np.einsum("nj->j", values)
        if self._team.size > 1:
            self._complete(lambda: self._team.comm.Iallreduce(MPI.IN_PLACE, total, MPI.SUM))
        return total / self._nodes

    def _complete(self, start: Callable[[], MPI.Request]) -> None:
        self._team.stopwatch.wait_for(lambda: wait_yielding(start()) if self._team.oversubscribed else start().Wait())


class CodedMean(AllReduce):
    """MPI cannot add encoded numbers, so rank 0 gathers every node's row and sends back their encoded mean."""

    def __init__(self, team: Team, nodes: int, codec: Codec, hosted: int) -> None:
        super().__init__(team, nodes)
        self._codec = codec
        self._sizes = team.gather(hosted * codec.row_bytes)
        self._rows = np.zeros((nodes if team.is_root else 0, codec.row_bytes), dtype=np.uint8)

    def mean(self, values: Array) -> Array:
        comm, codec, is_root = self._team.comm, self._codec, self._team.is_root
        encoded = codec.encode(values, 0)
        self._complete(lambda: comm.Igatherv(encoded, [self._rows, self._sizes] if is_root else None))
        mean = codec.encode(codec.decode(self._rows).mean(axis=0, keepdims=True), 0) if is_root else encoded[:1]
        self._complete(lambda: comm.Ibcast(mean))
        return codec.decode(mean)[0]
