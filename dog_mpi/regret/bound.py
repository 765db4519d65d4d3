"""The regret bound of the paper's first arXiv draft."""

import math
from typing import NamedTuple

ASSUMPTIONS = (
    "plain DOG with a constant step on a fixed, doubly stochastic W with rho < 1; convex, L-smooth losses; gradients "
    "bounded by G with noise bounded by sigma; a domain of squared diameter R; comparators that minimise expected "
    "loss. G, sigma, L and R are estimated from sampled rounds of this run, so the figure is no guarantee."
)


class Constants(NamedTuple):
    G: float
    sigma: float
    R: float
    L: float


def regret_bound(constants: Constants, nodes: int, rounds: int, step: float, rho: float, budget: float) -> float:
    (G, sigma, R, L), n, T, eta = constants, nodes, rounds, step
    C = (L + 6 * eta * L**2) / (1 - rho) ** 2 + 2 * L
    moving = n * (4 * math.sqrt(R) * budget + R) / (2 * eta)
    return 20 * eta * T * n * G**2 + eta * T * sigma**2 + C * n * T * eta**2 * G**2 + moving
