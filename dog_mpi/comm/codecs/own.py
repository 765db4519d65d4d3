"""The interface of a codec of the user's own. docs/communication.md explains it."""

from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.errors import ContractError
from dog_mpi.kernels import draw_uniform
from dog_mpi.kernels.threefry import Purpose, normal_of_pairs

DRAWS = 1 << 16
ROUND_BITS = 47  # The bits of a draw's time above these hold the user's `draw`.


class CodecContext:
    """A codec's `self.context`. Nothing in it depends on the ranks."""

    def __init__(self, seed: int) -> None:
        self.seed = seed  # The run's, for what all nodes must draw alike in `__init__`.
        self._call: tuple[Array, int, int] | None = None  # The senders, the round, and the exchange's key within it.

    def _of_call(self) -> tuple[Array, int, int]:
        if self._call is None:
            raise ContractError(
                "only a codec's encode has nodes, a round and random numbers; send what decode needs to know"
            )
        return self._call

    @property
    def nodes(self) -> Array:
        """The sender of each row."""
        return self._of_call()[0].copy()

    @property
    def round(self) -> int:
        return self._of_call()[1]

    def uniform(self, count: int, draw: int = 0) -> Array:
        """(rows, count) numbers uniform on (0, 1), keyed by seed, sender and exchange. Another `draw` gives others."""
        nodes, round, key = self._of_call()
        if not 0 <= draw < DRAWS:
            raise ContractError(f"a codec's context takes a draw from 0 to {DRAWS - 1:,}")
        numbers, time = np.empty((len(nodes), -(-count // 4) * 4)), round - 1 + (int(draw) << ROUND_BITS)
        draw_uniform(numbers, nodes, time, self.seed, Purpose.ROUNDING + (key << 8))
        return numbers[:, :count]

    def normal(self, count: int, draw: int = 0) -> Array:
        """Like `uniform`, but standard normal."""
        return normal_of_pairs(self.uniform(2 * count, draw))


class Codec:
    """Turns rows of numbers into the arrays that travel, and back. The parameters of `__init__` are its options.

    Each row is encoded by itself, and nothing is kept between calls.
    """

    is_harsh = True  # Whether a decoded row may be far from the true one, so that only some algorithms can use it.

    # Both are there before `__init__` runs.
    width: int  # The numbers in a row.
    context: CodecContext

    def encode(self, rows: Array) -> Array | tuple[Array, ...]:
        """One or several arrays, each with an entry or a row for each of the `rows`, and always of one type and width.

        They travel in their own types, and truth values as bits.
        """
        raise NotImplementedError

    def decode(self, *arrays: Any) -> Array:
        """The (rows, width) numbers for which the arrays of `encode` stand."""
        raise NotImplementedError
