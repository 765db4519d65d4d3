"""Step sizes. No other code knows what the names in step.schedule mean."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np

from dog_mpi.config.plugins import PluginKind, function
from dog_mpi.config.schema import FaultKeys, GossipKeys, LiarKeys, StepKeys
from dog_mpi.errors import InputError
from dog_mpi.learning.domains import Domain
from dog_mpi.support.plugins import explaining, is_plugin

SCHEDULE = PluginKind(
    "step.schedule", function("the round"), dict.fromkeys(["constant", "inverse-sqrt", "cosine", "theory"])
)
ROUNDS_AHEAD = 256
TRIED_ROUNDS = 64  # Of a user's schedule, before round 1.
FADED = 0.1


class Steps(NamedTuple):
    """Rounds count on from those of the run that this one starts from."""

    keys: StepKeys
    size: float  # NaN while the default is yet to be chosen.
    earlier: int = 0  # The rounds before this run's.
    rounds: int | None = None  # This run's own, if they are known.
    own: Callable[[int], Any] | None = None  # A user's schedule.

    @property
    def vary(self) -> bool:
        return variation(self.keys) is not None

    def between(self, done: int, until: int) -> list[float]:
        """The steps of rounds `done` + 1 to `until`."""
        if not self.vary:
            return [self.size] * (until - done)
        t, steps = np.arange(done + 1, until + 1) - self._begun_at, np.full(until - done, self.size)
        if self.own:
            steps *= _factors(self.own, self.keys.schedule, t.tolist())
        elif decays(self.keys):
            steps /= np.sqrt(t)
        elif vanishes(self.keys):
            steps *= _cosine(t.tolist(), cast(int, self.rounds))
        return (steps * np.minimum(t / self.keys.warmup, 1) if self.keys.warmup else steps).tolist()

    def ahead(self, done: int) -> list[float]:
        """At least the next step, for a caller that may stop at any round. A user's schedule may have no more."""
        left = cast(int, self.rounds) - done if vanishes(self.keys) else 1 if self.own else ROUNDS_AHEAD
        return self.between(done, done + min(max(left, 1), ROUNDS_AHEAD))

    @property
    def _begun_at(self) -> int:
        """A cosine begins anew, with its warm-up, since the earlier run's has ended near 0."""
        return self.earlier if vanishes(self.keys) else 0

    def has_warmed_up(self, done: int) -> bool:
        return self.keys.warmup <= done - self._begun_at

    def go_on_from(self, keys: StepKeys, size: float | None) -> bool:
        """Whether an earlier run with those keys and that size would have taken the same steps next."""
        shapes = [
            (None if follows_theory(own) or own.schedule == "constant" else own.schedule, own.options, own.warmup)
            for own in (keys, self.keys)
        ]
        return size == self.size and shapes[0] == shapes[1] and not vanishes(keys)

    def fade(self) -> bool:
        """Whether the last step, times a sum of all rounds' gradients, is far below what it once was."""
        reaches = [round * factor for round, factor in self.tried()]
        return vanishes(self.keys) or bool(reaches and reaches[-1] < FADED * max(reaches))

    def tried(self) -> tuple[tuple[int, float], ...]:
        """Some rounds with the factors of a user's schedule, which must be the same on every rank and in every call."""
        if not self.own:
            return ()
        last = self.earlier + (self.rounds or 1)
        rounds = sorted({round(one) for one in np.linspace(self.earlier + 1, last, TRIED_ROUNDS).tolist()})
        factors = _factors(self.own, self.keys.schedule, rounds)
        if factors != _factors(self.own, self.keys.schedule, rounds[::-1])[::-1]:
            raise InputError(
                f"step.schedule: {self.keys.schedule} gave two factors for one round; it must depend on the round alone"
            )
        return tuple(zip(rounds, factors, strict=True))


def _cosine(rounds: list[int], last: int) -> list[float]:
    """(1 + cos 2a) / 2 as the square of cos a, which keeps its digits near the end, and never reaches 0."""
    if rounds and rounds[-1] > last:
        raise InputError(f"step.schedule=cosine has ended, after rounds={last}")
    return [math.cos(math.pi / 2 * (t - 1) / last) ** 2 for t in rounds]


def _factors(own: Callable[[int], Any], name: str, rounds: list[int]) -> list[float]:
    with explaining(f"step.schedule: {name}"):
        factors = [own(t) for t in rounds]
    for t, factor in zip(rounds, factors, strict=True):
        number = factor.item() if getattr(factor, "shape", None) == () else factor
        if not (isinstance(number, float | Real) and 0 <= float(number) < math.inf):
            raise InputError(
                f"step.schedule: {name} must return a finite number, 0 or more, but gave {factor!r} for round {t:,}"
            )
    return list(map(float, factors))


def steps_of_size(keys: StepKeys, size: float | None, earlier: int, rounds: int | None) -> Steps:
    SCHEDULE.check_name(name := keys.schedule)
    own = SCHEDULE.find(name) if is_plugin(name) else None
    takes_rounds = own and "rounds" in inspect.signature(own).parameters and "rounds" not in keys.options
    if (takes_rounds or vanishes(keys)) and not rounds:
        raise InputError(f"step.schedule={name} must know when learning ends; set rounds")
    if own:
        horizon = {"rounds": earlier + cast(int, rounds)} if takes_rounds else {}
        own = partial(own, **SCHEDULE.options(own, name, keys.options | horizon, 1))
    return Steps(keys, size or math.nan, earlier, rounds, own)


def decays(keys: StepKeys) -> bool:
    return keys.schedule == "inverse-sqrt"


def vanishes(keys: StepKeys) -> bool:
    """Whether the step falls to 0 as the run ends."""
    return keys.schedule == "cosine"


def follows_theory(keys: StepKeys) -> bool:
    """Whether the schedule finds the size itself."""
    return keys.schedule == "theory"


def variation(keys: StepKeys) -> str | None:
    """In words, how the step differs between rounds, if it does."""
    if decays(keys) or vanishes(keys):
        return "a decaying step"
    return "a step that varies" if is_plugin(keys.schedule) or keys.warmup > 1 else None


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


def theory_size(
    step: StepKeys, n: int, rounds: int | None, rho: float | None, domain: Domain | None, path_budgets: list[float]
) -> float:
    """The paper's eta* = sqrt((1 - rho) (n M sqrt(R) + n R) / (n T G^2 + T sigma^2)), with the rho of a round."""
    # The table of refusals has made sure of these.
    G, sigma, R = cast(tuple[float, float, float], (step.G, step.sigma, step.R or (domain and domain.squared_diameter)))
    if rho is None or rho >= 1:
        cause = "is not computed for this graph" if rho is None else "= 1 here (some nodes never hear from others)"
        raise InputError(f"step.schedule=theory needs rho < 1, but rho {cause}")
    if rounds is None:
        raise InputError("step.schedule=theory needs the number of rounds")
    budget = step.M if step.M is not None else path_budgets[0] if path_budgets else 0.0
    return math.sqrt((1 - rho) * n * (budget * math.sqrt(R) + R) / (rounds * (n * G**2 + sigma**2)))
