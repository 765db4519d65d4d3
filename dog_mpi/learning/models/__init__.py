"""One family of models to a file. No other code knows how parameters turn features into scores."""

from dog_mpi.config import Config
from dog_mpi.config.plugins import Form, PluginKind
from dog_mpi.data.streams.base import Stream
from dog_mpi.data.streams.derived import MappedStream
from dog_mpi.learning.models.base import ModelFamily
from dog_mpi.learning.models.fourier import Fourier
from dog_mpi.learning.models.linear import Linear

FAMILIES = ("linear", "fourier", "mlp")
MODEL = PluginKind("model.name", Form("file.py:build"), dict.fromkeys(FAMILIES))


def make_family(config: Config, features: int, outputs: int, intercept: bool = False) -> ModelFamily:
    """The one place that chooses the family. With `intercept`, the last of the features is the constant 1."""
    keys = config.model
    check_model_name(keys.name)
    if keys.name == "linear":
        return Linear(features, outputs)
    if keys.name == "fourier":
        return Fourier(features, outputs, intercept, keys.features, keys.width, config.seed)
    if keys.name == "mlp":
        from dog_mpi.learning.models.mlp import Mlp

        return Mlp(features, outputs, keys.hidden, config.seed)
    from dog_mpi.learning.models.plugin import plugin_family

    return plugin_family(MODEL.find(keys.name), config, features, outputs)


def check_model_name(name: str) -> None:
    MODEL.check_name(name)


def linear_form(family: ModelFamily, stream: Stream) -> tuple[Linear, Stream] | None:
    """A linear family and samples on which it gives the same scores. None unless the family is convex."""
    if isinstance(family, Fourier):
        return family.linear, MappedStream(stream, family.inputs_of, family.inputs)
    return (family, stream) if isinstance(family, Linear) else None
