"""Step sizes. No other code knows what the names in step.schedule mean."""

import math
from typing import NamedTuple, cast

import numpy as np

from dog_mpi.config.schema import FaultKeys, GossipKeys, LiarKeys, StepKeys
from dog_mpi.errors import InputError
from dog_mpi.learning.domains import Domain


class Steps(NamedTuple):
    size: float
    decays: bool

    def between(self, done: int, until: int) -> list[float]:
        """The steps of rounds `done` + 1 to `until`."""
        if self.decays:
            return (self.size / np.sqrt(np.arange(done + 1, until + 1))).tolist()
        return [self.size] * (until - done)


def decays(keys: StepKeys) -> bool:
    return keys.schedule == "inverse-sqrt"


def follows_theory(keys: StepKeys) -> bool:
    """Whether the schedule finds the size itself."""
    return keys.schedule == "theory"


def steps_of_size(keys: StepKeys, size: float | None) -> Steps:
    """Their size is NaN if the default is yet to be chosen."""
    return Steps(size or math.nan, decays(keys))


def rho_of_a_round(gossip: GossipKeys, rho: float | None) -> float | None:
    """With gossip.steps=K, a round mixes by W^K."""
    return None if rho is None else rho**gossip.steps


def departure_from_theory(gossip: GossipKeys, faults: FaultKeys, liars: LiarKeys) -> str | None:
    """A setting under which the nodes do not mix by one matrix in every round, as the paper's theorem assumes."""
    settings = {
        f"gossip.every={gossip.every}": gossip.every > 1,
        f"gossip.delay={gossip.delay}": gossip.delay,
        "faults": faults.any,
        f"gossip.rule={gossip.rule}": gossip.rule != "mean",
        "liars": liars.nodes,
    }
    return next((setting for setting, applies in settings.items() if applies), None)


def theory_steps(
    step: StepKeys, n: int, rounds: int | None, rho: float | None, domain: Domain | None, path_budgets: list[float]
) -> Steps:
    """The paper's eta* = sqrt((1 - rho) (n M sqrt(R) + n R) / (n T G^2 + T sigma^2)), with the rho of a round."""
    # The table of refusals has made sure of these.
    G, sigma, R = cast(tuple[float, float, float], (step.G, step.sigma, step.R or (domain and domain.squared_diameter)))
    if rho is None or rho >= 1:
        cause = "is not computed for this graph" if rho is None else "= 1 here (some nodes never hear from others)"
        raise InputError(f"step.schedule=theory needs rho < 1, but rho {cause}")
    if rounds is None:
        raise InputError("step.schedule=theory needs the number of rounds")
    budget = step.M if step.M is not None else path_budgets[0] if path_budgets else 0.0
    size = math.sqrt((1 - rho) * n * (budget * math.sqrt(R) + R) / (rounds * (n * G**2 + sigma**2)))
    return Steps(size, decays=False)
