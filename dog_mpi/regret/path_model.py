"""Minimises a sum of quadratics, one for each round, over paths z with sum_t |z[t+1] - z[t]| <= M.

Douglas-Rachford splitting between the path with its jumps as separate unknowns, and the rule that ties them together.
"Forces" are the multipliers of that rule: at the optimum, the running sums of the gradient.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from dog_mpi.arrays import Array

STEPS_BETWEEN_CHECKS = 30
MOST_CHECKS = 100
RELAXATION = 1.6
ANDERSON_MEMORY = 8


def certified_gap(path: Array, gradient: Array, convexity: Array, forces: Array, budget: float) -> float:
    """How far below the loss at `path` the best loss can lie, by strong convexity and weak duality.

    Any forces give a valid bound; those that cancel the gradient exactly sometimes give a better one.
    """
    balanced = np.cumsum(gradient - convexity * gradient.sum(axis=0) / convexity.sum(), axis=0)[:-1]
    return min(
        float(((gradient + _net(trial)) ** 2 / convexity).sum() / 2 + _slack(path, trial, budget))
        for trial in (forces, balanced, (forces + balanced) / 2)
    )


class PathModel:
    """The second-order model around `centre`. Round t's Hessian is convexity[t] I plus the given eigenpairs."""

    def __init__(self, centre: Array, gradient: Array, convexity: Array, values: Array, vectors: Array) -> None:
        self._centre, self._gradient, self._convexity = centre, gradient, convexity
        self._values, self._vectors = values, vectors
        roots = (vectors * np.sqrt(values)[..., None]).reshape(-1, centre.shape[1])
        self._shift_bends = roots.T @ roots + convexity.sum() * np.eye(centre.shape[1])
        # The geometric mean of the extreme curvatures, as splitting methods like it.
        self._stiffness = float(np.sqrt(convexity.mean() * (convexity.mean() + values.sum(axis=1).mean())))

    def minimise(self, budget: float, forces: Array, allowed_gap: float) -> tuple[Array, Array]:
        """A path within the budget, and its forces. Far from the optimum, a rough answer does."""
        path = self._centre
        for _ in range(MOST_CHECKS):
            jumps, forces = self._split(path, forces, budget)
            path = self._best_path_with(jumps)
            gradient = self._gradient_at(path)
            gain = -((self._gradient + gradient) * (path - self._centre)).sum() / 2
            unbalanced = gradient + _net(forces)
            left = (unbalanced * self._solve(unbalanced, 0)).sum() / 2 + _slack(path, forces, budget)
            if gain > allowed_gap and left < 0.05 * gain:
                break
            if certified_gap(path, gradient, self._convexity, forces, budget) < 0.3 * allowed_gap:
                break
        return path, forces

    def _split(self, path: Array, forces: Array, budget: float) -> tuple[Array, Array]:
        """Some steps of the splitting. Returns jumps within the budget, and their forces."""
        rounds, stiffness, jumps = len(path), self._stiffness, np.diff(path, axis=0)
        sizes = _norms(jumps)
        usual_size = budget / (np.count_nonzero(sizes) or np.sqrt(rounds))
        # Stiff ties where the path stands still carry a change along the whole stretch in one step.
        ties = (0.5 * _norms(forces).max() / (sizes + 0.2 * usual_size) + 0.1 * stiffness)[:, None]
        chain = lapack.dpttrf(stiffness + np.append(ties, 0) + np.append(0, ties), -ties[:, 0])[:2]
        pull = -self._gradient_at(np.zeros_like(path))

        def advance(state: Array) -> Array:
            nonlocal jumps, forces
            models = self._solve(pull + stiffness * state[:rounds], stiffness)
            jumps = _within_budget(state[rounds:], ties[:, 0], budget)
            forces = ties * (state[rounds:] - jumps)
            tied = lapack.dpttrs(*chain, stiffness * (2 * models - state[:rounds]) + _net(ties * jumps - forces))[0]
            return RELAXATION * np.vstack([tied - models, np.diff(tied, axis=0) - jumps])

        start = np.vstack([path - _net(forces) / stiffness, jumps + forces / ties])
        _iterate(advance, start, np.sqrt(np.vstack([np.full((rounds, 1), stiffness), ties])))
        return jumps, forces

    def _best_path_with(self, jumps: Array) -> Array:
        path = np.vstack([np.zeros(jumps.shape[1]), np.cumsum(jumps, axis=0)])
        return path - np.linalg.solve(self._shift_bends, self._gradient_at(path).sum(axis=0))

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


def _slack(path: Array, forces: Array, budget: float) -> float:
    return float(budget * _norms(forces).max() - (forces * np.diff(path, axis=0)).sum())


def _net(forces: Array) -> Array:
    """What the forces on both sides add up to at each model: the transpose of taking differences."""
    net = np.zeros((len(forces) + 1, forces.shape[1]))
    net[1:] = forces
    net[:-1] -= forces
    return net


def _norms(rows: Array) -> Array:
    return np.sqrt(np.einsum("tj,tj->t", rows, rows))
