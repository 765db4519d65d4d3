"""Linear models. The parameters are the weights of the first output, then those of the second, and so on."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dog_mpi.arrays import Array, Matrix, Shape
from dog_mpi.data.columns.labels import MAX_CLASSES
from dog_mpi.errors import InputError
from dog_mpi.kernels import Scorer, definitions, inner_product
from dog_mpi.learning.losses import Loss, Weighted, kernel_name
from dog_mpi.learning.models.base import HostedNodes, ModelFamily
from dog_mpi.learning.models.isolation import isolated


class Linear(ModelFamily):
    layout, is_convex, takes_sparse_rows = "linear", True, True
    step_kind = "linear"

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__(features, outputs)
        self.parameters = outputs * features

    @property
    def layer_shapes(self) -> list[Shape]:
        return [(self.outputs, self.features)]

    def sharpness(self, squares: Any, label: Any) -> Any:
        return squares

    def scores(self, model: Array, features: Matrix, buffers: Array | None = None) -> Array:
        """`model` may also be several, one for each place along the axis before that of the samples."""
        return features @ self._weights(model).mT

    def gradients_of_nodes(self, model: Array, features: Matrix, counts: Array, slopes: Array) -> Array:
        return (slopes.mT @ features).reshape(*slopes.shape[:-2], self.parameters)

    def scorer(
        self, models: Array, loss: Loss, l2: float, batch: int, clip: float | None, hosted: HostedNodes
    ) -> Scorer:
        """The compiled one for a built-in loss, and the NumPy one, which takes any loss, for the user's own."""
        if name := kernel_name(loss):
            if self.outputs > MAX_CLASSES:
                raise InputError(
                    f"data.classes lists {self.outputs:,} classes, and a linear or fourier model takes at most "
                    f"{MAX_CLASSES:,}; merge some, or use model.name=mlp"
                )
            class_weights = loss.weights if isinstance(loss, Weighted) else None
            return Scorer(models, loss, l2, self.outputs, batch, clip, name, class_weights)
        return definitions.Scorer(models, isolated(loss) if clip else loss, l2, self.outputs, batch, clip)

    def scores_of_each(self, models: Array, features: Matrix) -> Array:
        scores = features @ np.ascontiguousarray(models).reshape(-1, self.features).T
        return scores.reshape(*scores.shape[:-1], len(models), self.outputs)

    def row_scorer(self, model: Array, buffers: Array | None = None) -> Callable[[Array], Array]:
        return self._weights(model).dot

    def lone_scorer(self, model: Array, buffers: Array | None = None) -> Callable[[Array], float]:
        return partial(inner_product, model)

    def _weights(self, model: Array) -> Array:
        return model.reshape(*model.shape[:-1], self.outputs, self.features)

    # For the comparators' solvers. The scores are linear in the parameters, so none of these depends on the model.

    def hessian(self, features: Array, curvatures: Array) -> Array:
        """Summed over curvatures (..., samples, outputs, outputs). The last two axes hold it, row by row."""
        weighted = curvatures[..., None, :] * features[..., None, :, None]
        return weighted.reshape(*curvatures.shape[:-2], self.outputs * self.parameters).mT @ features

    def hessian_times(self, features: Array, curvatures: Array, sketch: Array) -> Array:
        """The Hessian's product with `sketch`, (parameters, k), without the Hessian. The last three axes hold it."""
        sketched = np.stack([features @ part for part in np.split(sketch, self.outputs)], axis=-2)
        return features.mT[..., None, :, :] @ (curvatures @ sketched).swapaxes(-3, -2)

    def for_each_parameter(self, values: Array) -> Array:
        return np.tile(values, self.outputs)
