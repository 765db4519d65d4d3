"""Minimises a sum of quadratics, one for each round, over paths z with sum_t |z[t+1] - z[t]| <= M.

Douglas-Rachford splitting treats the models and their jumps as separate unknowns, under the constraint that each
jump is the difference of two models. At the optimum, that constraint's multipliers are the gradient's running sums.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from dog_mpi.arrays import Array

STEPS_BETWEEN_CHECKS = 30
MOST_CHECKS = 100
RELAXATION = 1.6
ANDERSON_MEMORY = 8


def certified_gap(path: Array, gradient: Array, convexity: Array, multipliers: Array, budget: float) -> float:
    """How far below the loss at `path` the best loss can lie, by strong convexity and weak duality.

    Any multipliers give a valid bound; those that cancel the gradient exactly sometimes give a better one.
    """
    balanced = np.cumsum(gradient - convexity * gradient.sum(axis=0) / convexity.sum(), axis=0)[:-1]
    return min(
        float(((gradient + _difference_transpose(trial)) ** 2 / convexity).sum() / 2 + _slack(path, trial, budget))
        for trial in (multipliers, balanced, (multipliers + balanced) / 2)
    )


class PathModel:
    """The second-order model around `centre`. Round t's Hessian is convexity[t] I plus the given eigenpairs."""

    def __init__(self, centre: Array, gradient: Array, convexity: Array, values: Array, vectors: Array) -> None:
        self._centre, self._gradient, self._convexity = centre, gradient, convexity
        self._values, self._vectors = values, vectors
        roots = (vectors * np.sqrt(values)[..., None]).reshape(-1, centre.shape[1])
        self._shift_hessian = roots.T @ roots + convexity.sum() * np.eye(centre.shape[1])
        # The geometric mean of the extreme curvatures, as splitting methods like it.
        self._penalty = float(np.sqrt(convexity.mean() * (convexity.mean() + values.sum(axis=1).mean())))

    def minimise(
        self, budget: float, multipliers: Array, allowed_gap: float, check_stop: Callable[[], None]
    ) -> tuple[Array, Array]:
        """A path within the budget, and its multipliers. Far from the optimum, a rough answer does."""
        path = self._centre
        for _ in range(MOST_CHECKS):
            check_stop()
            jumps, multipliers = self._split(path, multipliers, budget)
            path = self._best_path_with(jumps)
            gradient = self._gradient_at(path)
            gain = -((self._gradient + gradient) * (path - self._centre)).sum() / 2
            unbalanced = gradient + _difference_transpose(multipliers)
            left = (unbalanced * self._solve(unbalanced, 0)).sum() / 2 + _slack(path, multipliers, budget)
            if gain > allowed_gap and left < 0.05 * gain:
                break
            if certified_gap(path, gradient, self._convexity, multipliers, budget) < 0.3 * allowed_gap:
                break
        return path, multipliers

    def _split(self, path: Array, multipliers: Array, budget: float) -> tuple[Array, Array]:
        """Some steps of the splitting. Returns jumps within the budget, and their multipliers."""
        rounds, penalty, jumps = len(path), self._penalty, np.diff(path, axis=0)
        sizes = _norms(jumps)
        usual_size = budget / (np.count_nonzero(sizes) or np.sqrt(rounds))
        # Large penalties where the path stands still carry a change along the whole stretch in one step.
        jump_penalties = (0.5 * _norms(multipliers).max() / (sizes + 0.2 * usual_size) + 0.1 * penalty)[:, None]
        tridiagonal = lapack.dpttrf(
            penalty + np.append(jump_penalties, 0) + np.append(0, jump_penalties), -jump_penalties[:, 0]
        )[:2]
        linear = -self._gradient_at(np.zeros_like(path))

        def advance(state: Array) -> Array:
            nonlocal jumps, multipliers
            models = self._solve(linear + penalty * state[:rounds], penalty)
            jumps = _within_budget(state[rounds:], jump_penalties[:, 0], budget)
            multipliers = jump_penalties * (state[rounds:] - jumps)
            consistent = lapack.dpttrs(
                *tridiagonal,
                penalty * (2 * models - state[:rounds]) + _difference_transpose(jump_penalties * jumps - multipliers),
            )[0]
            return RELAXATION * np.vstack([consistent - models, np.diff(consistent, axis=0) - jumps])

        start = np.vstack([path - _difference_transpose(multipliers) / penalty, jumps + multipliers / jump_penalties])
        _iterate(advance, start, np.sqrt(np.vstack([np.full((rounds, 1), penalty), jump_penalties])))
        return jumps, multipliers

    def _best_path_with(self, jumps: Array) -> Array:
        path = np.vstack([np.zeros(jumps.shape[1]), np.cumsum(jumps, axis=0)])
        return path - np.linalg.solve(self._shift_hessian, self._gradient_at(path).sum(axis=0))

    def _gradient_at(self, path: Array) -> Array:
        moves = path - self._centre
        return self._gradient + self._convexity * moves + self._along_vectors(moves, self._values)

    def _solve(self, right: Array, added: float) -> Array:
        """(Hessian + added I)^-1 right, round by round."""
        floor = self._convexity + added
        return (right - self._along_vectors(right, self._values / (self._values + floor))) / floor

    def _along_vectors(self, rows: Array, factors: Array) -> Array:
        return ((factors * (self._vectors @ rows[..., None])[..., 0])[:, None] @ self._vectors)[:, 0]


def _iterate(advance: Callable[[Array], Array], state: Array, weights: Array) -> None:
    """state += advance(state), with Anderson acceleration in the norm that `weights` give."""
    residual_changes, state_changes = np.zeros((2, ANDERSON_MEMORY, state.size))
    products = np.zeros((ANDERSON_MEMORY, ANDERSON_MEMORY))
    last = None
    for count in range(STEPS_BETWEEN_CHECKS):
        move = advance(state)
        residual, plain = (weights * move).ravel(), (state + move).ravel()
        accelerated = plain
        if last is not None:
            slot = count % ANDERSON_MEMORY
            residual_changes[slot], state_changes[slot] = residual - last[0], plain - last[1]
            products[slot] = products[:, slot] = residual_changes @ residual_changes[slot]
            damped = products + (1e-8 * products.trace() + 1e-300) * np.eye(ANDERSON_MEMORY)
            accelerated = plain - np.linalg.solve(damped, residual_changes @ residual) @ state_changes
        state, last = accelerated.reshape(state.shape), (residual, plain)


def _within_budget(jumps: Array, weights: Array, budget: float) -> Array:
    """The nearest jumps, in the weighted norm, whose lengths sum to at most the budget."""
    sizes = _norms(jumps)
    if sizes.sum() <= budget:
        return jumps
    order = np.argsort(-sizes * weights)
    threshold = ((np.cumsum(sizes[order]) - budget) / np.cumsum(1 / weights[order])).max()
    shrunk = np.maximum(sizes - threshold / weights, 0)
    shrunk *= budget / max(shrunk.sum(), budget)  # Rounding must not overspend.
    return jumps * (shrunk / np.maximum(sizes, 1e-300))[:, None]


def _slack(path: Array, multipliers: Array, budget: float) -> float:
    return float(budget * _norms(multipliers).max() - (multipliers * np.diff(path, axis=0)).sum())


def _difference_transpose(multipliers: Array) -> Array:
    """The transpose of taking the differences of successive models."""
    net = np.zeros((len(multipliers) + 1, multipliers.shape[1]))
    net[1:] = multipliers
    net[:-1] -= multipliers
    return net


def _norms(rows: Array) -> Array:
    return np.sqrt(np.einsum("tj,tj->t", rows, rows))
