"""One family of models to a file. No other code knows how parameters turn features into scores."""

from dog_mpi.config import Config
from dog_mpi.learning.models.base import ModelFamily
from dog_mpi.learning.models.linear import Linear


def make_family(config: Config, features: int, outputs: int) -> ModelFamily:
    """The one place that chooses the family, for a run, a `Learner` and a `Result`. So far there is one."""
    return Linear(features, outputs)
