"""One algorithm to a file."""

import inspect
from typing import Any

from dog_mpi.config import schema
from dog_mpi.errors import InputError, suggestion
from dog_mpi.learning.algorithms.base import Algorithm
from dog_mpi.learning.algorithms.choco import Choco
from dog_mpi.learning.algorithms.cog import Cog
from dog_mpi.learning.algorithms.dog import Dog
from dog_mpi.learning.algorithms.dog_atc import DogAtc
from dog_mpi.learning.algorithms.local import Local
from dog_mpi.learning.algorithms.push_sum import PushSum
from dog_mpi.plugins import is_plugin, load_plugin

ALGORITHMS: dict[str, type[Algorithm]] = {
    "dog": Dog,
    "local": Local,
    "cog": Cog,
    "dog-atc": DogAtc,
    "choco": Choco,
    "push-sum": PushSum,
}


def find_algorithm(settings: schema.AlgorithmKeys) -> tuple[type[Algorithm], dict[str, Any]]:
    """The class, and its arguments after the models and the gossip handle."""
    name = settings.name
    if not is_plugin(name) and name not in ALGORITHMS:
        choices = f"{', '.join(ALGORITHMS)} or module:Class"
        raise InputError(f"algorithm.name must be {choices}, not {name!r}{suggestion(name, ALGORITHMS)}")
    kind = load_plugin(name, "algorithm.name") if is_plugin(name) else ALGORITHMS[name]
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)) or kind.learn is Algorithm.learn:
        raise InputError(f"algorithm.name: {name} must be a subclass of dog_mpi.Algorithm that defines learn")
    options = ({"consensus": settings.consensus} if issubclass(kind, Choco) else {}) | settings.options
    try:
        inspect.signature(kind).bind(None, None, **options)
    except TypeError as error:
        raise InputError(f"algorithm.options do not fit {name}: {error}") from error
    return kind, options
