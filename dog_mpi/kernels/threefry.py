"""Threefry4x32-20 (Salmon et al., SC 2011): random bits as a pure function of a key and a counter.

A node's draws therefore depend neither on the rank that hosts it nor on where a run was resumed.
"""

from enum import IntEnum

import numpy as np

from dog_mpi.arrays import Array

LOW = 0xFFFFFFFF
ROTATIONS = ((10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20))
PARITY = 0x1BD11BDA


class Purpose(IntEnum):
    """Keeps the draws for different uses apart. The bits above the lowest 8 may number several draws in one round."""

    SAMPLES = 0
    INDEPENDENT_SAMPLES = 1
    ROUNDING = 2
    INITIAL_VALUES = 3
    MESSAGE_LOSS = 16
    LINK_FAILURE = 17
    NODE_DOWNTIME = 18
    ALGORITHM = 19
    MATCHING = 20
    JITTER = 21
    ATTACK = 22
    RULE = 27
    EDGE = 31
    PASSES = 32
    VALIDATION = 33


def threefry(counter: Array, key: tuple[int, int, int, int]) -> Array:
    """Random 32-bit words for 32-bit counters, both of shape (4, ...)."""
    schedule = [*key, PARITY ^ key[0] ^ key[1] ^ key[2] ^ key[3]]
    words = np.array(counter, dtype=np.uint32).reshape(4, -1)
    for round in range(21):
        if round % 4 == 0:
            added = [(schedule[(round // 4 + word) % 5] + (word == 3) * (round // 4)) & LOW for word in range(4)]
            words += np.array(added, dtype=np.uint32)[:, None]
        if round < 20:
            sums, mixed = words[::2], words[3::-2] if round % 2 else words[1::2]
            shifts = np.array(ROTATIONS[round % 8], dtype=np.uint32)[:, None]
            sums += mixed
            mixed[:] = (mixed << shifts | mixed >> (32 - shifts)) ^ sums
    return words.reshape(np.shape(counter))


def uniforms(seed: int, purpose: int, nodes: Array, times: Array | int, slots: Array | int) -> Array:
    """Four arrays uniform on (0, 1), for broadcastable nodes, times and slots."""
    counter = np.array(np.broadcast_arrays(slots, nodes, times & LOW, times >> 32))
    return (threefry(counter, (seed & LOW, seed >> 32, int(purpose), 0)) + 0.5) * 2.0**-32


def standard_normal(first: Array, second: Array) -> Array:
    """From two independent draws that are uniform on (0, 1), by the Box-Muller transform."""
    return np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second)


def normal_of_pairs(uniform: Array) -> Array:
    """One standard normal number for each two neighbouring columns."""
    return standard_normal(uniform[:, ::2], uniform[:, 1::2])
