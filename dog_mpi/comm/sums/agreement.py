"""Whole numbers that the ranks agree on without any rank showing its own."""

from collections.abc import Sequence

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import MaskedSum, Tally


def masked_counts(masked: MaskedSum, own: Sequence[float] | Array) -> list[int]:
    """The sums over the ranks of whole numbers, which need no rounding node by node."""
    return [int(total) for total in masked(np.array([own], dtype=float), "counts")]


def counts_on_root(masked: MaskedSum, own: Sequence[float]) -> list[int]:
    """Like `masked_counts`, but all other ranks than rank 0 get zeros."""
    return [int(total) for total in masked.on_root(Tally(len(own)).add(np.array([own], dtype=float)))] or [0] * len(own)


def checksum_on_root(masked: MaskedSum, own: int) -> int | None:
    """The sum of the ranks' checksums. Only rank 0 gets it, since it would let a neighbour test a guess at a sample."""
    total = masked.on_root(Tally(1).add(np.array([[own]], dtype=float)))
    return int(total[0]) if len(total) else None


def masked_maxima(masked: MaskedSum, own: list[int], low: int, high: int) -> list[int]:
    """The maxima over the ranks of numbers from `low` to `high`, by bisection on masked counts."""
    ranges = [(low, high)] * len(own)
    while any(low < high for low, high in ranges):
        middles = [(low + high) // 2 for low, high in ranges]
        above = masked_counts(masked, [value > middle for value, middle in zip(own, middles, strict=True)])
        ranges = [
            (middle + 1, high) if count else (low, middle)
            for (low, high), middle, count in zip(ranges, middles, above, strict=True)
        ]
    return [low for low, _ in ranges]
