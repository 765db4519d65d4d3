"""Gradient steps, linear combinations and projections. Every array has one row for each node."""

import numpy as np

from dog_mpi.arrays import Array, widened
from dog_mpi.kernels.definitions.scoring import FactoredGradient, written_out

DOUBLE_SLACK, SINGLE_SLACK = 1e-12, 2.0**-22  # How far rounding may take the sum of a row on the simplex from 1.


class TakenStep:
    """In the place of a gradient: an optimizer has already taken the step, in the models themselves."""


TAKEN = TakenStep()
Gradient = Array | FactoredGradient | TakenStep


def descend(values: Array, gradient: Gradient, step: float) -> None:
    """values -= step * gradient"""
    step_from(values, values, gradient, step)


def step_from(out: Array, values: Array, gradient: Gradient | None, step: float) -> None:
    """out = values - step * gradient. If the step is TAKEN, `out` holds that already."""
    if not isinstance(gradient, TakenStep):
        out[:] = values if gradient is None else values - step * widened(written_out(gradient))


def take_back(models: Array, before: Array) -> None:
    """Undo an optimizer's step, and leave it in `before` as a gradient: models, before = before, before - models."""
    models[:], before[:] = before, before - models


def combine(out: Array, *terms: float | Array) -> None:
    """`combine(out, a, x, b, y, ...)` sets `out` to a * x + b * y + .... `out` may be one of the arrays."""
    products = (factor * np.asarray(rows, float) for factor, rows in zip(terms[::2], terms[1::2], strict=True))
    first = next(products)
    out[:] = sum(products, first)


def project_on_ball(values: Array, radius: float) -> None:
    """Move each row to the nearest point whose norm is at most `radius`."""
    values *= radius / np.maximum(np.sqrt(squared_norms(values)), radius)[:, None]


def project_on_simplex(values: Array) -> None:
    """Move each row to the nearest point whose entries are at least 0 and sum to 1.

    A row that is there but for rounding stays as it is, so that its tiniest entries do not become 0.
    """
    slack = DOUBLE_SLACK if values.dtype == float else SINGLE_SLACK
    outside = (values.min(axis=1) < 0) | (np.abs(widened(values).sum(axis=1) - 1) > slack)
    rows = widened(values[outside]) - values[outside].max(axis=1, keepdims=True)
    thresholds = (np.cumsum(-np.sort(-rows), axis=1) - 1) / np.arange(1, values.shape[1] + 1)
    values[outside] = np.maximum(rows - thresholds.max(axis=1, keepdims=True), 0)


def squared_norms(values: Array) -> Array:
    """One for each row, as float64."""
    return np.einsum("nj,nj->n", wide := widened(values), wide)


def reweight(shares: Array, losses: Array, rate: float) -> None:
    """Multiply each row of `shares` by exp(-rate * losses), and rescale it to sum 1. A share below 0 counts as 0."""
    exponents = np.where(shares > 0, -rate * widened(losses), -np.inf)
    products = np.maximum(shares, 0) * np.exp(exponents - exponents.max(axis=1, keepdims=True))
    shares[:] = products / products.sum(axis=1, keepdims=True)


def adagrad_step(points: Array, gradients: Array, squares: Array, units: Array, scales: Array) -> None:
    """For (nodes, k, width) points: add each gradient's squared norm to `squares`, and step by

    units[node] * scales[k] * gradient / sqrt(squares)
    """
    gradients = widened(gradients)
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
