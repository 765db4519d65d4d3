"""From the user's own code, which model.name names, to a family."""

import copy
import random
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dog_mpi.config import Config
from dog_mpi.config.options import checked_options
from dog_mpi.errors import InputError
from dog_mpi.learning.models.neural import NeuralFamily
from dog_mpi.learning.models.own import Model, OwnModel
from dog_mpi.support.plugins import explaining, is_instance

if TYPE_CHECKING:
    from dog_mpi.learning.models.torch_module.family import TorchModule

# For each loss of logits, the last operations whose results it would misread. A softmax undoes a LogSoftmax.
PROBABILITIES = {"logistic": ("Sigmoid", "Softmax", "LogSigmoid", "LogSoftmax"), "softmax": ("Sigmoid", "Softmax")}


def plugin_family(plugin: Any, config: Config, features: int, outputs: int) -> NeuralFamily:
    keys, name = config.model, config.model.name.rpartition(":")[2]
    made = plugin
    if is_built(plugin):
        if keys.options:
            raise InputError(f"model.options are for a builder or a class, but {name} is already built")
    elif callable(plugin):
        options = checked_options(plugin, f"{name}(features, outputs, ...)", "model", keys.options, 2)
        with explaining(f"model.name: {name}({features}, {outputs})"):
            made = _built(partial(plugin, features, outputs, **options), config.seed)
    copying = explaining(f"model.name: copying {name}")  # The user's own object stays as it is.
    if isinstance(made, Model):
        with copying:
            own = copy.deepcopy(made) if made is plugin else made
        return OwnModel(own, features, outputs, config.seed)
    if not _is_module(made):
        raise InputError(
            f"model.name: {name} must give a torch.nn.Module or a dog_mpi.Model, not {type(made).__name__}"
        )
    from dog_mpi.learning.models.torch_module.copying import copy_of, ties
    from dog_mpi.learning.models.torch_module.family import TorchModule

    with copying:
        module = copy_of(made) if made is plugin else made
    family = TorchModule(module, name := f"the module {name}", features, outputs, config.seed, ties(made))
    _check_module(family, config, name)
    family.doubt = family.doubt or _doubt_about(family, config, name)
    family.notes += (family.doubt,) * bool(family.doubt)
    return family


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


def _check_module(family: "TorchModule", config: Config, name: str) -> None:
    habits, advice = family.habits, "use nn.LayerNorm or nn.GroupNorm"
    if config.privacy.epsilon is not None and (habits.updates_buffers or habits.needs_two_rows):
        raise InputError(
            f"privacy.epsilon needs each sample's own gradient, but {name} changes its buffers or pools statistics of "
            f"several samples, as batch normalisation does; in its place, {advice}"
        )
    if habits.needs_two_rows and config.data.batch == 1 and not config.data.tick:
        raise InputError(
            f"{name} cannot learn from one sample at a time, as with batch normalisation; "
            f"{advice} or, in a run, raise data.batch"
        )


def _doubt_about(family: "TorchModule", config: Config, name: str) -> str:
    habits, loss = family.habits, config.loss.name
    if habits.last_operation in PROBABILITIES.get(loss, ()):
        last = "the logarithm of " * habits.last_operation.startswith("Log") + "a sigmoid or a softmax"
        return f"{name} ends in {last}, but loss.name={loss} takes logits; leave that last step out"
    if habits.last_operation.endswith("Softmax") and habits.has_constant_scores and family.outputs == 1:
        return f"{name} ends in a softmax of its one score, which is always the same; leave that last step out"
    if habits.mixes_rows and (config.data.batch > 1 or config.data.tick) and config.privacy.epsilon is None:
        return (
            f"in {name}, a row's scores depend on the other rows of its batch even in evaluation mode, so it would "
            "not predict as it has learnt; give a recurrent or attention layer batch_first=True, or set data.batch=1"
            + " without data.tick"
            * bool(config.data.tick)
        )
    return ""
