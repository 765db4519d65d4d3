"""The best fixed model in hindsight: by Newton's method for a narrow linear one, and otherwise by gradient methods."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import WIDE, in_range
from dog_mpi.data.streams.base import NARROW
from dog_mpi.learning.domains import OwnDomain
from dog_mpi.learning.models.linear import Linear
from dog_mpi.regret.convexity import Tangent, check_tangents
from dog_mpi.regret.objective import Curvature, Objective, Problem, Sums

TOLERANCE = 1e-9  # Relative, on the comparator's loss.
NEWTON_TOLERANCE = 1e-12
NEWTON_PASSES = 100
GRADIENT_PASSES = 2000
LBFGS_MEMORY_VALUES = 10_000_000
WARM_START_SAMPLES = 20_000  # For each 10 parameters.
WARM_START_TOLERANCE = 1e-2  # The step that follows squares it, and no subsample's best model is closer than that.
LEAST_THINNING = 8
LAST_THINNING = 12
REMEMBERED_LOSSES = 10  # A projected gradient step must improve on the worst of so many.

Pass = Callable[[Array, Curvature], Sums]


class Comparator(NamedTuple):
    models: Array  # One model, or one for each round.
    loss: float
    gap: float | None  # The best loss is certain to be within this much below `loss`. None without penalty or domain.
    converged: bool
    passes: int
    round_losses: Array | None = None
    loss_so_far: Array | None = None  # At the rounds that the fit was given.


class Solution(NamedTuple):
    model: Array
    sums: Sums
    converged: bool


def fit_static(objective: Objective, rounds: Array | None = None) -> Comparator:
    """If it costs no further pass, the comparator comes with its cumulative loss at the `rounds`."""
    problem = objective.problem
    is_linear = isinstance(problem.family, Linear)
    model = _projected(problem, np.zeros(problem.parameters) if is_linear else problem.family.start())
    has_hessians = is_linear and problem.loss.has_curvature
    use_newton = has_hessians and problem.parameters <= NARROW and not isinstance(problem.domain, OwnDomain)
    for thinning in _thinnings(problem) if use_newton else []:
        model = _warm_start(objective, model, thinning)
    before = objective.passes
    if use_newton:
        model, sums, converged = _newton(objective, model, rounds)
    else:
        at_model = objective.at_model if is_linear else _watching_convexity(objective)
        model, sums, converged = (_projected_gradient if problem.domain else _lbfgs)(problem, at_model, model)
    gap, passes = _gap(problem, model, sums), objective.passes - before
    return Comparator(model, float(sums.loss), gap, converged, passes, loss_so_far=sums.loss_so_far)


def _watching_convexity(objective: Objective) -> Pass:
    """The gap rests on the user's word, so each pass is held against the ones before it."""
    recent = deque[Tangent](maxlen=3)

    def at_model(model: Array, curvature: Curvature) -> Sums:
        sums = objective.at_model(model, curvature)
        recent.append(Tangent(model, float(sums.loss), sums.gradient))
        check_tangents(list(recent))
        return sums

    return at_model


def _thinnings(problem: Problem) -> list[int]:
    """Of the subsamples that lead up to the whole data: a small one for the many first steps, then a larger one."""
    samples = problem.nodes * problem.rounds * problem.stream.batch
    most = min(samples // (WARM_START_SAMPLES * -(-problem.parameters // 10)), problem.rounds)
    if most < LEAST_THINNING or not problem.stream.can_skip or not problem.l2:
        return []
    return [most, LAST_THINNING] if most >= 4 * LAST_THINNING else [most]


def _projected(problem: Problem, model: Array) -> Array:
    return problem.domain.nearest(model) if problem.domain else model


def _gap(problem: Problem, model: Array, sums: Sums) -> float | None:
    """The loss lies above its tangent plus the penalty's curvature. This is how far that falls within the domain."""
    convexity, gradient = float(problem.l2 * sums.samples), sums.gradient
    if convexity:
        move = _projected(problem, model - gradient / convexity) - model if problem.domain else -gradient / convexity
        return max(float(-gradient @ move - convexity / 2 * (move @ move)), 0.0)
    return max(problem.domain.deepest_fall(model, gradient), 0.0) if problem.domain else None


def _is_certain(problem: Problem, model: Array, sums: Sums, slack: float = 1) -> bool:
    gap = _gap(problem, model, sums)
    return gap is not None and bool(gap <= slack * TOLERANCE * abs(sums.loss))


def _in_range(sums: Sums) -> Sums:
    in_range(sums.loss, WIDE, "the sums of the features' squares")
    return sums


def _warm_start(objective: Objective, model: Array, thinning: int) -> Array:
    """Near the best model of a subsample. The last step is short, and is taken without a pass to check it."""
    problem, sums, length = objective.problem, _in_range(objective.on_subsample(model, thinning)), 1.0
    for _ in range(NEWTON_PASSES):
        direction = _newton_direction(problem, model, sums)
        promised = -sums.gradient @ direction
        if promised <= WARM_START_TOLERANCE * abs(sums.loss):
            return model + direction
        trial = objective.on_subsample(model + length * direction, thinning)
        if _falls_enough(sums, trial, length * promised):
            model, sums, length = model + length * direction, trial, 1.0
        else:
            length /= 3
    return model


def _newton(objective: Objective, model: Array, rounds: Array | None) -> Solution:
    problem, sums = objective.problem, _in_range(objective.at_model(model, "hessian"))
    negligible = 1e-6 * abs(float(sums.loss))  # Without a penalty, separable data's loss falls to 0 for ever.
    length, seems_last = 1.0, False
    for _ in range(NEWTON_PASSES):
        direction = _newton_direction(problem, model, sums)
        promised, point = -sums.gradient @ direction, model + length * direction
        if promised <= NEWTON_TOLERANCE * max(abs(float(sums.loss)), negligible):
            return Solution(model, sums, True)
        # A step about squares the relative error. One that should end the search is too short to change the Hessian.
        seems_last = not seems_last and promised <= NEWTON_TOLERANCE**0.5 * abs(sums.loss)
        if seems_last:
            trial = objective.at_model(point, None, rounds)._replace(curvature=sums.curvature)
        else:
            trial = objective.at_model(point, "hessian")
        if _falls_enough(sums, trial, length * promised):
            model, sums, length = point, trial, 1.0
        else:
            length /= 3
    return Solution(model, sums, False)


def _falls_enough(sums: Sums, trial: Sums, promised: float) -> bool:
    """Armijo's condition."""
    return bool(trial.loss <= sums.loss - 1e-4 * promised)


def _newton_direction(problem: Problem, model: Array, sums: Sums) -> Array:
    hessian = sums.curvature.reshape(len(model), -1) + problem.l2 * sums.samples * np.eye(len(model))
    if problem.domain:
        from dog_mpi.regret.constrained import minimise_within

        return minimise_within(problem.domain, model, sums.gradient, hessian) - model
    scales = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
    return -scales * np.linalg.lstsq(hessian * np.outer(scales, scales), scales * sums.gradient)[0]


def _lbfgs(problem: Problem, at_model: Pass, model: Array) -> Solution:
    from scipy.optimize import minimize

    sums = _in_range(at_model(model, "squares"))
    # In these units the loss has about the same curvature along every feature.
    curvatures = problem.family.for_each_parameter(sums.curvature) / 4 + problem.l2 * sums.samples
    scales = 1 / np.sqrt(np.where(curvatures > 0, curvatures, 1))

    def evaluate(point: Array) -> tuple[float, Array]:
        nonlocal model, sums
        trial = at_model(scales * point, None)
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


def _projected_gradient(problem: Problem, at_model: Pass, model: Array) -> Solution:
    """The spectral projected gradient method of Birgin, Martinez and Raydan."""
    sums = _in_range(at_model(model, "squares"))
    step, length = 1 / max(float(sums.curvature.sum() + problem.l2 * sums.samples), 1e-300), 1.0
    recent = deque([float(sums.loss)], REMEMBERED_LOSSES)
    for _ in range(GRADIENT_PASSES):
        move = length * (_projected(problem, model - step * sums.gradient) - model)
        if _is_certain(problem, model, sums) or not move.any():
            break
        trial = at_model(model + move, None)
        if trial.loss <= max(recent) + 1e-4 * (sums.gradient @ move):
            curvature = float(move @ (trial.gradient - sums.gradient))
            step = float(move @ move) / curvature if curvature > 0 else 10 * step
            model, sums, length = model + move, trial, 1.0
            recent.append(float(sums.loss))
        else:
            length /= 3
    return Solution(model, sums, _is_certain(problem, model, sums, slack=100))
