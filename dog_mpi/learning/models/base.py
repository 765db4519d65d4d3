"""What every family of models provides."""

from collections.abc import Callable

import numpy as np

from dog_mpi.arrays import Array, Matrix
from dog_mpi.kernels import Scorer
from dog_mpi.learning.losses import Loss


class ModelFamily:
    """A model is a flat vector of parameters. Its family says how that turns a row of features into scores.

    `features` has the shape (..., samples, features). It may be no array, but `@` multiplies it by one.
    """

    def __init__(self, features: int, outputs: int) -> None:
        self.features, self.outputs = features, outputs

    @property
    def parameters(self) -> int:
        """The length of a model."""
        raise NotImplementedError

    def start(self) -> Array:
        """The model that all nodes begin with."""
        raise NotImplementedError

    def scores(self, model: Array, features: Matrix) -> Array:
        """(..., samples, outputs)"""
        raise NotImplementedError

    def scorer(self, models: Array, loss: Loss, l2: float, batch: int, clip: float | None = None) -> Scorer:
        """What gives the round loop the losses and gradients of `models`, which has a row for each hosted node."""
        raise NotImplementedError

    def scores_of_each(self, models: Array, features: Matrix) -> Array:
        """Of several models on the same samples: (..., samples, models, outputs)."""
        return np.stack([self.scores(model, features) for model in models], axis=-2)

    def row_scorer(self, model: Array) -> Callable[[Array], Array]:
        """A function from one row of features to its scores, which follows `model` as that changes in place."""
        return lambda row: self.scores(model, row[None])[0]
