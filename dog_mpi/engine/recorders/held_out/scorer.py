"""Scores models on the held-out rows."""

import math
from typing import Final

import numpy as np

from dog_mpi.arrays import Array, Matrix
from dog_mpi.comm.sums.masked import PIECE_VALUES
from dog_mpi.data.dataset import HeldOut
from dog_mpi.data.streams.base import TILE_VALUES
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.kernels import squared_norms

TILE_ROWS = 1 << 12
MEAN_MODEL: Final = None  # In the place of a hosted node's row.


class HeldOutScorer:
    """A model's *sums* are its loss with the penalty, as in training, its quality, and the number of rows.

    Each model is scored by itself, since a product with several would round by how many its rank hosts.
    """

    def __init__(self, run: Run, held_out: HeldOut) -> None:
        self._run, self._held_out, self._mean = run, held_out, np.empty((1, 0))
        self._mean_buffers = np.empty(0)
        self.names = "loss", run.loss.quality_name

    def of_nodes(self) -> Array:
        """The sums of each hosted node's model. A liar has no rows. It sends nothing."""
        rows = range(len(self._run.hosting.nodes))
        if self._held_out.is_common:
            return self._run.honest.zeroed(self._sums(list(rows), 0))
        return self._run.honest.zeroed(np.vstack([self._sums([row], row) for row in rows]))

    def of_mean_model(self) -> Array:
        """On rank 0: its sums over all rows. All ranks call it together."""
        run, rows = self._run, range(len(self._run.hosting.nodes))
        self._average_models()
        if not self._held_out.is_common:
            own = np.vstack([self._sums([MEAN_MODEL], row) for row in rows])
            sums = run.masked.rows_on_root(run.honest.zeroed(own))
        else:
            sums = self._sums([MEAN_MODEL], 0)[0] if run.team.is_root else np.empty(0)
        self._mean = np.empty((1, 0))
        return sums

    def _average_models(self) -> None:
        """On the ranks that score the mean model. It goes in pieces, since a sum or a broadcast makes copies."""
        run, is_shared = self._run, not self._held_out.is_common
        self._mean = np.empty((1, run.family.parameters if is_shared or run.team.is_root else 0))
        for first in range(0, run.family.parameters, PIECE_VALUES):
            piece = slice(first, first + PIECE_VALUES)
            mean = (
                run.masked.rows_on_root(run.honest.zeroed(run.loop.models.current(parameters=piece))) / run.honest.count
            )
            self._mean[0, piece] = run.team.broadcast(mean) if is_shared else mean
        if run.loop.buffers.size:
            mean = run.masked.rows_on_root(run.honest.zeroed(run.loop.buffers)) / run.honest.count
            self._mean_buffers = run.team.broadcast(mean) if is_shared else mean

    def _model(self, row: int | None) -> Array:
        """(1, parameters)"""
        return self._mean if row is MEAN_MODEL else self._run.loop.models.current(slice(row, row + 1))

    def _scores(self, row: int | None, features: Matrix) -> Array:
        """(1, samples, outputs), by the model of the hosted node in this row, or by the mean model."""
        buffers = self._mean_buffers if row is MEAN_MODEL else self._run.loop.buffers[row]
        return self._run.family.scores(self._model(row)[0], features, buffers)

    def _sums(self, rows: list[int | None], owner: int) -> Array:
        """For each of these models, on the held-out rows of the stream's node `owner`."""
        stream, most, loss = self._held_out.stream, self._held_out.rows, self._run.loss
        is_sparse = stream.has_sparse_tiles and self._run.family.takes_sparse_rows
        span = TILE_ROWS if is_sparse else min(TILE_ROWS, max(1, TILE_VALUES // stream.width))
        read = stream.tile if is_sparse else stream.read_rounds
        sums = np.zeros((len(rows), 3))
        with np.errstate(all="ignore"):
            for first in range(0, most, span):
                tile = read(first, min(span, most - first), slice(owner, owner + 1))
                if not (count := int(tile.counts[0])):
                    break
                for own, row in zip(sums, rows, strict=True):
                    scores, labels = self._scores(row, tile.features)[:, :count], tile.labels[:, :count]
                    # A NaN would pass for a vote for the first class.
                    quality = math.nan if np.isnan(scores).any() else loss.quality(scores, labels).sum()
                    own += loss.value(scores, labels).sum(), quality, count
            norms = np.concatenate([squared_norms(self._model(row)) for row in rows])
            sums[:, 0] += sums[:, 2] * self._run.config.loss.l2 / 2 * norms
        return sums


def per_row(sums: Array) -> Array:
    """The mean loss and quality. They are NaN without rows, as at a site whose own file has none."""
    return sums[..., :2] / np.where(sums[..., 2:] > 0, sums[..., 2:], math.nan)


def over_nodes(name: str, scores: Array, rows: Array) -> tuple[float, float]:
    """The mean and the worst score of the nodes that have rows. The order of the nodes changes no bit of them."""
    if not len(scores := np.sort(scores[rows > 0])):
        return math.nan, math.nan
    return float(scores.mean()), float(scores.min() if name == "accuracy" else scores.max())
