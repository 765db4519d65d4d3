"""What all neural models share: they are scored one node at a time, by a forward and a backward pass."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.samples import Samples, round_bounds
from dog_mpi.kernels import Scorer, add_penalty, definitions, score_losses, squared_norms
from dog_mpi.learning.losses import Loss, Weighted, kernel_name
from dog_mpi.learning.models.base import HostedNodes, ModelFamily, keyed_uniform
from dog_mpi.learning.models.isolation import isolated
from dog_mpi.support.memory import keep_freed_memory

TRIAL_ROWS = 3  # On which a user's model is tried before the first round.
WIDE_ROWS, WIDE_LIMIT = 16, 8  # Further rows for the reference scores, and the size of their values.

# From slopes on the scores to the gradient on the parameters, summed over the samples, in consecutive parts.
# Its second array is as long as a model. It may write the gradient there, and give that array as the only part.
Pullback = Callable[[Array, Array], Sequence[Array]]


class NeuralFamily(ModelFamily):
    """A new one sets `parameters` and `layout`, and defines `initial` and `forward`."""

    cheap_batch = 8  # Thanks to products of matrices.
    last_width = 100  # Of its last hidden layer, or a guess.
    rows_at_once = 256  # Outside the rounds. The hidden layers' values may be far larger than the features.

    def sharpness(self, squares: Any, label: Any) -> Any:
        """That of one hidden layer: the first two terms as it starts, and the last once it has grown to the labels."""
        squares = squares + 1  # For the biases.
        return squares + squares * self.last_width / (6 * (self.features + 1)) + 2 * label * squares**0.5

    def forward(self, model: Array, rows: Array, buffers: Array, key: tuple[int, ...]) -> tuple[Array, Pullback]:
        """The scores of (samples, features) in training. It updates `buffers`, and `key` seeds what is random."""
        raise NotImplementedError

    def as_left(self, model: Array) -> Array:
        """The model as the last `forward` left it: the same array, unless that changed a parameter."""
        return model

    def predict(self, model: Array, rows: Array, buffers: Array) -> Array:
        """The scores outside training, where nothing is random and the buffers are only read."""
        return self.forward(model, rows, buffers, ())[0]

    def scores(self, model: Array, features: Array, buffers: Array | None = None) -> Array:
        rows, buffers = features.reshape(-1, self.features), self.initial.buffers if buffers is None else buffers
        scores = np.empty((len(rows), self.outputs))
        for first in range(0, len(rows), size := self.rows_at_once):
            scores[first : first + size] = self.predict(model, rows[first : first + size], buffers)
        return scores.reshape(*features.shape[:-1], self.outputs)

    def scores_of_nodes(self, model: Array, features: Array, counts: Array, buffers: Array | None = None) -> Array:
        """A row's score is rounded by the size of its batch, so no batch holds padding or several nodes' rows."""
        scores, model = np.zeros((*features.shape[:-1], self.outputs)), model.astype(self.row_type, copy=False)
        for place, count in np.ndenumerate(counts):
            own_buffers = None if buffers is None else buffers[place[1:]]
            scores[place][:count] = self.scores(model[place[1:]], features[place][:count], own_buffers)
        return scores

    def gradients_of_nodes(self, model: Array, features: Array, counts: Array, slopes: Array) -> Array:
        gradients, part = np.zeros((len(counts), self.parameters)), np.empty(self.parameters)
        for node, count in enumerate(counts.tolist()):
            for first in range(0, count, self.rows_at_once):
                rows = slice(first, min(first + self.rows_at_once, count))
                _, pullback = self.forward(model, features[node, rows], self.initial.buffers.copy(), ())
                gradients[node] += np.concatenate(pullback(slopes[node, rows], part), axis=None)
        return gradients

    def trial_model(self) -> Array:
        """Near the start, which itself would not do for a trial, since its last layer may be 0."""
        model = keyed_uniform(1, self.parameters)
        model -= 0.5
        model *= 0.1
        model += self.start()
        return model.astype(self.row_type, copy=False)

    def reference_scores(self) -> Array:
        """The first rows lie between 0 and 1. The others show an edit such as a clamp, or one for negative values."""
        model, first = self.trial_model(), keyed_uniform(2, TRIAL_ROWS * self.features).reshape(TRIAL_ROWS, -1)
        wide = WIDE_LIMIT * (2 * keyed_uniform(4, WIDE_ROWS * self.features).reshape(WIDE_ROWS, -1) - 1)
        wide[:, self.id_features] = np.abs(wide[:, self.id_features])
        scores = np.full((TRIAL_ROWS + WIDE_ROWS, self.outputs), np.nan)
        for part, rows in zip(np.split(scores, [TRIAL_ROWS]), (first, wide), strict=True):
            with suppress(Exception), np.errstate(all="ignore"):  # A model may refuse what no run would give it.
                part[:] = self.predict(model, rows, self.initial.buffers)
        return scores

    def scorer(
        self, models: Array, loss: Loss, l2: float, batch: int, clip: float | None, hosted: HostedNodes
    ) -> Scorer:
        return NodeByNodeScorer(self, models, loss, l2, batch, clip, hosted)


class _Batch(NamedTuple):
    """One node's samples in a round."""

    node: int  # Its row among the hosted ones.
    rows: Array
    labels: Array
    scores: Array  # To be filled in.


class NodeByNodeScorer(definitions.Scorer):
    """It shows the model one node's real samples at a time, so that no sum depends on the other nodes."""

    keeps_changes = False  # Whether `score` keeps the changes that a forward pass makes to the parameters.

    def __init__(
        self,
        family: NeuralFamily,
        models: Array,
        loss: Loss,
        l2: float,
        batch: int,
        clip: float | None,
        hosted: HostedNodes,
    ) -> None:
        super().__init__(models, isolated(loss) if clip else loss, l2, family.outputs, batch, clip)
        self._family, self._hosted, self._nodes = family, hosted, hosted.nodes.tolist()
        self._kernel, self._class_weights = kernel_name(loss), loss.weights if isinstance(loss, Weighted) else None
        self._sample_gradient = np.empty(family.parameters if clip else 0)
        keep_freed_memory()

    def score(self, index: int) -> None:
        if not index:  # Not in `load`, since a Learner refills the samples that it loaded once.
            loaded = cast(Samples, self._loaded)
            bounds = self._firsts[:, None] + round_bounds(loaded, len(self._losses), self._batch)
            self._first_rows = bounds.T.tolist()  # For each round and node; the last entry is where the samples end.
            self._rows, self._labels = loaded.features.reshape(loaded.labels.size, -1), loaded.labels.ravel()
        self.scored_index, hosted = index, self._hosted
        for batch in self._node_batches(index, self._scores):
            node = batch.node
            buffers = hosted.buffers[node] if hosted.learns else hosted.buffers[node].copy()
            found = self._score_batch(self._models[node], batch, buffers, self.gradient[node], self.keeps_changes)
            self._losses[index, node], self._qualities[index, node] = found

    def evaluate(self, index: int, points: Array, losses: Array, gradient: Array) -> None:
        found = np.empty(points.shape[-1], points.dtype)
        for batch in self._node_batches(index, np.empty_like(self._scores)):
            for point in np.ndindex(points.shape[1:-1]):
                at, buffers = (batch.node, *point), self._hosted.buffers[batch.node].copy()
                loss, _ = self._score_batch(points[at], batch, buffers, found)
                losses[at], gradient[at] = loss / max(len(batch.rows), 1), found

    def losses_at(self, index: int, points: Array, starts: Array) -> Array:
        """By forward passes alone. All of a node's points meet the same dropout."""
        losses = np.zeros(len(points))
        for batch in self._node_batches(index, self._scores):
            for row in range(*starts[batch.node : batch.node + 2]) if len(batch.rows) else ():
                model, buffers = points[row], self._hosted.buffers[batch.node].copy()
                scores, _ = self._family.forward(model, batch.rows, buffers, self._key(batch))
                loss = self._losses_of(np.ascontiguousarray(scores, dtype=float), batch.labels, 1.0)[0]
                losses[row] = loss / len(batch.rows) + self._l2 / 2 * squared_norms(model[None])[0]
        return losses

    def _key(self, batch: _Batch) -> tuple[int, ...]:
        return self._hosted.seed, self._nodes[batch.node], self._hosted.clock.round

    def _node_batches(self, index: int, scores: Array) -> Iterator[_Batch]:
        scores = scores.reshape(len(self._labels), -1)
        for node, span in enumerate(map(slice, self._first_rows[index], self._first_rows[index + 1])):
            yield _Batch(node, self._rows[span], self._labels[span], scores[span])

    def _score_batch(
        self, model: Array, batch: _Batch, buffers: Array, gradient: Array, keeps_changes: bool = False
    ) -> tuple[float, float]:
        """The summed loss and quality. The gradient of the mean loss goes into `gradient`."""
        if not (count := len(batch.rows)):
            gradient[:] = 0
            return 0.0, 0.0
        key = self._key(batch)
        parts: Sequence[Array] = (gradient,)
        if self._clip:
            loss, quality = self._clipped(model, batch, buffers, key, gradient, self._clip)
        else:
            batch.scores[:], pullback = self._family.forward(model, batch.rows, buffers, key)
            loss, quality, slopes = self._losses_of(batch.scores, batch.labels, 1 / count)
            if self._hosted.learns:
                parts = pullback(slopes, gradient)
            given, model = model, self._family.as_left(model)
            if keeps_changes and model is not given:
                given[:] = model
        return loss + count * (self._l2 / 2 * add_penalty(gradient, parts, model, self._l2)), quality

    def _clipped(
        self, model: Array, batch: _Batch, buffers: Array, key: tuple[int, ...], gradient: Array, clip: float
    ) -> tuple[float, float]:
        """Each sample goes through the model alone, and leaves no trace in the buffers, so it moves no other's."""
        own, totals = self._sample_gradient, np.zeros(2)
        gradient[:] = 0
        for place in range(len(batch.rows)):
            one = slice(place, place + 1)
            batch.scores[one], pullback = self._family.forward(model, batch.rows[one], buffers.copy(), (*key, place))
            loss, quality, slopes = self._losses_of(batch.scores[one], batch.labels[one], 1.0)
            totals += loss, quality
            if not self._hosted.learns:
                continue
            np.concatenate(pullback(slopes, own), axis=None, out=own)
            if (norm := float(np.linalg.norm(own))) < np.inf:
                own *= clip / max(norm, clip) / len(batch.rows)
                gradient += own
        return totals[0], totals[1]

    def _losses_of(self, scores: Array, labels: Array, factor: float) -> tuple[float, float, Array]:
        """The summed loss and quality, and the slopes times the factor."""
        kernel, slopes = score_losses if self._kernel else definitions.score_losses, np.empty_like(scores)
        value, quality = kernel(
            slopes, factor * self._weight, scores, labels, self._loss, self._kernel, self._class_weights
        )
        return self._weight * value, quality, slopes
