"""Scores models on the held-out rows."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from dog_mpi.arrays import Array, Matrix
from dog_mpi.data.dataset import HeldOut
from dog_mpi.data.streams.base import TILE_VALUES
from dog_mpi.engine.recorders.base import ratio
from dog_mpi.engine.recorders.mean_model import mean_model
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.setup.coverage import FEWEST_SAMPLES
from dog_mpi.kernels import squared_norms

TILE_ROWS = 1 << 12
# Gives a model's parameters and buffers. They may be a copy, so only one model is asked for at a time.
ModelSource = Callable[[], tuple[Array, Array]]


class HeldOutScorer:
    """A model's *sums* are its loss with the penalty, as in training, its quality, and the number of rows.

    Each model is scored by itself, since a product with several would round by how many its rank hosts.
    """

    def __init__(self, run: Run, held_out: HeldOut) -> None:
        self._run, self._held_out = run, held_out
        self.names = "loss", run.loss.quality_name
        self._has_enough = np.ones(len(run.hosting.nodes), dtype=bool)
        if held_out.per_node and not run.config.regret.allow_disclosure:
            self._has_enough = held_out.stream.samples_until(np.array([held_out.rows]))[:, 0] >= FEWEST_SAMPLES

    def of_nodes(self) -> Array:
        """The sums of each hosted node's model. It sends nothing."""
        models = [partial(self._hosted_model, row) for row in range(len(self._run.hosting.nodes))]
        if self._held_out.is_common:
            return self._told(self._sums(models, 0))
        return self._told(np.vstack([self._sums([model], row) for row, model in enumerate(models)]))

    def of_mean_model(self) -> Array:
        """On rank 0: its sums over all rows. All ranks call it together."""
        run, mean = self._run, mean_model(self._run, on_all_ranks=not self._held_out.is_common)
        if self._held_out.is_common:
            return self._sums([lambda: mean], 0)[0] if run.team.is_root else np.empty(0)
        own = np.vstack([self._sums([lambda: mean], row) for row in range(len(run.hosting.nodes))])
        return run.masked.rows_on_root(self._told(own))

    def _told(self, sums: Array) -> Array:
        """A node that is not covered counts as one without rows, and so does a site that has only a few."""
        return np.where((self._run.covered.flags & self._has_enough)[:, None], sums, 0)

    def _hosted_model(self, row: int) -> tuple[Array, Array]:
        return self._run.loop.models.current(slice(row, row + 1))[0], self._run.loop.buffers[row]

    def _scores(self, model: ModelSource, features: Matrix) -> Array:
        parameters, buffers = model()
        return self._run.family.scores(parameters, features, buffers)

    def _sums(self, models: Sequence[ModelSource], owner: int) -> Array:
        """For each of these models, on the held-out rows of the stream's node `owner`."""
        stream, most, loss = self._held_out.stream, self._held_out.rows, self._run.loss
        is_sparse = stream.has_sparse_tiles and self._run.family.takes_sparse_rows
        span = TILE_ROWS if is_sparse else min(TILE_ROWS, max(1, TILE_VALUES // stream.width))
        read = stream.tile if is_sparse else stream.read_rounds
        sums = np.zeros((len(models), 3))
        with np.errstate(all="ignore"):
            for first in range(0, most, span):
                tile = read(first, min(span, most - first), slice(owner, owner + 1))
                if not (count := int(tile.counts[0])):
                    break
                # The padding, by which a score would be rounded, depends on the other nodes of the rank.
                features, labels = tile.features if is_sparse else tile.features[:, :count], tile.labels[:, :count]
                for own, model in zip(sums, models, strict=True):
                    scores = self._scores(model, features)
                    # A NaN would pass for a vote for the first class.
                    quality = math.nan if np.isnan(scores).any() else loss.quality(scores, labels).sum()
                    own += loss.value(scores, labels).sum(), quality, count
            norms = np.concatenate([squared_norms(model()[0][None]) for model in models])
            sums[:, 0] += sums[:, 2] * self._run.config.loss.l2 / 2 * norms
        return sums


def per_row(sums: Array) -> Array:
    """The mean loss and quality. They are NaN without rows, as at a site whose own file has none."""
    return ratio(sums[..., :2], sums[..., 2:])


def over_nodes(name: str, scores: Array, rows: Array) -> tuple[float, float]:
    """The mean and the worst score of the nodes that have rows. The order of the nodes changes no bit of them."""
    if not len(scores := np.sort(scores[rows > 0])):
        return math.nan, math.nan
    return float(scores.mean()), float(scores.min() if name == "accuracy" else scores.max())
