"""What optimizers make of a gradient. All rows are packed, and of one type.

Each kernel first cuts every row of the gradient to the norm `clip`, which may be infinite. A node whose entry in
`counts` is 0 has had no sample: its direction is 0, and its state stays as it is.
"""

import numpy as np

from dog_mpi.arrays import Array, widened
from dog_mpi.kernels.definitions.stepping import squared_norms

SQUARES_DECAY, EPSILON = 0.999, 1e-8  # Adam's.


def momentum_direction(
    out: Array, gradient: Array, counts: Array, clip: float, velocity: Array, decay: float, looks_ahead: bool
) -> None:
    """m <- decay m + g. The direction is m or, if it `looks_ahead` as Nesterov's does, g + decay m."""
    g = _clipped(gradient[has_sample := counts > 0], clip)
    m = _kept(velocity, has_sample, decay * widened(velocity[has_sample]) + g)
    out[:] = 0
    out[has_sample] = g + decay * m if looks_ahead else m


def adam_direction(
    out: Array, gradient: Array, counts: Array, clip: float, means: Array, squares: Array, weights: Array, decay: float
) -> None:
    """`weights` is (nodes, 2), in float64: the same two running means of the number 1, which correct their bias."""
    g, decays = _clipped(gradient[has_sample := counts > 0], clip), np.array([decay, SQUARES_DECAY])
    weights[has_sample] = own = decays * weights[has_sample] + (1 - decays)
    m = _kept(means, has_sample, decay * widened(means[has_sample]) + (1 - decay) * g)
    v = _kept(squares, has_sample, SQUARES_DECAY * widened(squares[has_sample]) + (1 - SQUARES_DECAY) * (g * g))
    out[:] = 0
    out[has_sample] = m * (1 / own[:, :1]) / (np.sqrt(v * (1 / own[:, 1:])) + EPSILON)


def _clipped(gradient: Array, clip: float) -> Array:
    if clip == np.inf:
        return widened(gradient)
    return widened(gradient) * (clip / np.maximum(np.sqrt(squared_norms(gradient)), clip))[:, None]


def _kept(state: Array, rows: Array, values: Array) -> Array:
    """A decaying number would stay subnormal for good, and slow the CPU in every round. So it becomes 0."""
    state[rows] = values = np.where(abs(values) < np.finfo(state.dtype).tiny, 0, values)
    return values
