import numpy as np

from dog_mpi.arrays import Array


class Floats:
    """Each value, rounded to the nearest IEEE number of the given type."""

    def __init__(self, width: int, kind: str) -> None:
        self._kind = np.dtype(kind)
        self.row_bytes = width * self._kind.itemsize

    def encode(self, values: Array, round: int) -> Array:
        return values.astype(self._kind, order="C").view(np.uint8)

    def decode(self, encoded: Array) -> Array:
        return encoded.view(self._kind).astype(float)
