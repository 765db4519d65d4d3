"""The best sequence of models in hindsight whose path is at most M long, with a certified gap.

Proximal Newton: a pass over the data gives a quadratic model of each round's loss, and rank 0 minimises their sum
within the budget on its own (path_model.py).
"""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import COMPACT, in_range
from dog_mpi.config.schema import RegretKeys
from dog_mpi.regret.objective import Objective, Sums
from dog_mpi.regret.path_model import PathModel, certified_gap
from dog_mpi.regret.static import Comparator


def fit_dynamic(
    objective: Objective, start: Array, budget: float, settings: RegretKeys, sketch_rank: int
) -> Comparator:
    """`start` is a model or a path within the budget."""
    problem, before = objective.problem, objective.passes
    sketch = None
    if sketch_rank < problem.parameters:
        sketch = np.linalg.qr(np.random.default_rng(0).normal(size=(problem.parameters, sketch_rank)))[0]
    path = np.array(np.broadcast_to(start, (problem.rounds, problem.parameters)))
    sums = objective.along_path(path, sketch)
    in_range(sums.loss, COMPACT, "a round's sums of the features' squares")
    # A round in which no stream had a sample is flat; the floor keeps the arithmetic finite.
    convexity = problem.l2 * np.maximum(sums.samples, 1e-9)[:, None]
    multipliers = 0.3 * np.cumsum(sums.gradient, axis=0)[:-1]
    lower = -np.inf
    while True:
        loss = float(sums.loss.sum())
        lower = max(lower, loss - certified_gap(path, sums.gradient, convexity, multipliers, budget))
        allowed = settings.tolerance * abs(loss)
        if loss - lower <= allowed or objective.passes - before >= settings.max_passes:
            break
        model = PathModel(path, sums.gradient, convexity, *_eigenpairs(sums.curvature, problem.parameters, sketch))
        target, multipliers = model.minimise(budget, multipliers, allowed, objective.check_stop)
        moved = _line_search(objective, path, sums, target, sketch, settings.max_passes + before)
        if moved is None:
            lower = max(lower, loss - certified_gap(path, sums.gradient, convexity, multipliers, budget))
            break
        path, sums = moved
    gap = max(loss - lower, 0.0) + 1e-12 * abs(loss)  # The second term covers rounding.
    return Comparator(path, loss, gap, bool(loss - lower <= allowed), objective.passes - before, sums.loss)


def _line_search(
    objective: Objective, path: Array, sums: Sums, target: Array, sketch: Array | None, last_pass: int
) -> tuple[Array, Sums] | None:
    """Every point between two paths within the budget is within it."""
    slope, loss, length = float((sums.gradient * (target - path)).sum()), sums.loss.sum(), 1.0
    while objective.passes < last_pass and length > 1e-4:
        point = path + length * (target - path)
        trial = objective.along_path(point, sketch)
        # The slack admits a last step that sharpens the certificate without lowering the loss.
        if trial.loss.sum() <= loss + 1e-4 * length * slope + 1e-7 * abs(loss):
            return point, trial
        length /= 3
    return None


def _eigenpairs(curvature: Array, parameters: int, sketch: Array | None) -> tuple[Array, Array]:
    """Each round's Hessian as values (rounds, rank) and vectors (rounds, rank, parameters).

    A round's Hessian has no higher rank than its samples, so Nystrom's formula recovers it from the sketch.
    """
    products = curvature.reshape(len(curvature), parameters, -1)
    values, vectors = np.linalg.eigh(products if sketch is None else sketch.T @ products)
    if sketch is None:
        return np.maximum(values, 0), np.ascontiguousarray(vectors.mT)
    resolved = values > 1e-11 * values[:, -1:] + 1e3 * COMPACT.precision
    roots = products @ (vectors * (resolved / np.sqrt(np.where(resolved, values, 1)))[:, None])
    _, sizes, vectors = np.linalg.svd(roots.mT, full_matrices=False)
    return sizes**2, vectors
