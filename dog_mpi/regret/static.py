"""The best fixed model in hindsight: by Newton's method on narrow data, by L-BFGS on wide data."""

import math
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.masked import WIDE, in_range
from dog_mpi.data.stream import NARROW
from dog_mpi.regret.objective import Objective, Sums

TOLERANCE = 1e-9  # Relative, on the comparator's loss.
NEWTON_PASSES = 100
LBFGS_PASSES = 2000
LBFGS_MEMORY_VALUES = 10_000_000


class Comparator(NamedTuple):
    models: Array  # One model, or one for each round.
    loss: float
    gap: float | None  # The best loss is certain to be within this much below `loss`. None without an L2 penalty.
    converged: bool
    passes: int
    round_losses: Array | None = None


def fit_static(objective: Objective) -> Comparator:
    problem, before = objective.problem, objective.passes
    use_newton = problem.parameters <= NARROW and problem.loss.has_curvature
    model, sums, converged = (_newton if use_newton else _lbfgs)(objective)
    return Comparator(model, float(sums.loss), _gap(sums, problem.l2), converged, objective.passes - before)


def _gap(sums: Sums, l2: float) -> float | None:
    return float(sums.gradient @ sums.gradient / (2 * l2 * sums.samples)) if l2 else None


def _start(objective: Objective, curvature: str) -> tuple[Array, Sums]:
    model = np.zeros(objective.problem.parameters)
    sums = objective.at_model(model, curvature)
    in_range(sums.loss, WIDE, "the sums of the features' squares")
    return model, sums


def _newton(objective: Objective) -> tuple[Array, Sums, bool]:
    model, sums = _start(objective, "hessian")
    negligible = 1e-6 * abs(sums.loss)  # Without a penalty, separable data's loss falls to 0 for ever.
    length = 1.0
    for _ in range(NEWTON_PASSES):
        hessian = sums.curvature.reshape(len(model), -1) + objective.problem.l2 * sums.samples * np.eye(len(model))
        scales = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
        direction = -scales * np.linalg.lstsq(hessian * np.outer(scales, scales), scales * sums.gradient)[0]
        promised = -sums.gradient @ direction
        if promised <= 1e-3 * TOLERANCE * max(abs(sums.loss), negligible):
            return model, sums, True
        trial = objective.at_model(model + length * direction, "hessian")
        if trial.loss <= sums.loss - 1e-4 * length * promised:
            model, sums, length = model + length * direction, trial, 1.0
        else:
            length /= 3
    return model, sums, False


def _lbfgs(objective: Objective) -> tuple[Array, Sums, bool]:
    from scipy.optimize import minimize

    problem = objective.problem
    model, sums = _start(objective, "squares")
    # In these units every feature bends the loss about as much.
    bends = np.tile(sums.curvature, problem.outputs) / 4 + problem.l2 * sums.samples
    scales = 1 / np.sqrt(np.where(bends > 0, bends, 1))

    def evaluate(point: Array) -> tuple[float, Array]:
        nonlocal model, sums
        trial = objective.at_model(scales * point, None)
        if trial.loss <= sums.loss:
            model, sums = scales * point, trial
        return (math.inf, np.zeros(len(point))) if math.isnan(trial.loss) else (trial.loss, scales * trial.gradient)

    def is_certain() -> bool:
        gap = _gap(sums, problem.l2)
        return gap is not None and gap <= TOLERANCE * abs(sums.loss)

    def stop_when_certain(_: Array) -> None:
        if is_certain():
            raise StopIteration

    memory = min(50, max(5, LBFGS_MEMORY_VALUES // (2 * len(model))))
    options = {"maxcor": memory, "maxfun": LBFGS_PASSES, "ftol": 1e-15, "gtol": 1e-10}
    result = minimize(evaluate, model, jac=True, method="L-BFGS-B", callback=stop_when_certain, options=options)
    gap = _gap(sums, problem.l2)
    return model, sums, bool(result.success) if gap is None else bool(gap <= 100 * TOLERANCE * abs(sums.loss))
