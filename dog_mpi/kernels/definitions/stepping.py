"""Gradient steps, linear combinations and projections. Every array has one row for each node."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.kernels.definitions.scoring import FactoredGradient, written_out


def descend(values: Array, gradient: Array | FactoredGradient, step: float) -> None:
    """values -= step * gradient"""
    values -= step * written_out(gradient)


def combine(out: Array, *terms: float | Array) -> None:
    """`combine(out, a, x, b, y, ...)` sets `out` to a * x + b * y + ..., for up to six terms. `out` may be one."""
    first, *others = (factor * array for factor, array in zip(terms[::2], terms[1::2], strict=True))
    out[:] = sum(others, first)


def project_on_ball(values: Array, radius: float) -> None:
    """Move each row to the nearest point whose norm is at most `radius`."""
    values *= radius / np.maximum(np.sqrt(np.einsum("nj,nj->n", values, values)), radius)[:, None]


def project_on_simplex(values: Array) -> None:
    """Move each row to the nearest point whose entries are at least 0 and sum to 1.

    A row that is there but for rounding stays as it is, so that its tiniest entries do not become 0.
    """
    outside = (values.min(axis=1) < 0) | (np.abs(values.sum(axis=1) - 1) > 1e-12)
    rows = values[outside] - values[outside].max(axis=1, keepdims=True)
    thresholds = (np.cumsum(-np.sort(-rows), axis=1) - 1) / np.arange(1, values.shape[1] + 1)
    values[outside] = np.maximum(rows - thresholds.max(axis=1, keepdims=True), 0)


def squared_norms(values: Array) -> Array:
    """One for each row."""
    return np.einsum("nj,nj->n", values, values)


def reweight(shares: Array, losses: Array, rate: float) -> None:
    """Multiply each row of `shares` by exp(-rate * losses), and rescale it to sum 1. A share below 0 counts as 0."""
    exponents = np.where(shares > 0, -rate * losses, -np.inf)
    shares[:] = np.maximum(shares, 0) * np.exp(exponents - exponents.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)


def adagrad_step(points: Array, gradients: Array, squares: Array, units: Array, scales: Array) -> None:
    """For (nodes, k, width) points: add each gradient's squared norm to `squares`, and step by

    units[node] * scales[k] * gradient / sqrt(squares)
    """
    squares += np.einsum("nkj,nkj->nk", gradients, gradients)
    with np.errstate(all="ignore"):
        rates = np.where((squares > 0) & (scales > 0), units[:, None] * scales / np.sqrt(squares), 0)
    points -= rates[..., None] * gradients


def adahedge(weights: Array, gaps: Array, losses: Array, memory: float, first: Array, share: float) -> None:
    """Exponential weights at the rate 1 / gaps, after which each row moves a `share` of the way back to `first`.

    `gaps` sums by how much the weighted loss exceeds the mix loss, and forgets by the factor `memory` in each round.
    """
    excess = losses - losses.min(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        mix = -gaps * np.log((weights * np.exp(-excess / np.maximum(gaps, 1e-300)[:, None])).sum(axis=1))
        gaps[:] = memory * gaps + np.maximum((weights * excess).sum(axis=1) - mix, 0)
        weights *= np.exp(-excess / np.maximum(gaps, 1e-300)[:, None])
    weights[:] = (1 - share) * weights / weights.sum(axis=1, keepdims=True) + share * first


def weighted_mean(out: Array, weights: Array, points: Array) -> None:
    """Of each node's points, (nodes, k, width), with weights (nodes, k) that sum to 1."""
    out[:] = np.einsum("nk,nkj->nj", weights, points)
