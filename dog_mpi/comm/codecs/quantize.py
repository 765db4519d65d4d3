import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.kernels import draw_uniform
from dog_mpi.kernels.threefry import Purpose


class Quantize:
    """Unbiased random rounding to 2^bits even levels from -s to s, where s, a float32, is the row's largest size."""

    def __init__(self, width: int, bits: int, seed: int, nodes: Array) -> None:
        self._width, self._bits, self._seed, self._nodes = width, bits, seed, nodes
        self._top = 2**bits - 1
        self._row = np.dtype([("scale", np.float32), ("levels", np.uint8, (-(-width * bits // 8),))])
        self.row_bytes = self._row.itemsize

    def encode(self, values: Array, round: int) -> Array:
        rows = np.empty(len(values), dtype=self._row)
        rows["scale"] = np.abs(values).max(axis=1)
        scales = np.where(rows["scale"] > 0, rows["scale"], 1).astype(float)[:, None]
        draws = np.empty((len(values), -(-self._width // 4) * 4))
        draw_uniform(draws, self._nodes[: len(values)], round, self._seed, Purpose.ROUNDING)  # A mean is one row.
        noise = draws[:, : self._width]
        levels = np.clip(np.floor((values / scales + 1) * (self._top / 2) + noise), 0, self._top).astype(np.uint8)
        bits = np.unpackbits(levels[:, :, None], axis=2, count=self._bits, bitorder="little")
        rows["levels"] = np.packbits(bits.reshape(len(values), -1), axis=1)
        return rows[:, None].view(np.uint8)

    def decode(self, encoded: Array) -> Array:
        rows = encoded.view(self._row)[:, 0]
        bits = np.unpackbits(rows["levels"], axis=1, count=self._width * self._bits)
        levels = bits.reshape(len(rows), self._width, self._bits) @ (1 << np.arange(self._bits))
        return rows["scale"].astype(float)[:, None] * (levels / (self._top / 2) - 1)
