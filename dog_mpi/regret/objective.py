"""The total loss of a comparator, as a function that rank 0 can minimise while no sample moves.

Each call is one pass over the data: rank 0 broadcasts the point, and gets masked sums back.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from itertools import takewhile
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np

from dog_mpi.arrays import Array, isolating_slices
from dog_mpi.comm.sums.masked import COMPACT, Format, MaskedSum, Tally
from dog_mpi.comm.team import Team
from dog_mpi.data.samples import Samples, Tile, round_bounds
from dog_mpi.data.streams.base import BURST_FACTOR, Stream
from dog_mpi.errors import InputError, JobError, StoppedError, on_every_rank
from dog_mpi.learning.domains import Domain
from dog_mpi.learning.losses import Loss
from dog_mpi.learning.models.base import ModelFamily
from dog_mpi.learning.models.linear import Linear
from dog_mpi.regret.subsample import PaddedSamples, subsample
from dog_mpi.support.memory import keep_freed_memory

T = TypeVar("T")
Curvature = Literal["hessian", "squares"] | None

MESSAGE_VALUES = 1 << 18
TERM_VALUES = 1 << 20


class Problem(NamedTuple):
    stream: Stream
    loss: Loss
    l2: float
    family: ModelFamily  # If it is `Linear`, the solvers may use Hessians.
    nodes: int
    rounds: int
    domain: Domain | None

    @property
    def parameters(self) -> int:
        return self.family.parameters


class Supervisor(NamedTuple):
    wants_stop: Callable[[], bool]  # Each rank asks often.
    on_pass: Callable[[], None]


class Sums(NamedTuple):
    """With the penalty, except in `curvature`. Over all rounds, or with a first axis of rounds. NaN if too large."""

    loss: Array
    samples: Array
    gradient: Array
    curvature: Array
    loss_so_far: Array | None = None  # At the rounds that were asked for.


class _Gaps(NamedTuple):
    """The numbers of some rounds, for a broadcast. They are mostly evenly spaced, so their gaps take a few bytes."""

    compressed: bytes


def _packed(argument: Any) -> Any:
    are_rounds = isinstance(argument, np.ndarray) and argument.dtype == np.int64 and argument.ndim == 1
    return _Gaps(zlib.compress(np.diff(argument, prepend=0).tobytes())) if are_rounds else argument


def _unpacked(argument: Any) -> Any:
    is_packed = isinstance(argument, _Gaps)
    return np.frombuffer(zlib.decompress(argument.compressed), np.int64).cumsum() if is_packed else argument


def _on_all_ranks(method: Callable[..., T]) -> Callable[..., T]:
    """Rank 0's call makes the other ranks, which wait in `lead`, call the method too."""

    @wraps(method)
    def called(self: "Objective", *arguments: Any) -> T:
        if self._team.is_root:
            self._supervisor.on_pass()
            self._team.broadcast((method.__name__, tuple(map(_packed, arguments))))
        self.passes += 1
        with np.errstate(all="ignore"):
            result = method(self, *arguments)
        self._check_pass()
        return result

    return called


class Objective:
    def __init__(self, team: Team, masked: MaskedSum, problem: Problem, supervisor: Supervisor) -> None:
        self._team, self._masked, self._supervisor = team, masked, supervisor
        self.problem = problem._replace(stream=problem.stream.replay())
        self.passes = 0
        keep_freed_memory()

    def lead(self, solve: Callable[[], T]) -> T | None:
        """Run `solve` on rank 0, and serve its passes elsewhere."""
        result, failure = None, None
        if self._team.is_root:
            try:
                result = solve()
            except JobError as error:
                failure = error
            self._team.broadcast(None)
        else:
            while request := self._team.broadcast(None):
                getattr(self, request[0])(*map(_unpacked, request[1]))
        if failure := self._team.broadcast(failure):
            raise on_every_rank(failure)
        return result

    def check_stop(self) -> None:
        """For rank 0's long work between passes."""
        if self._supervisor.wants_stop():
            raise StoppedError

    def _until_stopped(self, items: Iterable[T]) -> Iterator[T]:
        return takewhile(lambda _: not self._supervisor.wants_stop(), items)

    def _check_pass(self) -> None:
        """A pass is void if any rank cut it short, or was given other samples than those that were played."""
        node = self.problem.stream.changed_node
        fault = self._team.largest(
            self.problem.nodes + 1 if self._supervisor.wants_stop() else 0 if node is None else node + 1
        )
        if self._team.is_root and fault > self.problem.nodes:
            raise StoppedError
        if self._team.is_root and fault:
            raise InputError(
                f"data.replayable is true, but node {fault - 1}'s stream gave other samples when called again"
            )

    @_on_all_ranks
    def at_model(self, model: Array, curvature: Curvature, rounds: Array | None = None) -> Sums:
        """Sums over all rounds for one model. With `rounds`, the pass also does the work of `losses_up_to`."""
        p, size, points = self.problem, self._term_size(curvature), 0 if rounds is None else len(rounds)
        tally, curve = Tally(size), Tally(points, COMPACT)
        for tiles in self._until_stopped(p.stream.groups(p.rounds, max(size, points))):
            sums = losses = None
            for span, tile in self._until_stopped(tiles):
                values, terms = self._node_sums(PaddedSamples(tile.features, tile.labels, tile.real), model, curvature)
                terms = np.hstack([terms, tile.squares()]) if curvature == "squares" else terms
                sums = terms if sums is None else sums + terms
                if rounds is not None:
                    losses = self._add_losses(losses, values, model, tile, span, rounds)
            for terms_so_far, subtotal in ((sums, tally), (losses, curve)):
                if terms_so_far is not None:
                    subtotal.add(terms_so_far)
        total, so_far = self._masked.on_root(tally), np.cumsum(self._masked.on_root(curve)) if points else None
        return self._with_penalty(total, model)._replace(loss_so_far=so_far)

    @_on_all_ranks
    def on_subsample(self, model: Array, thinning: int) -> Sums:
        """With the Hessian, over about one round in `thinning`."""
        p, size = self.problem, self._term_size("hessian")
        tally = Tally(size)
        for group in self._until_stopped(subsample(p.stream, p.rounds, thinning, size)):
            terms = sum(self._node_sums(samples, model, "hessian")[1] for samples in self._until_stopped(group))
            if isinstance(terms, np.ndarray):
                tally.add(terms)
        return self._with_penalty(self._masked.on_root(tally), model)

    def _term_size(self, curvature: Curvature) -> int:
        p = self.problem
        return 2 + p.parameters + {"hessian": p.parameters**2, "squares": p.stream.width, None: 0}[curvature]

    def _node_sums(
        self, samples: PaddedSamples, models: Array, curvature: Curvature, sketch: Array | None = None
    ) -> tuple[Array, Array]:
        """Each sample's loss, and a row of sums for each node. Along a path, both also have an axis of rounds."""
        loss, family, (features, labels, real) = self.problem.loss, self.problem.family, samples
        scores = family.scores_of_nodes(models, features, counts := real.sum(axis=-1))
        values = np.where(real, loss.value(scores, labels), 0)
        slopes = np.where(real[..., None], loss.slope(scores, labels), 0)
        parts = [values.sum(axis=-1), counts, family.gradients_of_nodes(models, features, counts, slopes)]
        if curvature == "hessian":
            family = cast(Linear, family)
            curvatures = np.where(real[..., None, None], loss.curvature(scores, labels), 0)
            if sketch is None:
                parts.append(family.hessian(features, curvatures))
            else:
                parts.append(family.hessian_times(features, curvatures, sketch))
        return values, np.concatenate([part.reshape(*real.shape[:-1], -1) for part in parts], axis=-1)

    @_on_all_ranks
    def along_path(self, path: Array, sketch: Array | None) -> Sums:
        """Each round's sums for its own model. The curvature is the round's Hessian, times `sketch` if given."""
        size = 2 + self.problem.parameters * (1 + (self.problem.parameters if sketch is None else sketch.shape[1]))
        totals = self._by_round(
            path, size, lambda samples, models: self._node_sums(samples, models, "hessian", sketch)[1]
        )
        return self._with_penalty(totals, path)

    @_on_all_ranks
    def path_losses(self, path: Array | None) -> Array:
        """Each round's loss for its own model, which any buffers follow. With no path, for the source's true one."""
        p = self.problem

        def losses(samples: PaddedSamples, rows: Array) -> Array:
            models, buffers = np.hsplit(rows, [p.parameters])
            scores = p.family.scores_of_nodes(models, samples.features, samples.real.sum(axis=2), buffers)
            values, penalties = p.loss.value(scores, samples.labels), p.l2 / 2 * (models * models).sum(axis=1)[:, None]
            return np.where(samples.real, values + penalties, 0).sum(axis=2)

        return self._by_round(path, 1, losses)[:, 0]

    def _by_round(self, path: Array | None, size: int, terms: Callable[[PaddedSamples, Array], Array]) -> Array:
        """On rank 0: (rounds, size), the sums over all nodes of their terms in each round."""
        p, stream = self.problem, self.problem.stream
        values = max(size, stream.batch * max(p.parameters, stream.width))
        span, totals = max(1, MESSAGE_VALUES // values), np.empty((p.rounds if self._team.is_root else 0, size))
        for first in range(0, p.rounds, span):
            count = min(span, p.rounds - first)
            models = stream.true_path(first, count) if path is None else path[first : first + count]
            tally, group = Tally(count * size, COMPACT), max(1, TERM_VALUES // (count * values))
            for rows in self._until_stopped(stream.node_groups([range(first, first + count)], group)):
                samples = stream.read_rounds(first, count, rows)
                parts = [
                    terms(own, models[stretch]) for stretch, own in _with_rounds_axis(samples, count, stream.batch)
                ]
                tally.add(np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0])
            totals[first : first + count] = self._masked.on_root(tally).reshape(-1, size)
        return totals

    @_on_all_ranks
    def losses_up_to(
        self, model: Array, rounds: Array, buffers: Array | None = None, format: Format = COMPACT
    ) -> Array:
        """One model's cumulative loss at each of the given rounds, of which the last is the run's."""
        p = self.problem
        tally = Tally(len(rounds), format)
        for tiles in self._until_stopped(p.stream.groups(p.rounds, len(rounds))):
            terms = None
            for span, tile in self._until_stopped(tiles):
                values = p.loss.value(p.family.scores_of_nodes(model, tile.features, tile.counts, buffers), tile.labels)
                terms = self._add_losses(terms, values, model, tile, span, rounds)
            if terms is not None:
                tally.add(terms)
        return np.cumsum(self._masked.on_root(tally))

    def _add_losses(
        self, terms: Array | None, values: Array, model: Array, tile: Tile, span: range, rounds: Array
    ) -> Array:
        """To each node's loss between successive `rounds`, add that of a tile whose samples have these `values`."""
        p, running = self.problem, np.zeros((len(values), values.shape[1] + 1))
        np.cumsum(values + p.l2 / 2 * (model @ model), axis=1, out=running[:, 1:])
        first, last = np.searchsorted(rounds, [span.start + 1, span.stop])
        cuts = np.concatenate([[0], rounds[first:last] - span.start, [len(span)]])
        ends = round_bounds(tile, len(span), p.stream.batch)[:, cuts]
        terms = np.zeros((len(values), len(rounds))) if terms is None else terms
        terms[:, first : last + 1] += np.diff(np.take_along_axis(running, ends, axis=1))
        return terms

    def _with_penalty(self, totals: Array, models: Array) -> Sums:
        if not self._team.is_root:
            return Sums(*np.empty((4, 0)))
        samples, end = totals[..., 1], 2 + self.problem.parameters
        weights = self.problem.l2 * samples
        loss = totals[..., 0] + weights / 2 * (models * models).sum(axis=-1)
        return Sums(loss, samples, totals[..., 2:end] + weights[..., None] * models, totals[..., end:])


def _with_rounds_axis(samples: Samples, rounds: int, batch: int) -> Iterator[tuple[slice, PaddedSamples]]:
    """In stretches of rounds. A round with a burst is one by itself, so that it pads no other."""
    bounds, nodes = round_bounds(samples, rounds, batch), np.arange(len(samples.counts))[:, None, None]
    sizes = np.diff(bounds).max(axis=0)
    for span in isolating_slices(sizes > BURST_FACTOR * batch, rounds):
        places = bounds[:, :-1][:, span, None] + np.arange(max(1, sizes[span].max()))
        real, places = places < bounds[:, 1:][:, span, None], np.minimum(places, samples.labels.shape[1] - 1)
        yield span, PaddedSamples(samples.features[nodes, places], samples.labels[nodes, places], real)
