"""The best fixed model in hindsight: by Newton's method on narrow data, by gradient methods on wide data."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import WIDE, in_range
from dog_mpi.data.streams.base import NARROW
from dog_mpi.regret.objective import Curvature, Objective, Problem, Sums

TOLERANCE = 1e-9  # Relative, on the comparator's loss.
NEWTON_PASSES = 100
GRADIENT_PASSES = 2000
LBFGS_MEMORY_VALUES = 10_000_000
WARM_START_SAMPLES = 20_000  # For each 10 parameters.
WARM_START_TOLERANCE = 1e-4  # A subsample's best model is no closer than this to the whole's.
LEAST_THINNING = 8
REMEMBERED_LOSSES = 10  # A projected gradient step must improve on the worst of so many.


class Comparator(NamedTuple):
    models: Array  # One model, or one for each round.
    loss: float
    gap: float | None  # The best loss is certain to be within this much below `loss`. None without penalty or domain.
    converged: bool
    passes: int
    round_losses: Array | None = None


class Solution(NamedTuple):
    model: Array
    sums: Sums
    converged: bool


def fit_static(objective: Objective) -> Comparator:
    problem = objective.problem
    model = _projected(problem, np.zeros(problem.parameters))
    use_newton = problem.parameters <= NARROW and problem.loss.has_curvature
    thinning = (
        problem.nodes * problem.rounds * problem.stream.batch // (WARM_START_SAMPLES * -(-problem.parameters // 10))
    )
    if (
        use_newton
        and thinning >= LEAST_THINNING
        and problem.rounds >= LEAST_THINNING
        and problem.stream.can_skip
        and problem.l2
    ):
        model = _newton(objective, model, WARM_START_TOLERANCE, thinning).model
    before = objective.passes
    solver = _newton if use_newton else _projected_gradient if problem.domain else _lbfgs
    model, sums, converged = solver(objective, model)
    return Comparator(model, float(sums.loss), _gap(problem, model, sums), converged, objective.passes - before)


def _projected(problem: Problem, model: Array) -> Array:
    rows = np.array([model])
    if problem.domain:
        problem.domain.project(rows)
    return rows[0]


def _gap(problem: Problem, model: Array, sums: Sums) -> float | None:
    """The loss lies above its tangent plus the penalty's curvature. This is how far that falls within the domain."""
    convexity, gradient = float(problem.l2 * sums.samples), sums.gradient
    if convexity:
        move = _projected(problem, model - gradient / convexity) - model if problem.domain else -gradient / convexity
        return max(float(-gradient @ move - convexity / 2 * (move @ move)), 0.0)
    return max(float(gradient @ model) - problem.domain.lowest(gradient), 0.0) if problem.domain else None


def _is_certain(problem: Problem, model: Array, sums: Sums, slack: float = 1) -> bool:
    gap = _gap(problem, model, sums)
    return gap is not None and bool(gap <= slack * TOLERANCE * abs(sums.loss))


def _first_pass(objective: Objective, model: Array, curvature: Curvature, thinning: int = 1) -> Sums:
    sums = objective.at_model(model, curvature, thinning)
    in_range(sums.loss, WIDE, "the sums of the features' squares")
    return sums


def _newton(objective: Objective, model: Array, tolerance: float = 1e-3 * TOLERANCE, thinning: int = 1) -> Solution:
    problem, sums = objective.problem, _first_pass(objective, model, "hessian", thinning)
    negligible = 1e-6 * abs(float(sums.loss))  # Without a penalty, separable data's loss falls to 0 for ever.
    length = 1.0
    for _ in range(NEWTON_PASSES):
        direction = _newton_direction(problem, model, sums)
        promised = -sums.gradient @ direction
        if promised <= tolerance * max(abs(float(sums.loss)), negligible):
            return Solution(model, sums, True)
        trial = objective.at_model(model + length * direction, "hessian", thinning)
        if trial.loss <= sums.loss - 1e-4 * length * promised:
            model, sums, length = model + length * direction, trial, 1.0
        else:
            length /= 3
    return Solution(model, sums, False)


def _newton_direction(problem: Problem, model: Array, sums: Sums) -> Array:
    hessian = sums.curvature.reshape(len(model), -1) + problem.l2 * sums.samples * np.eye(len(model))
    if problem.domain:
        from dog_mpi.regret.constrained import minimise_within

        return minimise_within(problem.domain, model, sums.gradient, hessian) - model
    scales = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
    return -scales * np.linalg.lstsq(hessian * np.outer(scales, scales), scales * sums.gradient)[0]


def _lbfgs(objective: Objective, model: Array) -> Solution:
    from scipy.optimize import minimize

    problem, sums = objective.problem, _first_pass(objective, model, "squares")
    # In these units the loss has about the same curvature along every feature.
    curvatures = problem.family.for_each_parameter(sums.curvature) / 4 + problem.l2 * sums.samples
    scales = 1 / np.sqrt(np.where(curvatures > 0, curvatures, 1))

    def evaluate(point: Array) -> tuple[float, Array]:
        nonlocal model, sums
        trial = objective.at_model(scales * point, None)
        if trial.loss <= sums.loss:
            model, sums = scales * point, trial
        return (
            (math.inf, np.zeros(len(point))) if math.isnan(trial.loss) else (float(trial.loss), scales * trial.gradient)
        )

    def stop_when_certain(_: Array) -> None:
        if _is_certain(problem, model, sums):
            raise StopIteration

    memory = min(50, max(5, LBFGS_MEMORY_VALUES // (2 * len(model))))
    options = {"maxcor": memory, "maxfun": GRADIENT_PASSES, "ftol": 1e-15, "gtol": 1e-10}
    result = minimize(evaluate, model, jac=True, method="L-BFGS-B", callback=stop_when_certain, options=options)
    return Solution(model, sums, _is_certain(problem, model, sums, slack=100) if problem.l2 else bool(result.success))


def _projected_gradient(objective: Objective, model: Array) -> Solution:
    """The spectral projected gradient method of Birgin, Martinez and Raydan."""
    problem, sums = objective.problem, _first_pass(objective, model, "squares")
    step, length = 1 / max(float(sums.curvature.sum() + problem.l2 * sums.samples), 1e-300), 1.0
    recent = deque([float(sums.loss)], REMEMBERED_LOSSES)
    for _ in range(GRADIENT_PASSES):
        move = length * (_projected(problem, model - step * sums.gradient) - model)
        if _is_certain(problem, model, sums) or not move.any():
            break
        trial = objective.at_model(model + move, None)
        if trial.loss <= max(recent) + 1e-4 * (sums.gradient @ move):
            curvature = float(move @ (trial.gradient - sums.gradient))
            step = float(move @ move) / curvature if curvature > 0 else 10 * step
            model, sums, length = model + move, trial, 1.0
            recent.append(float(sums.loss))
        else:
            length /= 3
    return Solution(model, sums, _is_certain(problem, model, sums, slack=100))
