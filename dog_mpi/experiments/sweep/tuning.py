"""The values that a sweep tunes over, and the order in which it tries them."""

import itertools
import math
import random
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from dog_mpi.config.keys import KEYS, entry_key, untyped
from dog_mpi.config.load import Settings, settings_of, spelled
from dog_mpi.config.schema import Count, Whole
from dog_mpi.errors import InputError
from dog_mpi.results.curves import LEARNING_MEASURES, MEASURES, chosen
from dog_mpi.results.targets import Target, read_target

MAX_RUNS = 1_000_000
FIRST_TUNING_SEED = 1000
STEP = "step.size"
OF_LIARS = "liars."  # The liars choose such keys, so they are tuned for the worst.
TUNABLE = {name: measure for name, measure in LEARNING_MEASURES.items() if not measure.is_of_mean_model}
VALIDATION_SHARE = 0.1  # Unless the sweep or its config gives one.
Seeds = Annotated[int, Meta(ge=1, le=MAX_RUNS)] | Annotated[list[Whole], Meta(min_length=1)]
Space = dict[str, list[object]]  # Config keys, and the values to try.
Candidate = tuple[int, ...]  # For each key of a space, the position of a value in its list.


class TuningKeys(Struct):
    seeds: Seeds = 2
    rounds: Count | None = None  # A prefix; by default the whole run.
    budget: Count | None = None  # The most candidates that a method may try; by default all.
    measure: str | None = None
    target: Any = None  # The value of the measure to reach soonest.
    validation: Annotated[float, Meta(gt=0, le=0.9)] | None = None  # The share of the rows to hold out.


class Tuning(NamedTuple):
    shared: Space
    by_method: dict[str, Space]
    seeds: list[int]
    rounds: int | None
    budget: int | None
    measure: str  # One of TUNABLE.
    validation: float | None
    target: Target | None
    has_default_measure: bool

    def space(self, method: object) -> Space:
        """The liars' keys come last."""
        keys = self.shared | self.by_method.get(str(method), {})
        return dict(sorted(keys.items(), key=lambda item: item[0].startswith(OF_LIARS)))


class Loss(NamedTuple):
    """How badly a candidate did. The second field decides between those that are equal in the first."""

    time_to_target: float  # Infinite if it was not reached, and 0 if there is no target.
    final: float  # The lowest is best, so an accuracy stands with a minus sign.


class Search(NamedTuple):
    losses: dict[Candidate, Loss]
    waiting: list[Candidate]  # Their losses are needed before the search can go on.
    own_keys: int  # A candidate begins with so many keys of the method. The others are the liars'.

    @property
    def best(self) -> Candidate:
        """The method's values whose worst attack does least harm, with that attack.

        Of equal losses, as when all diverged, the smallest values win.
        """
        by_method = itertools.groupby(sorted(self.losses), key=lambda candidate: candidate[: self.own_keys])
        return min((max(own, key=self.losses.__getitem__) for _, own in by_method), key=self.losses.__getitem__)


def seed_list(seeds: int | list[int], first: int) -> list[int]:
    return list(range(first, first + seeds)) if isinstance(seeds, int) else list(dict.fromkeys(seeds))


def read_tuning(content: Mapping[str, object], reported_seeds: list[int]) -> Tuning:
    """From the `tune` section of a sweep's file."""
    keys = dict(content)
    given = {name: untyped(keys.pop(name)) for name in TuningKeys.__struct_fields__ if name in keys}
    own = msgspec.convert(given, TuningKeys)
    methods = keys.pop("methods", None) or {}
    if not isinstance(methods, Mapping):
        raise InputError("tune.methods must give, for a method's name, the keys to tune for it")
    seeds = seed_list(own.seeds, max(FIRST_TUNING_SEED, max(reported_seeds) + 1))
    by_method = {str(method): _space(lists) for method, lists in methods.items()}
    measure = chosen("loss" if own.measure is None else own.measure, TUNABLE, "tune.measure")
    if own.validation and not MEASURES[measure].is_held_out:
        raise InputError("tune.validation needs a held-out tune.measure, such as test-accuracy or test-loss")
    try:
        target = None if own.target is None else read_target(str(own.target), [measure], measure)
    except InputError as error:
        raise InputError(f"tune.target and tune.measure: {error}") from None
    tuning = Tuning(
        _space(keys), by_method, seeds, own.rounds, own.budget, measure, own.validation, target, own.measure is None
    )
    if (tuning.shared or by_method) and set(seeds) & set(reported_seeds):
        raise InputError("tune.seeds must differ from the seeds that are reported")
    return tuning


def _space(content: object, prefix: str = "") -> Space:
    if not isinstance(content, Mapping):
        raise InputError(f"tune: expected config keys with [lists] of values, not {content!r}")
    space: Space = {}
    for written, values in content.items():
        name = STEP if prefix + written == "steps" else spelled(prefix + written)
        if isinstance(values, Mapping):
            space |= _space(values, f"{name}.")
            continue
        if not isinstance(values, list | tuple) or not (name in KEYS or entry_key(name)):
            raise InputError(f"tune: expected a config key with a [list] of values, not {name}: {values!r}")
        if name in ("seed", "nodes", "nodes_per_rank", "rounds", "data.test", "data.validation", "liars.nodes"):
            raise InputError(f"tune: {name} decides the samples, so it cannot be tuned")
        typed = list({repr(one): one for one in (settings_of({name: value})[name] for value in values)}.values())
        if typed:
            space[name] = sorted(typed) if _are_numbers(typed) else typed
    return space


def _are_numbers(values: list[object]) -> bool:
    return all(type(value) in (int, float) for value in values)


def edge_warning(key: str) -> str:
    return (
        f"the {'worst' if key.startswith(OF_LIARS) else 'best'} {key.removesuffix('.size')} is at the edge of its grid"
    )


def size(space: Space) -> int:
    return math.prod(map(len, space.values())) if space else 0


def settings_at(space: Space, candidate: Candidate) -> Settings:
    return {name: values[position] for (name, values), position in zip(space.items(), candidate, strict=True)}


def keys_at_edge(space: Space, candidate: Candidate) -> list[str]:
    """The numbers for which a better value may lie beyond the list."""
    return [
        name
        for (name, values), position in zip(space.items(), candidate, strict=True)
        if _are_numbers(values) and position in (0, len(values) - 1)
    ]


def search(space: Space, budget: int | None, loss_of: Callable[[Candidate], Loss | None]) -> Search:
    """Goes as far as the losses are known; `loss_of` gives None for the others.

    Each candidate of the method is judged by the worst attack that a search of its own finds, within the same budget.
    All depends only on the losses, so a later job can retrace it.
    """
    own = [len(values) for name, values in space.items() if not name.startswith(OF_LIARS)]
    of_liars, found = list(map(len, space.values()))[len(own) :], Search({}, [], len(own))

    def known_loss(method: Candidate, attack: Candidate) -> Loss | None:
        if (loss := loss_of(method + attack)) is None:
            found.waiting.append(method + attack)
        else:
            found.losses[method + attack] = loss
        return loss

    if space:
        _walk(own, budget, lambda method: _walk(of_liars, budget, partial(known_loss, method), for_worst=True))
    return found


def _walk(
    lengths: list[int], budget: int | None, loss_of: Callable[[Candidate], Loss | None], for_worst: bool = False
) -> Loss | None:
    """The best or the worst loss in lists of these lengths, once it is known.

    All candidates are tried if the budget allows. Otherwise it keeps trying those nearest to its choice so far. It
    starts in the middle of the lists or, since harm has many peaks, with half the budget spread over them.
    """
    untried, choose = list(itertools.product(*map(range, lengths))), max if for_worst else min
    allowed, losses = min(budget or len(untried), len(untried)), dict[Candidate, Loss]()
    while left := allowed - len(losses):
        if left < len(untried) and for_worst and not losses:
            draws = random.Random(0)  # Its `random` gives the same numbers in every Python.
            untried.sort(key=lambda _: draws.random())
            left = -(-left // 2)
        elif left < len(untried):
            centre = choose(sorted(losses), key=losses.__getitem__) if losses else [size // 2 for size in lengths]
            untried.sort(key=lambda candidate: (math.dist(candidate, centre), candidate))
            left = min(left, 2 * len(lengths) + (not losses))
        batch, untried = untried[:left], untried[left:]
        found = {candidate: loss for candidate in batch if (loss := loss_of(candidate)) is not None}
        if len(found) < len(batch):
            return None
        losses |= found
    return choose(losses.values())
