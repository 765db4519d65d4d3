"""One algorithm to a file."""

import inspect
from typing import Any, NamedTuple, get_args, get_type_hints

from dog_mpi.config import Config
from dog_mpi.config.keys import value_of
from dog_mpi.config.options import checked_options, declared_options
from dog_mpi.errors import InputError, suggestion
from dog_mpi.learning.algorithms.base import Algorithm
from dog_mpi.learning.soundness import EVERYTHING
from dog_mpi.support.plugins import is_plugin, load_plugin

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
}


class Chosen(NamedTuple):
    kind: type[Algorithm]
    options: dict[str, Any]  # The arguments after the models and the gossip handle.
    keys: list[str]  # The config keys that gave some of them.


def algorithm_class(name: str) -> type[Algorithm]:
    if not is_plugin(name) and name not in ALGORITHMS:
        choices = f"{', '.join(ALGORITHMS)} or module:Class"
        raise InputError(f"algorithm.name must be {choices}, not {name!r}{suggestion(name, ALGORITHMS)}")
    kind = load_plugin(name if is_plugin(name) else f"{__name__}.{ALGORITHMS[name]}", "algorithm.name")
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)) or kind.learn is Algorithm.learn:
        raise InputError(f"algorithm.name: {name} must be a subclass of dog_mpi.Algorithm that defines learn")
    allowed = get_type_hints(Algorithm, localns={"Context": object})
    for declaration in ("talks_to", "sends"):
        if getattr(kind, declaration) not in (choices_here := get_args(allowed[declaration])):
            raise InputError(f"{kind.__name__}.{declaration} must be one of {', '.join(choices_here)}")
    if unknown := set(kind.sound_with) - EVERYTHING:
        raise InputError(
            f"{kind.__name__}.sound_with has {min(unknown)!r}; it may have {', '.join(sorted(EVERYTHING))}"
        )
    return kind


def find_algorithm(config: Config) -> Chosen:
    kind = algorithm_class(config.algorithm.name)
    keys = {
        name: option.key
        for base in kind.__mro__[:-1]
        for name, (_, option) in declared_options(base, "algorithm").items()
        if option.key and name in inspect.signature(kind).parameters
    }
    given = {name: value_of(config, key) for name, key in keys.items()} | config.algorithm.options
    return Chosen(kind, checked_options(kind, config.algorithm.name, "algorithm", given, 2), list(keys.values()))


def row_width(kind: type[Algorithm], parameters: int) -> int:
    """Of the first channel."""
    return kind.vectors_sent * parameters + kind.extra_columns
