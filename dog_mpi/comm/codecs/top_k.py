import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError


class TopK:
    """The k largest entries in size, as float32, with positions in the smallest integer type. Ties go to the first."""

    def __init__(self, width: int, keep: int | None) -> None:
        self._width, self._keep = width, keep or -(-width // 10)
        if self._keep > width:
            raise InputError(f"gossip.keep={keep} exceeds the model's {width} entries")
        self._entry = np.dtype([("position", np.min_scalar_type(width - 1)), ("value", np.float32)])
        self.row_bytes = self._keep * self._entry.itemsize

    def encode(self, values: Array, round: int) -> Array:
        positions = np.argsort(-np.abs(values), axis=1, kind="stable")[:, : self._keep]
        entries = np.empty(positions.shape, dtype=self._entry)
        entries["position"], entries["value"] = positions, np.take_along_axis(values, positions, axis=1)
        return entries.view(np.uint8)

    def decode(self, encoded: Array) -> Array:
        entries, values = encoded.view(self._entry), np.zeros((len(encoded), self._width))
        np.put_along_axis(values, entries["position"], entries["value"], axis=1)
        return values
