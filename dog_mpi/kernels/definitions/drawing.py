"""Random numbers that are keyed by seed, node and time."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.kernels.threefry import uniforms


def draw_pairs(firsts: Array, seconds: Array, time: int, seed: int, purpose: int, unordered: bool = False) -> Array:
    """One number uniform on (0, 1) for each pair of nodes. If `unordered`, it is the same for both orders."""
    if unordered:
        firsts, seconds = np.minimum(firsts, seconds), np.maximum(firsts, seconds)
    return uniforms(seed, purpose, firsts, time, seconds)[0]


def draw_uniform(out: Array, nodes: Array, time: int, seed: int, purpose: int) -> None:
    """Fill each node's row, a multiple of 4 long, with numbers uniform on (0, 1)."""
    draws = uniforms(seed, purpose, nodes[:, None], time, np.arange(out.shape[1] // 4))
    out[:] = np.moveaxis(draws, 0, 2).reshape(out.shape)


def draw_synthetic(
    features: Array,
    labels: Array,
    nodes: Array,
    centres: Array,
    drifts: Array,
    first: int,
    seed: int,
    purpose: int,
    beta: float,
    deviation: float,
) -> None:
    """Fill (nodes, samples, ...) arrays with the paper's stream, from each node's sample number `first` on."""
    _, count, width = features.shape
    ids, times = nodes[:, None, None], np.arange(first, first + count)[None, :, None]
    y = np.where(uniforms(seed, purpose, ids, times, 0)[0] < 0.5, -1.0, 1.0)
    # One counter gives two features: a Box-Muller pair, and two uniform numbers.
    size, turn, *flat = uniforms(seed, purpose, ids, times, np.arange(1, (width + 1) // 2 + 1))
    radius, angle = np.sqrt(-2 * np.log(size)), 2 * np.pi * (turn - 0.5)
    for parity, normal in enumerate((radius * np.cos(angle), radius * np.sin(angle))):
        adversarial = centres[:, None, None] + (flat[parity] - 0.5)
        stochastic = y + drifts[None, :, None] + deviation * normal
        column = features[:, :, parity::2]
        column[:] = (beta * adversarial + (1 - beta) * stochastic)[:, :, : column.shape[2]]
    labels[:] = y[:, :, 0]
