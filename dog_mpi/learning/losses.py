"""Losses, as functions of a model's scores. The L2 penalty is added by whoever uses them.

`scores` has the shape (..., outputs) and `labels` the shape (...).
"""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.plugins import PluginKind, subclass
from dog_mpi.config.schema import LossKeys
from dog_mpi.errors import InputError
from dog_mpi.support.plugins import is_plugin


class Loss:
    """A loss of your own needs `value` and `slope`; with `curvature` it also gets dynamic regret."""

    # "binary": labels are -1 and +1. "classes": they are 0, 1, ..., with a score for each. "numbers": as they are.
    labels = "binary"
    # An upper bound on the curvature, for the smoothness in the paper's bound.
    max_curvature: float | None = None

    @property
    def quality_name(self) -> str:
        return "mean_squared_error" if self.labels == "numbers" else "accuracy"

    def value(self, scores: Array, labels: Array) -> Array:
        """The loss of each sample: shape (...)."""
        raise NotImplementedError

    def slope(self, scores: Array, labels: Array) -> Array:
        """Its derivative by the scores: shape (..., outputs)."""
        raise NotImplementedError

    def curvature(self, scores: Array, labels: Array) -> Array:
        """Its second derivative: shape (..., outputs, outputs)."""
        raise NotImplementedError

    def predict(self, scores: Array) -> Array:
        if self.labels == "classes":
            return scores.argmax(axis=-1)
        return np.where(scores[..., 0] > 0, 1.0, -1.0) if self.labels == "binary" else scores[..., 0]

    def probabilities(self, scores: Array) -> Array:
        """Of each class: shape (..., classes). For labels of -1 and +1, in that order."""
        return np.exp(_log_shares(scores if self.labels == "classes" else scores * [0, 1]))

    def quality(self, scores: Array, labels: Array) -> Array:
        predictions = self.predict(scores)
        return (predictions - labels) ** 2 if self.labels == "numbers" else predictions == labels

    @property
    def has_curvature(self) -> bool:
        return type(self).curvature is not Loss.curvature


class Logistic(Loss):
    """log(1 + exp(-y s))"""

    max_curvature = 0.25

    def value(self, scores: Array, labels: Array) -> Array:
        margins = labels * scores[..., 0]
        return np.log1p(np.exp(-np.abs(margins))) + np.maximum(-margins, 0)

    def slope(self, scores: Array, labels: Array) -> Array:
        margins = labels * scores[..., 0]
        return (-labels * np.exp(-np.maximum(margins, 0)) / (1 + np.exp(-np.abs(margins))))[..., None]

    def curvature(self, scores: Array, labels: Array) -> Array:
        decay = np.exp(-np.abs(scores))
        return (decay / (1 + decay) ** 2)[..., None]


class Squared(Loss):
    """(s - y)^2 / 2"""

    labels = "numbers"
    max_curvature = 1.0

    def value(self, scores: Array, labels: Array) -> Array:
        return (scores[..., 0] - labels) ** 2 / 2

    def slope(self, scores: Array, labels: Array) -> Array:
        return scores - labels[..., None]

    def curvature(self, scores: Array, labels: Array) -> Array:
        return np.ones((*scores.shape, 1))


class Softmax(Loss):
    """log(sum_k exp(s_k)) - s_y"""

    labels = "classes"
    max_curvature = 0.5

    def value(self, scores: Array, labels: Array) -> Array:
        return -np.take_along_axis(_log_shares(scores), labels.astype(int)[..., None], axis=-1)[..., 0]

    def slope(self, scores: Array, labels: Array) -> Array:
        return np.exp(_log_shares(scores)) - (labels[..., None] == np.arange(scores.shape[-1]))

    def curvature(self, scores: Array, labels: Array) -> Array:
        shares = np.exp(_log_shares(scores))
        return shares[..., None] * (np.eye(scores.shape[-1]) - shares[..., None, :])


def _log_shares(scores: Array) -> Array:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


LOSSES = {"logistic": Logistic, "squared": Squared, "softmax": Softmax}
LOSS = PluginKind("loss.name", subclass(Loss, "value", "slope"), LOSSES)


def class_indices(targets: Array, kind: str) -> Array:
    """Each target's class, counted from 0. Binary targets are -1 and +1."""
    return (targets > 0 if kind == "binary" else targets).astype(int)


class Weighted(Loss):
    """A loss times the weight of each sample's class. For two classes, the negative one's weight comes first."""

    def __init__(self, plain: Loss, weights: Array) -> None:
        self.plain, self.weights, self.labels = plain, weights, plain.labels
        self.max_curvature = plain.max_curvature and plain.max_curvature * float(weights.max())

    def _of(self, labels: Array) -> Array:
        return self.weights[class_indices(labels, self.labels)]

    def value(self, scores: Array, labels: Array) -> Array:
        return self._of(labels) * self.plain.value(scores, labels)

    def slope(self, scores: Array, labels: Array) -> Array:
        return self._of(labels)[..., None] * self.plain.slope(scores, labels)

    def curvature(self, scores: Array, labels: Array) -> Array:
        return self._of(labels)[..., None, None] * self.plain.curvature(scores, labels)

    def predict(self, scores: Array) -> Array:
        return self.plain.predict(scores)

    def probabilities(self, scores: Array) -> Array:
        return self.plain.probabilities(scores)

    def quality(self, scores: Array, labels: Array) -> Array:
        return self.plain.quality(scores, labels)

    @property
    def quality_name(self) -> str:
        return self.plain.quality_name

    @property
    def has_curvature(self) -> bool:
        return self.plain.has_curvature


def kernel_name(loss: Loss) -> str | None:
    plain = loss.plain if isinstance(loss, Weighted) else loss
    return next((name for name, kind in LOSSES.items() if type(plain) is kind), None)


def make_loss(keys: LossKeys) -> Loss:
    loss: Loss = LOSS.build(keys.name, keys.options)
    if is_plugin(keys.name) and loss.labels != "classes":  # Whose number is not known yet.
        _check_shapes(loss, keys.name)
    return loss


def _check_shapes(loss: Loss, name: str) -> None:
    """Broadcasting would hide a wrong shape until it gave a wrong number."""
    scores, labels = np.zeros((2, 2, 1)), np.ones((2, 2))
    for method, expected in ((loss.value, labels.shape), (loss.slope, scores.shape)):
        if (shape := np.shape(method(scores, labels))) != expected:
            raise InputError(
                f"{name}.{method.__name__} must give the shape {expected} for scores of shape {scores.shape} "
                f"and labels of shape {labels.shape}, not {shape}"
            )
