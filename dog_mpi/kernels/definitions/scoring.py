"""A linear model's losses and gradients on a round's samples. For a loss of the user's own, this is also what runs."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from dog_mpi.arrays import Array, SparseRows, first_places, joined_ranges, rows_at

PADDED_SAMPLES = 8  # Batches up to this size are all padded to one.
UNDERFLOW_BOUND = 1e-290  # More than a sum of squares can lose by underflow.


class Samples(Protocol):
    """The `Samples` or `SparseSamples` of data/samples.py."""

    @property
    def features(self) -> Array | SparseRows: ...

    labels: Array
    counts: Array
    bounds: Array | None


class LossFunction(Protocol):
    """A `Loss` of learning/losses.py."""

    def value(self, scores: Array, labels: Array) -> Array: ...
    def slope(self, scores: Array, labels: Array) -> Array: ...
    def quality(self, scores: Array, labels: Array) -> Array: ...


class FactoredGradient:
    """A round's gradient that has not been written out. Only `descend` and a channel's `mix` can use it.

    The gradient of a linear model is slope * sample + l2 * model. Kept as these factors, it saves a pass over the
    model, and on sparse samples a step costs only their non-zeros.
    """

    def __init__(self, gradient: Array) -> None:
        self._gradient = gradient


def written_out(gradient: Array | FactoredGradient) -> Array:
    return gradient._gradient if isinstance(gradient, FactoredGradient) else gradient


def score_losses(
    slopes: Array,
    factor: float,
    scores: Array,
    labels: Array,
    loss: LossFunction,
    kernel: str | None,
    class_weights: Array | None,
) -> tuple[float, float]:
    """The summed loss and quality of (samples, outputs) scores. Their slopes, times the factor, go into `slopes`.

    The compiled form cannot call `loss`, and goes by the name of its `kernel` and its `class_weights`.
    """
    scores, labels = scores[None], labels[None]  # A loss is always shown an axis of nodes.
    slopes[:] = factor * loss.slope(scores, labels)[0]
    return float(loss.value(scores, labels).sum()), float(loss.quality(scores, labels).sum())


def inner_product(first: Array, second: Array) -> float:
    """Of two vectors. The compiled form calls NumPy's own loop, and so rounds as this does."""
    return float(first.dot(second))


class Scorer:
    """Scores the hosted nodes' models on a round's samples, and leaves the gradient in `gradient`.

    A node's loss in a round is the sum over its samples, each with the penalty; its gradient is their mean. With a
    `clip`, each sample's gradient is first cut to that norm, with its weights and without the penalty. A gradient
    that is not finite, or too large for its norm to be computed, then counts as 0.

    On sparse samples, `descend` may leave the penalty's decay in `scales`: a model is then its scale times its row of
    `models`, and `squares` holds each row's squared norm.
    """

    can_factor = False  # Whether `score_factored` may be called on the loaded samples.
    steps_sparsely = False  # Whether `descend` along `factored` costs only the non-zeros of sparse samples.
    scored_index = -1  # What `score` was last given.

    def __init__(
        self,
        models: Array,
        loss: LossFunction,
        l2: float,
        outputs: int,
        batch: int,
        clip: float | None,
        kernel: str | None = None,
        class_weights: Array | None = None,
    ) -> None:
        """The compiled scorer cannot call `loss`, and goes by the name of its `kernel` and its `class_weights`."""
        self._models, self._loss, self._l2 = models, loss, l2
        self._outputs, self._batch, self._clip = outputs, batch, clip
        self.gradient = np.zeros_like(models)
        self.factored = FactoredGradient(self.gradient)
        self.scales, self.squares = np.ones(len(models)), np.zeros(len(models))
        self._weight = 1.0

    def weigh(self, weight: float) -> None:
        """From now on, multiply each sample's loss by this, as by its class's weight. The penalty stays as it is."""
        self._weight = weight

    def load(self, samples: Samples, losses: Array, qualities: Array, scores: Array) -> None:
        """Take some rounds' samples, and the arrays to fill: (rounds, nodes) twice, and each sample's scores."""
        self._loaded, self._losses, self._qualities, self._scores = samples, losses, qualities, scores
        self._firsts, last = first_places(samples.labels, samples.counts), samples.labels.size - 1
        self._lasts = np.minimum(self._firsts + np.maximum(samples.counts, 1) - 1, last)  # Padding repeats these.

    def score(self, index: int) -> None:
        """Score the round that has this place among those loaded."""
        self.scored_index = index
        labels, all_scores = self._loaded.labels.ravel(), self._scores.reshape(-1, self._outputs)
        for nodes, places, real in self._batches(index):
            scores, losses, gradient = self._at(self._models[nodes, None], nodes, places, real)
            self._losses[index, nodes], self.gradient[nodes] = losses[:, 0], gradient[:, 0]
            qualities = self._loss.quality(scores[:, 0], labels[places])
            self._qualities[index, nodes] = np.where(real, qualities, 0).sum(axis=1)
            all_scores[places[real]] = scores[:, 0][real]

    def score_factored(self, index: int) -> None:
        """Like `score`, but only `factored` is sure to hold the gradient."""
        self.score(index)

    def evaluate(self, index: int, points: Array, losses: Array, gradient: Array) -> None:
        """The mean loss and its gradient at other points: (nodes, parameters) or (nodes, points, parameters)."""
        for nodes, places, real in self._batches(index):
            own = points[nodes]
            _, sums, found = self._at(own.reshape(len(own), -1, self._models.shape[1]), nodes, places, real)
            losses[nodes] = (sums / np.maximum(real.sum(axis=1), 1)[:, None]).reshape(own.shape[:-1])
            gradient[nodes] = found.reshape(own.shape)

    def losses_at(self, index: int, points: Array, starts: Array) -> Array:
        """The mean loss at each row of `points`. Node i has those from starts[i] to starts[i + 1], if any."""
        losses, counts = np.zeros(len(points)), np.diff(starts)
        for nodes, places, real in self._batches(index):
            rows, own = joined_ranges(starts[:-1][nodes], counts[nodes]), np.repeat(np.arange(len(real)), counts[nodes])
            if len(rows):
                _, sums, _ = self._at(points[rows, None], np.arange(len(counts))[nodes][own], places[own], real[own])
                losses[rows] = sums[:, 0] / np.maximum(real.sum(axis=1), 1)[own]
        return losses

    def apply_scales(self) -> None:
        """Make `models` the models themselves, and measure their norms afresh."""
        self._models *= self.scales[:, None]
        self.scales[:], self.squares[:] = 1, np.einsum("nj,nj->n", self._models, self._models)

    def _batches(self, index: int) -> Iterator[tuple[Array | slice, Array, Array]]:
        """Some nodes at a time: their samples in the round, as places among all loaded, and which of those are real.

        Nodes with about as many samples go together, so that a large batch pads no small one.
        """
        loaded = self._loaded
        first, end = (
            np.minimum(at * self._batch, loaded.counts) if loaded.bounds is None else loaded.bounds[:, at]
            for at in (index, index + 1)
        )
        sizes, groups = end - first, list[Array | slice]([slice(None)])
        if loaded.bounds is not None and sizes.max() > PADDED_SAMPLES:
            orders = np.frexp(np.maximum(sizes, PADDED_SAMPLES))[1]
            groups = [np.flatnonzero(orders == order) for order in np.unique(orders)]
        for nodes in groups:
            later = np.arange(max(1, sizes[nodes].max()))
            places = (self._firsts + first)[nodes, None] + later
            yield nodes, np.minimum(places, self._lasts[nodes, None]), later < sizes[nodes, None]

    def _at(self, points: Array, nodes: Array | slice, places: Array, real: Array) -> tuple[Array, Array, Array]:
        """The scores, summed losses and gradients at these nodes' (nodes, points, parameters).

        `a` is (nodes, samples, features), and the scores are (nodes, points, samples, outputs). Unlike a matrix
        product, einsum adds in an order that padding does not change.
        """
        a = rows_at(self._loaded.features, np.arange(len(self._models))[nodes, None], places)
        samples, real = real.sum(axis=1)[:, None], real[:, None]
        scores = np.einsum("nsj,npkj->npsk", a, points.reshape(*points.shape[:2], self._outputs, -1))
        y = np.broadcast_to(self._loaded.labels.ravel()[places][:, None], scores.shape[:3])
        flat = scores.reshape(-1, *scores.shape[2:]), y.reshape(-1, y.shape[2])
        values, slopes = self._loss.value(*flat).reshape(y.shape), self._loss.slope(*flat).reshape(scores.shape)
        if self._weight != 1:
            values, slopes = self._weight * values, self._weight * slopes
        slopes, divisors = np.where(real[..., None], slopes, 0), np.maximum(samples, 1)[..., None]
        losses = np.where(real, values, 0).cumsum(axis=2)[..., -1] + samples * (self._l2 / 2 * (points**2).sum(axis=2))
        if self._clip:
            gradient = _clipped_pullback(a, slopes, self._clip) / divisors
        else:
            gradient = _pullback(a, slopes / divisors[..., None])
        return scores, losses, gradient + self._l2 * (samples > 0)[..., None] * points


def _pullback(a: Array, slopes: Array) -> Array:
    """From slopes on the scores to the gradient at each point, summed over the samples."""
    return np.einsum("npsk,nsj->npkj", slopes, a).reshape(*slopes.shape[:2], -1)


def _clipped_pullback(a: Array, slopes: Array, clip: float) -> Array:
    """Like `_pullback`, with each sample's own gradient cut to the norm `clip`."""
    norms = (_norm_bounds(slopes) * _norm_bounds(a)[:, None])[..., None]
    slopes = np.where(norms <= clip, slopes, np.where(norms < np.inf, slopes / norms * clip, 0))
    return _pullback(np.where(np.isfinite(a), a, 0), slopes)  # 0 times infinity is not 0.


def _norm_bounds(rows: Array) -> Array:
    """The norms along the last axis, but never too small."""
    return np.sqrt((rows**2).sum(axis=-1) + UNDERFLOW_BOUND)
