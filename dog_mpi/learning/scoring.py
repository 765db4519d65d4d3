"""Scores the hosted nodes' models on a round's samples, and leaves the gradient."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.kernels import LogisticScorer
from dog_mpi.learning.losses import Logistic, Loss


class Scorer:
    """For any loss and batch, with LogisticScorer's interface.

    A node's loss in a round is the sum over its real samples, each with the penalty; its gradient is their mean.
    """

    def __init__(self, models: Array, gradient: Array, l2: float, loss: Loss, batch: int) -> None:
        self._models, self._gradient, self._l2, self._loss, self._batch = models, gradient, l2, loss, batch

    def load(self, features: Array, labels: Array, counts: Array, losses: Array, qualities: Array) -> None:
        self._samples = features, labels, counts
        self._losses, self._qualities = losses, qualities

    def score(self, index: int) -> None:
        features, labels, counts = self._samples
        batch = slice(index * self._batch, (index + 1) * self._batch)
        x, a, y = self._models, features[:, batch], labels[:, batch]
        real = np.arange(batch.start, batch.stop) < counts[:, None]
        samples = real.sum(axis=1)
        scores = a @ x.reshape(len(x), -1, a.shape[2]).mT
        penalties = self._l2 / 2 * (x * x).sum(axis=1)
        self._losses[index] = np.where(real, self._loss.value(scores, y), 0).sum(axis=1) + samples * penalties
        self._qualities[index] = np.where(real, self._loss.quality(scores, y), 0).sum(axis=1)
        slopes = np.where(real[:, :, None], self._loss.slope(scores, y), 0) / np.maximum(samples, 1)[:, None, None]
        self._gradient[:] = (slopes.mT @ a).reshape(x.shape) + self._l2 * (samples > 0)[:, None] * x


def make_scorer(models: Array, gradient: Array, l2: float, loss: Loss, batch: int) -> Scorer | LogisticScorer:
    if type(loss) is Logistic and batch == 1:
        return LogisticScorer(models, gradient, l2)
    return Scorer(models, gradient, l2, loss, batch)
