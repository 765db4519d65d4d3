"""The regret bound of the paper's first arXiv draft."""

import math
from typing import NamedTuple

from dog_mpi.config import Config
from dog_mpi.learning.steps import departure_from_theory, variation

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


def uncovered_setting(config: Config, has_proof: bool, is_static: bool, rho: float | None, batch: int) -> str | None:
    """The first thing about a run that the theorem does not cover. `has_proof` is what its algorithm declares."""
    departure = departure_from_theory(config.gossip, config.faults, config.liars)
    settings = {
        "another algorithm than dog": not has_proof,
        str(variation(config.step)): variation(config.step),
        f"step.optimizer={config.step.optimizer}": config.step.optimizer != "sgd",
        "clipped gradients": config.step.clip,
        str(departure): departure,
        "a changing or directed graph, or a codec": not is_static or config.gossip.codec != "none",
        "mini-batches or after-update scoring": batch > 1 or config.scoring != "before-update",
        "late labels": config.data.label_delay,
        "several passes over the same samples": config.data.passes > 1,
        "clipped and noisy gradients": config.privacy.epsilon is not None,
        "nodes that start from different models": config.start_from,
        "rho = 1, or an unknown rho": rho is None or rho >= 1,
    }
    return next((name for name, applies in settings.items() if applies), None)


def regret_bound(constants: Constants, nodes: int, rounds: int, step: float, rho: float, budget: float) -> float:
    (G, sigma, R, L), n, T, eta = constants, nodes, rounds, step
    C = (L + 6 * eta * L**2) / (1 - rho) ** 2 + 2 * L
    moving = n * (4 * math.sqrt(R) * budget + R) / (2 * eta)
    return 20 * eta * T * n * G**2 + eta * T * sigma**2 + C * n * T * eta**2 * G**2 + moving
