"""What every family of models provides."""

from collections.abc import Callable, Iterator

import numpy as np

from dog_mpi.arrays import Array, Matrix
from dog_mpi.kernels import Scorer, definitions
from dog_mpi.learning.losses import Loss
from dog_mpi.learning.models.isolation import isolated


class ModelFamily:
    """A model is a flat vector of parameters. Its family says how that turns a row of features into scores.

    A new family defines `parameters`, `start`, `scores` and `pullback`. The last two take features of the shape
    (..., samples, features). Sparse features are no array, but `@` multiplies them by one, on either side.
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

    def pullback(self, model: Array, features: Matrix, slopes: Array) -> Array:
        """From slopes on the scores to the gradient on the parameters, summed over the samples: (..., parameters)."""
        raise NotImplementedError

    # The rest follows from those four. A family may have faster ways.

    def scorer(self, models: Array, loss: Loss, l2: float, batch: int, clip: float | None = None) -> Scorer:
        """What gives the round loop the losses and gradients of `models`, which has a row for each hosted node.

        With a `clip`, it must cut each sample's own gradient to that norm: the privacy guarantee rests on it.
        """
        return NodeByNodeScorer(self, models, isolated(loss) if clip else loss, l2, batch, clip)

    def scores_of_each(self, models: Array, features: Matrix) -> Array:
        """Of several models on the same samples: (..., samples, models, outputs)."""
        return np.stack([self.scores(model, features) for model in models], axis=-2)

    def row_scorer(self, model: Array) -> Callable[[Array], Array]:
        """A function from one row of features to its scores, which follows `model` as that changes in place."""
        return lambda row: self.scores(model, row[None])[0]


class NodeByNodeScorer(definitions.Scorer):
    """Serves any family. It shows it one node's real samples at a time, so that no sum depends on the other nodes."""

    def __init__(
        self, family: ModelFamily, models: Array, loss: Loss, l2: float, batch: int, clip: float | None
    ) -> None:
        super().__init__(models, loss, l2, family.outputs, batch, clip)
        self._family = family

    def _scores_at(self, points: Array, a: Array, counts: Array) -> Array:
        scores = np.zeros((*points.shape[:2], a.shape[1], self._family.outputs))
        for node, point, real in _with_samples(points, counts):
            scores[node, point, real] = self._family.scores(points[node, point], a[node, real])
        return scores

    def _pullback(self, points: Array, a: Array, counts: Array, slopes: Array) -> Array:
        gradient = np.zeros(points.shape)
        for node, point, real in _with_samples(points, counts):
            gradient[node, point] = self._family.pullback(points[node, point], a[node, real], slopes[node, point, real])
        return gradient

    def _clipped_pullback(self, points: Array, a: Array, counts: Array, slopes: Array, clip: float) -> Array:
        total = np.zeros(points.shape)
        for node, point, real in _with_samples(points, counts):
            for one in (slice(sample, sample + 1) for sample in range(real.stop)):
                gradient = self._family.pullback(points[node, point], a[node, one], slopes[node, point, one])
                if (norm := float(np.linalg.norm(gradient))) < np.inf:
                    total[node, point] += gradient * (clip / max(norm, clip))
        return total


def _with_samples(points: Array, counts: Array) -> Iterator[tuple[int, int, slice]]:
    """Each point of each node that has samples, and where those are."""
    for node, count in enumerate(counts.tolist()):
        yield from ((node, point, slice(count)) for point in range(points.shape[1] if count else 0))
