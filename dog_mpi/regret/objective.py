"""The total loss of a comparator, as a function that rank 0 can minimise while no sample moves.

Each call is one pass over the data: rank 0 broadcasts the point, and gets masked sums back.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.masked import COMPACT, MaskedSum, Tally
from dog_mpi.comm.team import Team
from dog_mpi.data.stream import Block, Stream, Tile
from dog_mpi.errors import OutOfRangeError, StoppedError, on_every_rank
from dog_mpi.learning.losses import Loss

T = TypeVar("T")

MESSAGE_VALUES = 1 << 18
TERM_VALUES = 1 << 20


class Problem(NamedTuple):
    stream: Stream
    loss: Loss
    l2: float
    outputs: int
    nodes: int
    rounds: int
    batch: int

    @property
    def parameters(self) -> int:
        return self.outputs * self.stream.width


class Sums(NamedTuple):
    """With the penalty, except in `curvature`. Over all rounds, or with a first axis of rounds. NaN if too large."""

    loss: Any
    samples: Any
    gradient: Array
    curvature: Array


_ONLY_ON_ROOT = Sums(None, None, np.empty(0), np.empty(0))


def _on_all_ranks(method: Callable[..., T]) -> Callable[..., T]:
    """Rank 0's call makes the other ranks, which wait in `lead`, call the method too."""

    @wraps(method)
    def called(self: "Objective", *arguments: Any) -> T:
        if self._team.is_root:
            self._before_pass()
            self._team.broadcast((method.__name__, arguments))
        self.passes += 1
        with np.errstate(all="ignore"):
            return method(self, *arguments)

    return called


class Objective:
    def __init__(self, team: Team, masked: MaskedSum, problem: Problem, before_pass: Callable[[], None]) -> None:
        self._team, self._masked, self.problem, self._before_pass = team, masked, problem, before_pass
        self.passes = 0

    def lead(self, solve: Callable[[], T]) -> T | None:
        """Run `solve` on rank 0, and serve its passes elsewhere."""
        result, failure = None, None
        if self._team.is_root:
            try:
                result = solve()
            except (OutOfRangeError, StoppedError) as error:
                failure = error
            self._team.broadcast(None)
        else:
            while request := self._team.broadcast(None):
                getattr(self, request[0])(*request[1])
        if failure := self._team.broadcast(failure):
            raise on_every_rank(failure)
        return result

    @_on_all_ranks
    def at_model(self, model: Array, curvature: str | None) -> Sums:
        """Sums over all rounds for one model; the curvature may be the "hessian" or the features' "squares"."""
        p = self.problem
        extra = {"hessian": p.parameters**2, "squares": p.stream.width, None: 0}[curvature]
        tally = Tally(2 + p.parameters + extra)
        for tiles in p.stream.groups(p.rounds, tally.digits.shape[1]):
            tally.add(np.asarray(sum(self._node_sums(tile, model, curvature) for _, tile in tiles)))
        total = self._masked.on_root(tally)
        return self._with_penalty(total, model) if self._team.is_root else _ONLY_ON_ROOT

    def _node_sums(self, tile: Tile, model: Array, curvature: str | None) -> Array:
        loss, real = self.problem.loss, tile.real
        scores = tile.scores(model.reshape(self.problem.outputs, -1))
        slopes = np.where(real[..., None], loss.slope(scores, tile.labels), 0)
        parts = [
            np.where(real, loss.value(scores, tile.labels), 0).sum(axis=1),
            tile.counts,
            tile.weighted_sums(slopes),
        ]
        if curvature == "hessian":
            assert isinstance(tile, Block)
            parts.append(
                _hessians(tile.features, np.where(real[..., None, None], loss.curvature(scores, tile.labels), 0))
            )
        elif curvature == "squares":
            parts.append(tile.squares())
        return np.hstack([part.reshape(len(real), -1) for part in parts])

    @_on_all_ranks
    def along_path(self, path: Array, sketch: Array | None) -> Sums:
        """Each round's sums for its own model. The curvature is the round's Hessian, times `sketch` if given."""
        p = self.problem
        size = 2 + p.parameters * (1 + (p.parameters if sketch is None else sketch.shape[1]))
        span = max(1, MESSAGE_VALUES // max(size, p.batch * p.parameters))
        totals = np.empty((p.rounds if self._team.is_root else 0, size))
        for first in range(0, p.rounds, span):
            models = path[first : first + span]
            tally = Tally(len(models) * size, COMPACT)
            group = max(1, TERM_VALUES // (len(models) * max(size, p.batch * p.parameters)))
            for start in range(0, len(p.stream.nodes), group):
                block = p.stream.read_rounds(first, len(models), slice(start, start + group))
                tally.add(self._round_sums(block, models, sketch))
            totals[first : first + span] = self._masked.on_root(tally).reshape(-1, size)
        return self._with_penalty(totals, path) if self._team.is_root else _ONLY_ON_ROOT

    def _round_sums(self, block: Block, models: Array, sketch: Array | None) -> Array:
        p = self.problem
        shape = len(block.counts), len(models), p.batch
        features, labels, real = (
            block.features.reshape(*shape, -1),
            block.labels.reshape(shape),
            block.real.reshape(shape),
        )
        scores = features @ models.reshape(len(models), p.outputs, -1).mT
        slopes = np.where(real[..., None], p.loss.slope(scores, labels), 0)
        curvatures = np.where(real[..., None, None], p.loss.curvature(scores, labels), 0)
        if sketch is None:
            bends = _hessians(features, curvatures)
        else:
            probes = np.stack([features @ part for part in np.split(sketch, p.outputs)], axis=-2)
            bends = features.mT[:, :, None] @ (curvatures @ probes).swapaxes(2, 3)
        parts = [
            np.where(real, p.loss.value(scores, labels), 0).sum(axis=2),
            real.sum(axis=2),
            slopes.mT @ features,
            bends,
        ]
        return np.concatenate([part.reshape(*shape[:2], -1) for part in parts], axis=2)

    @_on_all_ranks
    def losses_up_to(self, model: Array, rounds: Array) -> Array:
        """One model's cumulative loss at each of the given rounds."""
        p = self.problem
        penalty, tally = p.l2 / 2 * (model @ model), Tally(len(rounds), COMPACT)
        for tiles in p.stream.groups(p.rounds, len(rounds)):
            terms = None
            for first, tile in tiles:
                values = p.loss.value(tile.scores(model.reshape(p.outputs, -1)), tile.labels) + penalty
                rows = np.searchsorted(rounds, first + np.arange(values.shape[1]) // p.batch + 1)
                used, starts = np.unique(rows, return_index=True)
                terms = np.zeros((len(values), len(rounds))) if terms is None else terms
                terms[:, used] += np.add.reduceat(np.where(tile.real, values, 0), starts, axis=1) if len(used) else 0
            tally.add(np.asarray(terms))
        return np.cumsum(self._masked.on_root(tally))

    def _with_penalty(self, totals: Array, models: Array) -> Sums:
        samples, end = totals[..., 1], 2 + self.problem.parameters
        weights = self.problem.l2 * samples
        loss = totals[..., 0] + weights / 2 * (models * models).sum(axis=-1)
        return Sums(loss, samples, totals[..., 2:end] + weights[..., None] * models, totals[..., end:])


def _hessians(features: Array, curvatures: Array) -> Array:
    """Summed over the samples: (..., samples, width) and (..., samples, k, k) give (..., k width k, width)."""
    *lead, samples, outputs, _ = curvatures.shape
    weighted = curvatures[..., None, :] * features[..., None, :, None]
    return weighted.reshape(*lead, samples, outputs**2 * features.shape[-1]).mT @ features
