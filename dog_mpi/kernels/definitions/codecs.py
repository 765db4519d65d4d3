"""Stateless encodings of a row of numbers in a fixed number of bytes."""

from typing import Protocol

import numpy as np

from dog_mpi.arrays import Array, widened
from dog_mpi.kernels.definitions.drawing import draw_uniform
from dog_mpi.kernels.threefry import Purpose


class Codec(Protocol):
    row_bytes: int

    def encode(self, values: Array, out: Array, round: int, draw: int) -> None:
        """From the hosted nodes' (rows, width) floats to (rows, row_bytes) bytes.

        `draw` numbers the encodings within the round, so that random rounding can be fresh for each.
        """

    def decode(self, encoded: Array, out: Array) -> None:
        """Back to float64 or float32, for any number of rows."""


class Floats:
    """Each value, rounded to the nearest IEEE number of `size` bytes."""

    def __init__(self, width: int, size: int) -> None:
        self._kind, self.row_bytes = np.dtype(f"f{size}"), width * size

    def encode(self, values: Array, out: Array, round: int, draw: int) -> None:
        out.view(self._kind)[:] = values

    def decode(self, encoded: Array, out: Array) -> None:
        out[:] = encoded.view(self._kind)


class TopK:
    """The k largest entries in size, as float32, with positions in the smallest integer type. Ties go to the first."""

    def __init__(self, width: int, keep: int) -> None:
        self._keep = keep
        self._entry = np.dtype([("position", np.min_scalar_type(width - 1).newbyteorder("<")), ("value", np.float32)])
        self.row_bytes = keep * self._entry.itemsize

    def encode(self, values: Array, out: Array, round: int, draw: int) -> None:
        sizes = np.abs(widened(values)).view(np.int64)  # Their bits are in the same order, and put NaN above all.
        least = np.partition(sizes, -self._keep, axis=1)[:, -self._keep, None]
        is_larger, is_tied = sizes > least, sizes == least
        is_tied &= is_tied.cumsum(axis=1) <= self._keep - is_larger.sum(axis=1, keepdims=True)
        positions = np.nonzero(is_larger | is_tied)[1].reshape(len(values), self._keep)
        entries = out.view(self._entry)
        entries["position"], entries["value"] = positions, np.take_along_axis(values, positions, axis=1)

    def decode(self, encoded: Array, out: Array) -> None:
        entries, out[:] = encoded.view(self._entry), 0
        np.put_along_axis(out, entries["position"], entries["value"], axis=1)


class Quantize:
    """Unbiased random rounding to 2^bits even levels from -s to s, where s, a float32, is the row's largest size.

    One bit is the sign, and s is then the mean size: unbiased rounding to two levels would err by more than the row.
    """

    def __init__(self, width: int, bits: int, seed: int, nodes: Array) -> None:
        self._width, self._bits, self._seed, self._nodes = width, bits, seed, nodes
        self._top = 2**bits - 1
        self._row = np.dtype([("scale", np.float32), ("levels", np.uint8, (-(-width * bits // 8),))])
        self.row_bytes = self._row.itemsize

    def encode(self, values: Array, out: Array, round: int, draw: int) -> None:
        rows = out.view(self._row)[:, 0]
        if self._bits == 1:
            rows["scale"] = np.abs(widened(values)).cumsum(axis=1)[:, -1] / self._width  # Added from the left.
            rows["levels"] = np.packbits(values >= 0, axis=1, bitorder="little")
            return
        rows["scale"] = np.abs(values).max(axis=1)
        scales = np.where(rows["scale"] > 0, rows["scale"], 1).astype(float)[:, None]
        draws = np.empty((len(values), -(-self._width // 4) * 4))
        nodes = self._nodes[: len(values)]  # A mean over all nodes is one row.
        draw_uniform(draws, nodes, round - 1, self._seed, Purpose.ROUNDING + (draw << 8))
        noisy = (values / scales + 1) * (self._top / 2) + draws[:, : self._width]
        levels = np.clip(np.floor(noisy), 0, self._top).astype(np.uint8)
        bits = np.unpackbits(levels[:, :, None], axis=2, count=self._bits, bitorder="little")
        rows["levels"] = np.packbits(bits.reshape(len(values), self._width * self._bits), axis=1, bitorder="little")

    def decode(self, encoded: Array, out: Array) -> None:
        rows = encoded.view(self._row)[:, 0]
        bits = np.unpackbits(rows["levels"], axis=1, count=self._width * self._bits, bitorder="little")
        levels = bits.reshape(len(rows), self._width, self._bits) @ (1 << np.arange(self._bits))
        out[:] = rows["scale"].astype(float)[:, None] * (levels / (self._top / 2) - 1)
