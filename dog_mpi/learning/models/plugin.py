"""From the user's own code, which model.name names, to a family."""

import copy
import random
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from dog_mpi.config.options import checked_options
from dog_mpi.config.schema import ModelKeys
from dog_mpi.errors import InputError
from dog_mpi.learning.models.neural import NeuralFamily
from dog_mpi.learning.models.own import Model, OwnModel
from dog_mpi.support.plugins import explaining, is_instance


def plugin_family(plugin: Any, keys: ModelKeys, seed: int, features: int, outputs: int) -> NeuralFamily:
    made, name = plugin, keys.name.rpartition(":")[2]
    if is_built(plugin):
        if keys.options:
            raise InputError(f"model.options are for a builder or a class, but {name} is already built")
    elif callable(plugin):
        options = checked_options(plugin, f"{name}(features, outputs, ...)", "model", keys.options, 2)
        with explaining(f"model.name: {name}({features}, {outputs})"):
            made = _built(partial(plugin, features, outputs, **options), seed)
    copying = explaining(f"model.name: copying {name}")  # The user's own object stays as it is.
    if isinstance(made, Model):
        with copying:
            own = copy.deepcopy(made) if made is plugin else made
        return OwnModel(own, features, outputs, seed)
    if not _is_module(made):
        raise InputError(
            f"model.name: {name} must give a torch.nn.Module or a dog_mpi.Model, not {type(made).__name__}"
        )
    from dog_mpi.learning.models.torch_module.copying import copy_of, ties
    from dog_mpi.learning.models.torch_module.family import TorchModule

    with copying:
        module = copy_of(made) if made is plugin else made
    return TorchModule(module, f"the module {name}", features, outputs, seed, ties(made))


def is_built(value: Any) -> bool:
    """Whether it is a model already, and not its builder or class."""
    return isinstance(value, Model) or _is_module(value)


def _is_module(value: Any) -> bool:
    return is_instance(value, "torch.nn", "Module")


def _built(build: Callable[[], Any], seed: int) -> Any:
    """All global random numbers that a builder may use follow from the seed, and are afterwards as they were."""
    with ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        restoring.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(divmod(seed, 1 << 32))
        if has_torch := "torch" in sys.modules:
            from dog_mpi.learning.models.torch_module.randomness import keyed_for_builder

            restoring.enter_context(keyed_for_builder(seed))
        made = build()
    if _is_module(made) and not has_torch:  # The builder imported PyTorch itself, so it could not yet be seeded.
        return _built(build, seed)
    return made
