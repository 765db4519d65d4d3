"""Philox4x32-10 (Salmon et al., SC 2011): random bits as a pure function of a seed and a counter.

A node's draws therefore depend neither on the rank that hosts it nor on where a run was resumed.
"""

from enum import IntEnum

import numpy as np

from dog_mpi.arrays import Array

LOW = 0xFFFFFFFF


class Purpose(IntEnum):
    """Keeps the draws for different uses apart."""

    SAMPLES = 0
    INDEPENDENT_SAMPLES = 1
    ROUNDING = 2


def philox(counter: tuple[Array | int, ...], seed: int) -> tuple[Array, ...]:
    """Four arrays of 32 random bits for four broadcastable arrays of 32-bit counter words."""
    a, b, c, d = (np.asarray(word, dtype=np.uint64) for word in counter)
    low_key, high_key = seed & LOW, seed >> 32
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (second >> 32) ^ b ^ low_key, second & LOW, (first >> 32) ^ d ^ high_key, first & LOW
        low_key, high_key = (low_key + 0x9E3779B9) & LOW, (high_key + 0xBB67AE85) & LOW
    return a, b, c, d


def uniforms(seed: int, purpose: int, nodes: Array, times: Array | int, slots: Array | int) -> list[Array]:
    """Four arrays uniform on (0, 1), for broadcastable nodes, times below 2^56, and slots."""
    times = np.asarray(times, dtype=np.uint64)
    words = philox((slots, nodes, times & LOW, (times >> 32) | (int(purpose) << 24)), seed)
    return [(word + 0.5) * 2.0**-32 for word in words]
