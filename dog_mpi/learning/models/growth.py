"""Gives a built-in family's models further features and classes, and leaves their predictions as they were."""

from itertools import pairwise

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import ModelKeys
from dog_mpi.data.columns.growth import Growth
from dog_mpi.learning.models.base import InitialValues, ModelFamily


def grown_models(models: Array, growth: Growth, keys: ModelKeys, earlier: ModelFamily) -> Array:
    """From a row for each of the earlier family's models. A new feature has the weight 0."""
    count, hidden = len(models), keys.hidden if keys.name == "mlp" else []
    shapes = [(after, before) for before, after in pairwise([earlier.inputs, *hidden, earlier.outputs])]
    if keys.name == "mlp":
        shapes = [shape for weights in shapes for shape in (weights, (weights[0], 1))]  # With each layer's biases.
    parts = np.split(models, np.cumsum(np.prod(shapes, axis=1))[:-1], axis=1)
    parts = [part.reshape(count, *shape) for part, shape in zip(parts, shapes, strict=True)]
    if keys.name != "fourier":  # Whose features enter through its frozen values.
        parts[0] = growth.widened(parts[0])
    last = -2 if keys.name == "mlp" else -1
    if growth.classes:
        parts[last:] = [_with_new_classes(part, growth) for part in parts[last:]]
    return np.hstack([part.reshape(count, part.shape[1] * part.shape[2]) for part in parts])


def _with_new_classes(weights: Array, growth: Growth) -> Array:
    """Of the shape (models, outputs, inputs). A new class's score is the mean of the others', so it never leads."""
    if growth.positive is not None:  # The softmax of s / 2 and -s / 2 is the logistic function of s.
        weights = weights * np.where(np.arange(2) == growth.positive, 0.5, -0.5)[:, None]
    return np.concatenate([weights, weights.mean(axis=1, keepdims=True)], axis=1)[:, growth.classes]


def grown_values(growth: Growth, keys: ModelKeys, earlier: ModelFamily, family: ModelFamily) -> InitialValues:
    """The earlier family's initial values, for the present one."""
    values = earlier.initial._replace(parameters=grown_models(earlier.start()[None], growth, keys, earlier)[0])
    if keys.name != "fourier" or not growth.inserted:
        return values
    # After the row of phases comes a row of frequencies for each feature, and a new one's are drawn afresh.
    kept, drawn = (one.initial.frozen.reshape(-1, keys.features) for one in (earlier, family))
    places = 1 + np.array(growth.inserted)
    new = drawn[places + np.arange(len(places))] * np.array(growth.was_zero)[:, None]
    return values._replace(frozen=np.insert(kept, places, new, axis=0).ravel())
