"""Weighted sums over a table whose first rows are the hosted nodes' and whose other rows were received."""

from typing import NamedTuple, Protocol

import numpy as np

from dog_mpi.arrays import FLOAT64, Array, RowType, widened
from dog_mpi.kernels.definitions.codecs import Codec
from dog_mpi.kernels.definitions.scoring import written_out
from dog_mpi.kernels.definitions.stepping import Gradient, TakenStep
from dog_mpi.kernels.definitions.timing import Clock, Transfer

LONG_ROW = 256  # From this width on, the compiled Mixer keeps no decoded copy of the float32 rows that it receives.


class MixingRows(Protocol):
    """The `Links` of graphs/links.py."""

    @property
    def starts(self) -> Array: ...
    @property
    def slots(self) -> Array: ...
    @property
    def weights(self) -> Array: ...
    @property
    def sent(self) -> Array: ...
    @property
    def sent_counts(self) -> list[int]: ...
    @property
    def received_counts(self) -> list[int]: ...
    @property
    def messages(self) -> int: ...
    @property
    def most_rows(self) -> tuple[int, int]: ...


class Weights(NamedTuple):
    """A mixing matrix as its edges in CSR form and its diagonal, with what is needed to check it."""

    starts: Array
    senders: Array
    weights: Array
    kept: Array
    sums: Array  # Of the rows, and of the columns.
    least: float  # Of the given entries and 1, leaving out zeros. It is NaN if any is.


def split_weights(starts: Array, columns: Array, values: Array) -> Weights | None:
    """From a square CSR matrix with 32-bit indices. Zeros are dropped, and repeated entries are added up.

    It is None unless each row's columns are in order, and within the matrix.
    """
    nodes = len(starts) - 1
    rows = np.repeat(np.arange(nodes), np.diff(starts))
    if (np.diff(names := rows * nodes + columns) < 0).any() or ((columns < 0) | (columns >= nodes)).any():
        return None
    rows, columns, names, values = (array[values != 0] for array in (rows, columns, names, values))
    sums, is_edge = np.array([np.bincount(ends, values, nodes) for ends in (rows, columns)], float), rows != columns
    edges, places = np.unique(names[is_edge], return_inverse=True)
    return Weights(
        np.searchsorted(edges, nodes * np.arange(nodes + 1)),
        (edges % nodes).astype(np.int32),
        np.bincount(places, values[is_edge]).astype(float),
        np.bincount(rows[~is_edge], values[~is_edge], nodes).astype(float),
        sums,
        float(values.min(initial=1)),
    )


class Buffers:
    """The arrays of a channel's mixers, which take turns and so can share them."""

    def __init__(self) -> None:
        self._by_name: dict[str, Array] = {}

    def take(self, name: str, rows: int, width: int, dtype: RowType | type) -> Array:
        if len(self._by_name.get(name, ())) < rows:
            self._by_name[name] = np.zeros((rows, width), dtype)
        return self._by_name[name][:rows]


class Meter:
    """Counts one channel's traffic where it is sent. Over the ranks, every message is charged once."""

    def __init__(self, clock: Clock) -> None:
        self.messages = self.bytes = 0
        self._clock, self._log = clock, np.empty((0, 3), dtype=np.int64)

    def load(self, log: Array) -> None:
        """Also add each of the coming rounds' charges to its row of `log`."""
        self._log = log

    def charge(self, messages: int, bytes: int, mpi_bytes: int) -> None:
        """`messages` and `bytes` go between nodes; `mpi_bytes` is what this rank hands to MPI."""
        self.messages, self.bytes = self.messages + int(messages), self.bytes + int(bytes)
        if self._clock.index < len(self._log):
            self._log[self._clock.index] += messages, bytes, mpi_bytes


class Mixer:
    """The route for exchanges over one graph in which every node sends, and everything arrives at once.

    With a codec, and q the decoded values, `mix` gives values + (W - I) q. Rounding then changes neither the nodes'
    mean nor a node's own precision. The codec applies between nodes on one rank too. A table of float32 is such a
    codec for float64 values.
    """

    def __init__(
        self,
        links: MixingRows,
        width: int,
        meter: Meter,
        codec: Codec | None = None,
        row_type: RowType = FLOAT64,
        buffers: Buffers | None = None,
    ) -> None:
        from scipy.sparse import csr_array

        self._links, self._meter, self._codec = links, meter, codec
        nodes, self._buffers = len(links.starts) - 1, buffers or Buffers()
        self._table = self._buffers.take("table", rows := nodes + sum(links.received_counts), width, row_type)
        self._matrix = csr_array((links.weights, links.slots, links.starts), shape=(nodes, rows))
        self.own, self._received = self._table[:nodes], self._table[nodes:]
        coded = self._buffers.take("coded", rows, codec.row_bytes, np.uint8) if codec else self._table.view(np.uint8)
        self.encoded, self.inbox = coded[:nodes], coded[nodes:]
        # A rank's only row goes to every destination from where it is.
        self.outbox = self.encoded[links.sent] if nodes > 1 else self.encoded
        self._rounding: Array | None = None
        self._transfer: Transfer | None = None

    def connect(self, transfer: Transfer) -> None:
        """It sends the outbox, and fills the inbox."""
        self._transfer = transfer

    def send(self, values: Array, where: Array | None, number: int, round: int, draw: int) -> Array:
        links, row_bytes = self._links, self.encoded.shape[1]
        if self._codec:
            self._codec.encode(values, self.encoded, round, draw)
            self._codec.decode(self.encoded, self.own)
        else:
            self.own[:] = values
        self._rounding = None
        if is_rounded := self._codec or values.dtype != self.own.dtype:
            self._rounding = self._buffers.take("rounding", len(values), values.shape[1], self.own.dtype)
            np.subtract(values, self.own, self._rounding)
        if len(self.own) > 1:
            self.outbox[:] = self.encoded[links.sent]
        if self._transfer:
            self._transfer.start()
        self._meter.charge(links.messages, links.messages * row_bytes, len(links.sent) * row_bytes)
        return self.own if is_rounded else values

    def mix(self, out: Array, gradient: Gradient | None, step: float) -> None:
        if self._transfer:
            self._transfer.wait()
        if self._codec:
            self._codec.decode(self.inbox, self._received)
        mixed = self._matrix @ self._table
        if isinstance(gradient, TakenStep):
            out += mixed - self.own
            return
        if gradient is not None:
            mixed -= step * widened(written_out(gradient))
        out[:] = mixed if self._rounding is None else mixed + self._rounding
