"""Which comparators a run asks for, and its regret against each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import RegretKeys
from dog_mpi.errors import InputError
from dog_mpi.regret.objective import Objective, Problem
from dog_mpi.regret.static import Comparator, fit_static

MAX_CURVATURE_VALUES = 50_000_000  # Rank 0 holds a few arrays of this size.
MAX_DYNAMIC_PARAMETERS = 4096
SKETCH_SPARE = 2

Fits = dict[float, Comparator]  # By path budget; 0 is the static comparator.


def sketch_rank(problem: Problem) -> int:
    return min(problem.parameters, problem.nodes * problem.stream.batch * problem.family.outputs + SKETCH_SPARE)


def check_dynamic(problem: Problem) -> None:
    """Refuse now what could not be solved after the last round."""
    if not problem.loss.has_curvature:
        raise InputError("regret.path_budget needs a loss that defines its curvature")
    values = problem.rounds * problem.parameters * (sketch_rank(problem) + 20)
    if problem.parameters > MAX_DYNAMIC_PARAMETERS or values > MAX_CURVATURE_VALUES:
        raise InputError(
            f"regret.path_budget: {problem.rounds:,} rounds of {problem.parameters:,} parameters need {values:,} "
            f"values on rank 0; the limits are {MAX_CURVATURE_VALUES:,} and {MAX_DYNAMIC_PARAMETERS:,} parameters"
        )


def fit_all(objective: Objective, settings: RegretKeys, rounds: Array | None = None) -> Fits:
    """On rank 0, within `objective.lead`. Each budget starts from the next smaller one's path."""
    fits = {0.0: fit_static(objective, rounds)}
    latest = fits[0.0]
    for budget in sorted(settings.budgets):
        if budget > 0 and objective.problem.rounds > 1:
            from dog_mpi.regret.dynamic import fit_dynamic

            latest = fit_dynamic(objective, latest.models, budget, settings, sketch_rank(objective.problem))
        fits[budget] = latest
    return fits


def cumulative_losses(objective: Objective, fit: Comparator, rounds: Array) -> Array:
    """`rounds` are those that `fit_all` was given."""
    if fit.loss_so_far is not None:
        return fit.loss_so_far
    if fit.round_losses is None:
        return objective.losses_up_to(fit.models, rounds)
    return np.cumsum(fit.round_losses)[rounds - 1]


def loss_on(objective: Objective, fit: Comparator) -> float:
    """The loss, on this objective's samples, of a comparator that was fitted to others."""
    if fit.models.ndim == 1:
        return float(objective.at_model(fit.models, None).loss)
    return float(objective.path_losses(fit.models).sum())


def regret_facts(
    fits: Fits, settings: RegretKeys, total_loss: float, loss_of: Callable[[Comparator], float]
) -> dict[str, Any]:
    """The summary's keys. With several budgets, the plain `dynamic` keys are the first one's."""

    def facts(name: str, budget: float) -> dict[str, Any]:
        fit, loss = fits[budget], loss_of(fits[budget])
        details = {"comparator_loss": loss, "gap": fit.gap, "converged": fit.converged, "passes": fit.passes}
        return {name: total_loss - loss} | {f"{name}_{key}": value for key, value in details.items()}

    budgets = [{"path_budget": budget} | facts("dynamic", budget) for budget in settings.budgets]
    return facts("static", 0.0) | (budgets[0] if budgets else {}) | {"budgets": budgets}
