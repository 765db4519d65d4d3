"""One family of models to a file. No other code knows how parameters turn features into scores."""

from collections.abc import Callable

from dog_mpi.config import Config
from dog_mpi.config.plugins import Form, PluginKind
from dog_mpi.config.schema import ModelKeys
from dog_mpi.data.streams.base import Stream
from dog_mpi.data.streams.derived import MappedStream
from dog_mpi.learning.models.base import ModelFamily, Training
from dog_mpi.learning.models.fourier import Fourier
from dog_mpi.learning.models.linear import Linear
from dog_mpi.learning.models.mlp import Mlp
from dog_mpi.learning.noise import make_mechanism

# Each row takes the arguments of `make_family`.
FAMILIES: dict[str, Callable[[ModelKeys, int, int, int, bool], ModelFamily]] = {
    "linear": lambda keys, seed, features, outputs, intercept: Linear(features, outputs),
    "fourier": Fourier,
    "mlp": lambda keys, seed, features, outputs, intercept: Mlp(features, outputs, keys.hidden, seed),
}
MODEL = PluginKind("model.name", Form("file.py:build"), FAMILIES)


def make_family(keys: ModelKeys, seed: int, features: int, outputs: int, intercept: bool = False) -> ModelFamily:
    """With `intercept`, the last of the features is the constant 1."""
    if keys.name in FAMILIES:
        return FAMILIES[keys.name](keys, seed, features, outputs, intercept)
    from dog_mpi.learning.models.plugin import plugin_family

    return plugin_family(MODEL.find(keys.name), keys, seed, features, outputs)


def family_for(config: Config, features: int, outputs: int, intercept: bool = False) -> ModelFamily:
    """A family that is going to be trained, and not only to predict."""
    family, data = make_family(config.model, config.seed, features, outputs, intercept), config.data
    family.check_training(Training(config.loss.name, data.batch, bool(data.tick), make_mechanism(config.privacy)))
    return family


def linear_form(family: ModelFamily, stream: Stream) -> tuple[Linear, Stream] | None:
    """A linear family and samples on which it gives the same scores. None unless the family is convex."""
    if isinstance(family, Fourier):
        return family.linear, MappedStream(stream, family.inputs_of, family.inputs)
    return (family, stream) if isinstance(family, Linear) else None
