"""Step sizes."""

import math
from typing import NamedTuple

import numpy as np

from dog_mpi.config import Config
from dog_mpi.errors import InputError


class Steps(NamedTuple):
    size: float
    decays: bool

    def between(self, done: int, until: int) -> list[float]:
        """The steps of rounds `done` + 1 to `until`."""
        if self.decays:
            return (self.size / np.sqrt(np.arange(done + 1, until + 1))).tolist()
        return [self.size] * (until - done)


def make_steps(config: Config, nodes: int, rounds: int | None, rho: float | None) -> Steps:
    if config.step.schedule == "theory":
        return Steps(_theory_step(config, nodes, rounds, rho), decays=False)
    return Steps(config.step.size, decays=config.step.schedule == "inverse-sqrt")


def _theory_step(config: Config, n: int, rounds: int | None, rho: float | None) -> float:
    """The paper's eta* = sqrt((1 - rho) (n M sqrt(R) + n R) / (n T G^2 + T sigma^2))."""
    step, budgets = config.step, config.regret.budgets
    if step.G is None or step.sigma is None or step.R is None:
        raise InputError("step.schedule=theory needs step.G, step.sigma and step.R; a run's summary estimates them")
    if rho is None or rho >= 1:
        cause = "is not computed for this graph" if rho is None else "= 1 here (some nodes never hear from others)"
        raise InputError(f"step.schedule=theory needs rho < 1, but rho {cause}")
    if rounds is None:
        raise InputError("step.schedule=theory needs the number of rounds")
    if step.M is None and len(budgets) > 1:
        raise InputError("step.schedule=theory needs step.M when regret.path_budget lists several")
    budget = step.M if step.M is not None else budgets[0] if budgets else 0.0
    return math.sqrt((1 - rho) * n * (budget * math.sqrt(step.R) + step.R) / (rounds * (n * step.G**2 + step.sigma**2)))
