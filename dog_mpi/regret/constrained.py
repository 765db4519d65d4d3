"""The least of a convex quadratic within a domain, for Newton's method."""

import numpy as np
from scipy.optimize import brentq, nnls

from dog_mpi.arrays import Array
from dog_mpi.learning.domains import Ball, Domain


def minimise_within(domain: Domain, point: Array, gradient: Array, hessian: Array) -> Array:
    """The quadratic has this gradient at `point`."""
    values, vectors = np.linalg.eigh(hessian)
    values = np.maximum(values, 1e-14 * values[-1] + 1e-300)  # Without a penalty, some may be 0.
    # In the eigenvectors' coordinates, the quadratic is sum(values y^2 / 2 - pull y).
    pull = values * (vectors.T @ point) - vectors.T @ gradient
    if isinstance(domain, Ball):
        return vectors @ _within_ball(values, pull, domain.radius)
    # On the simplex, R y - b = (R - b 1') y, and a non-negative least-squares fit finds the y that makes this shortest.
    roots = np.sqrt(values)
    matrix = roots[:, None] * vectors.T - (pull / roots)[:, None]
    scaled = np.vstack([matrix / (np.linalg.norm(matrix @ point) or 1), np.ones(len(point))])
    shares = nnls(scaled, np.eye(len(scaled))[-1], maxiter=100 * len(point))[0]
    return shares / shares.sum()


def _within_ball(values: Array, pull: Array, radius: float) -> Array:
    """Outside the ball, the constraint's multiplier is added to the eigenvalues until the point lies on it."""

    def excess(multiplier: float) -> float:
        return 1 / radius - 1 / max(float(np.linalg.norm(pull / (values + multiplier))), 1e-300)

    if excess(0) <= 0:
        return pull / values
    point = pull / (values + brentq(excess, 0, 2 * np.linalg.norm(pull) / radius, xtol=1e-300, maxiter=1000))
    return point * min(1, radius / np.linalg.norm(point))
