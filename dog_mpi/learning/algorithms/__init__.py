"""One algorithm to a file."""

import inspect
import math
import re
from numbers import Real
from typing import Any, NamedTuple, get_args

from dog_mpi.arrays import FLOAT32, Array, RowType
from dog_mpi.comm.gossip import Gossip
from dog_mpi.config import Config
from dog_mpi.config.keys import KEYS, value_of
from dog_mpi.config.options import declared_options
from dog_mpi.config.plugins import PluginKind, instance, subclass
from dog_mpi.errors import InputError
from dog_mpi.learning.algorithms.base import Algorithm
from dog_mpi.learning.audiences import AUDIENCES, Audience
from dog_mpi.learning.context import Context
from dog_mpi.learning.soundness import EVERYTHING
from dog_mpi.support.plugins import explaining

# Each name, with the module in this folder and the class.
ALGORITHMS = {
    "dog": "dog:Dog",
    "local": "local:Local",
    "cog": "cog:Cog",
    "auto": "auto:Auto",
    "dog-atc": "dog_atc:DogAtc",
    "choco": "choco:Choco",
    "push-sum": "push_sum:PushSum",
    "event": "event:Event",
    "tracking": "tracking:Tracking",
    "exact-diffusion": "exact_diffusion:ExactDiffusion",
    "admm": "admm:Admm",
    "dual-averaging": "dual_averaging:DualAveraging",
    "mirror-descent": "mirror_descent:MirrorDescent",
    "ad-ftgl": "ad_ftgl:AdFtgl",
    "quasi-global": "quasi_global:QuasiGlobal",
    "diloco": "diloco:Diloco",
    "noloco": "noloco:Noloco",
    "relay-sum": "relay_sum:RelaySum",
    "power-gossip": "power_gossip:PowerGossip",
}
CURVE_NAME = "[a-z][a-z0-9_]{0,39}"
ALGORITHM = PluginKind(
    "algorithm.name", subclass(Algorithm, "learn"), {name: f"{__name__}.{place}" for name, place in ALGORITHMS.items()}
)


class ChosenAlgorithm(NamedTuple):
    """The class that a config names, with its options."""

    name: str
    kind: type[Algorithm]
    options: dict[str, Any]  # The arguments after the models and the gossip handle.
    keys: list[str]  # The config keys that gave some of them.

    @property
    def audience(self) -> Audience:
        return audience_of(self.kind)

    @property
    def has_regret_bound(self) -> bool:
        """A subclass does not inherit the proof."""
        return bool(vars(self.kind).get("has_regret_bound"))

    def splits_means(self, row_type: RowType) -> bool:
        """Whether each rank adds up some columns of all nodes' rows, in the place of an all-reduce."""
        return self.kind.exact_mean or row_type == FLOAT32

    def row_width(self, parameters: int) -> int:
        """Of the first channel."""
        return self.kind.vectors_sent * parameters + self.kind.extra_columns

    def build(self, models: Array, gossip: Gossip, context: Context) -> Algorithm:
        return instance(self.kind, {"context": context}, models, gossip, **self.options)


def algorithm_class(name: str) -> type[Algorithm]:
    kind: type[Algorithm] = ALGORITHM.find(name)
    for declaration in ("talks_to", "sends", "needs_graph"):
        if getattr(kind, declaration) not in (choices := get_args(Algorithm.__annotations__[declaration])):
            raise InputError(f"{kind.__name__}.{declaration} must be one of {', '.join(choices)}")
    if strange := set(kind.state_assumes) - {"step", *KEYS}:
        raise InputError(f"{kind.__name__}.state_assumes must list keys or the word step, not {min(strange)!r}")
    if unknown := set(kind.sound_with) - EVERYTHING:
        known = ", ".join(sorted(EVERYTHING))
        raise InputError(f"{kind.__name__}.sound_with has {min(unknown)!r}; it may have {known}")
    # They end up in the names of files, in LaTeX and in spreadsheets.
    if not (isinstance(kind.curves, tuple | list) and all(re.fullmatch(CURVE_NAME, str(one)) for one in kind.curves)):
        raise InputError(
            f"{kind.__name__}.curves must be a tuple of names such as ('violation',), each of at most 40 small "
            "letters, digits and underscores, with a letter first"
        )
    return kind


def audience_of(kind: type[Algorithm]) -> Audience:
    """A class that talks to everyone talks to its neighbours too, if one of its methods names `send`.

    A send that does not show there is refused when it is made.
    """
    methods = (
        inspect.unwrap(method) for base in kind.__mro__ for _, method in inspect.getmembers(base, inspect.isfunction)
    )
    also_sends = kind.talks_to == "everyone" and any("send" in method.__code__.co_names for method in methods)
    return AUDIENCES["both" if also_sends else kind.talks_to]._replace(uses_edges=bool(kind.uses_edges))


def find_algorithm(config: Config) -> ChosenAlgorithm:
    """It takes the whole config, since an `Option` may name any key."""
    kind = algorithm_class(name := config.algorithm.name)
    keys = {
        parameter: option.key
        for base in kind.__mro__[:-1]
        for parameter, (_, option) in declared_options(base, "algorithm").items()
        if option.key and parameter in inspect.signature(kind).parameters
    }
    given = {parameter: value_of(config, key) for parameter, key in keys.items()} | config.algorithm.options
    return ChosenAlgorithm(name, kind, ALGORITHM.options(kind, name, given, 2), list(keys.values()))


def step_share(config: Config) -> float:
    """That of the default step which suits the algorithm."""
    _, kind, options, _ = find_algorithm(config)
    with explaining(where := f"{kind.__name__}.step_share"):
        share = kind.step_share(options)
    if not (isinstance(share, Real) and 0 < float(share) < math.inf):
        raise InputError(f"{where} must return a positive number, not {share!r}")
    return float(share)
