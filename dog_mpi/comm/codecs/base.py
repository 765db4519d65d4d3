from typing import Protocol

from dog_mpi.arrays import Array


class Codec(Protocol):
    row_bytes: int

    def encode(self, values: Array, round: int) -> Array:
        """From the hosted nodes' (rows, width) floats to (rows, row_bytes) bytes."""

    def decode(self, encoded: Array) -> Array:
        """Back to float64, for any number of rows."""
