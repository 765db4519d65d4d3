"""Keeps samples apart in a loss of the user's own, as the privacy guarantee needs."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.learning.losses import Loss, kernel_name


def isolated(loss: Loss) -> Loss:
    return loss if kernel_name(loss) else SampleBySample(loss)


class SampleBySample(Loss):
    """Shows a loss one sample at a time, and gives NaN for a sample on which its arithmetic fails.

    Clipping bounds only a sample's own gradient. Through something like `scores - scores.max()`, a huge sample would
    change the other samples' gradients too.
    """

    def __init__(self, loss: Loss) -> None:
        self._loss, self.labels = loss, loss.labels

    def value(self, scores: Array, labels: Array) -> Array:
        return _each(self._loss.value, scores, labels, labels.shape)

    def slope(self, scores: Array, labels: Array) -> Array:
        return _each(self._loss.slope, scores, labels, scores.shape)

    def quality(self, scores: Array, labels: Array) -> Array:
        return _each(self._loss.quality, scores, labels, labels.shape)


def _each(method: Callable[[Array, Array], Array], scores: Array, labels: Array, shape: tuple[int, ...]) -> Array:
    results = np.full(shape, np.nan)
    for place in np.ndindex(labels.shape):
        one = tuple(slice(at, at + 1) for at in place)
        with suppress(ArithmeticError):
            results[one] = method(scores[one], labels[one])
    return results
