"""What some settings add to a round, for any algorithm. Each wraps the round's calls, so a plain round pays nothing."""

from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from dog_mpi.arrays import ROW_COUNTS, Array
from dog_mpi.comm.faults import Faults
from dog_mpi.data.samples import Samples, SparseSamples, Unlabelled, round_bounds
from dog_mpi.kernels import Clock, Scorer
from dog_mpi.learning.domains import Domain
from dog_mpi.learning.models.base import ModelFamily
from dog_mpi.learning.noise import GaussianMechanism, secret_normal

NOISE_VALUES = 1 << 14  # Drawn at a time.


class Outcomes(NamedTuple):
    """What scoring the loaded samples fills in."""

    losses: Array  # (rounds, nodes)
    qualities: Array  # (rounds, nodes)
    scores: Array  # (nodes, samples, outputs)


class RoundCalls(NamedTuple):
    """A round is these three calls, in this order."""

    share: Callable[[], None]
    score: Callable[[int], None]
    learn: Callable[[Any, float], None]

    def preceded(self, action: Callable[[], None]) -> "RoundCalls":
        inner = self.share

        def share() -> None:
            action()
            inner()

        return self._replace(share=share)

    def followed(self, action: Callable[[], None]) -> "RoundCalls":
        inner = self.learn

        def learn(gradient: Array, step: float) -> None:
            inner(gradient, step)
            action()

        return self._replace(learn=learn)


class Stage:
    """A stage is loaded with the samples that the rounds learn from, which under late labels are earlier ones."""

    state: tuple[str, ...] = ()  # As an algorithm's.

    def around(self, calls: RoundCalls) -> RoundCalls:
        raise NotImplementedError

    def load(self, samples: Samples | SparseSamples, outcomes: Outcomes) -> None:
        pass


class Noise(Stage):
    """Adds noise to each node's sum of clipped gradients."""

    def __init__(self, gradient: Array, mechanism: GaussianMechanism, batch: int) -> None:
        self._gradient, self._deviation, self._batch = gradient, mechanism.deviation, batch
        self._unused: list[Array] = []

    def load(self, samples: Samples | SparseSamples, outcomes: Outcomes) -> None:
        self._samples, self._rounds = samples, len(outcomes.losses)

    def around(self, calls: RoundCalls) -> RoundCalls:
        def score(index: int) -> None:
            calls.score(index)
            if not index:  # Not in `load`, since a Learner refills the samples that it loaded once.
                counts = np.diff(round_bounds(self._samples, self._rounds, self._batch)).T[..., None]
                self._factors = self._deviation * (counts > 0) / np.maximum(counts, 1)
            if not self._unused:
                self._unused = list(secret_normal((-(-NOISE_VALUES // self._gradient.size), *self._gradient.shape)))
            self._gradient += self._factors[index] * self._unused.pop()

        return calls._replace(score=score)


class Projection(Stage):
    def __init__(self, models: Array, domain: Domain) -> None:
        self._models, self._domain = models, domain

    def around(self, calls: RoundCalls) -> RoundCalls:
        return calls.followed(lambda: self._domain.project(self._models))


class Downtime(Stage):
    """A node that is down is still scored, but whatever the round did to its state is undone."""

    def __init__(self, state: Callable[[], dict[str, Array]], faults: Faults, nodes: Array, clock: Clock) -> None:
        self._state, self._faults, self._nodes, self._clock = state, faults, nodes, clock
        self._before: dict[str, tuple[Array, Array]] = {}  # Of each array, the places and the rows of those nodes.

    def around(self, calls: RoundCalls) -> RoundCalls:
        return calls.preceded(self._remember).followed(self._undo)

    def _remember(self) -> None:
        is_down = self._faults.is_down(self._nodes, self._clock.round)
        arrays, self._before = self._state() if is_down.any() else {}, {}
        for name, array in arrays.items():
            if array.ndim:
                places = np.flatnonzero(is_down.repeat(arrays.get(name + ROW_COUNTS, 1)))
                self._before[name] = places, array[places]

    def _undo(self) -> None:
        arrays = self._state() if self._before else {}
        for name, (places, rows) in self._before.items():
            arrays[name][places] = rows


class Rescoring(Stage):
    """Scores each sample again after learning from it, in the place of its first score."""

    def __init__(self, scorer: Scorer, clock: Clock) -> None:
        self._scorer, self._clock = scorer, clock

    def load(self, samples: Samples | SparseSamples, outcomes: Outcomes) -> None:
        self._scorer.load(samples, *outcomes)

    def around(self, calls: RoundCalls) -> RoundCalls:
        return calls.followed(lambda: self._scorer.score(self._clock.index))


class Predicting(Stage):
    """Gives rows without a label the scores of the models that their rounds play."""

    def __init__(self, family: ModelFamily, models: Array, buffers: Array) -> None:
        self._family, self._models, self._buffers = family, models, buffers

    def load_rows(self, rows: Unlabelled) -> None:
        self.scores, self._features = np.empty((len(rows.rounds), self._family.outputs)), rows.features
        self._batches: dict[int, list[tuple[int, slice]]] = defaultdict(list)
        first = 0
        for (owner, index), batch in groupby(zip(rows.owners.tolist(), rows.rounds.tolist(), strict=True)):
            self._batches[index].append((owner, slice(first, first := first + len(list(batch)))))

    def around(self, calls: RoundCalls) -> RoundCalls:
        def score(index: int) -> None:
            for owner, span in self._batches.get(index, ()):
                self.scores[span] = self._family.scores(self._models[owner], self._features[span], self._buffers[owner])
            calls.score(index)

        return calls._replace(score=score)


class LateLabels(Stage):
    """A second scorer scores the round's own samples. The loop's own is given those whose labels have just come."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer

    def around(self, calls: RoundCalls) -> RoundCalls:
        scorer = self.scorer

        def score(index: int) -> None:
            (scorer.score_factored if scorer.can_factor else scorer.score)(index)  # Its gradient is not used.
            calls.score(index)

        return calls._replace(score=score)


class PlayedModels(Stage):
    """Keeps the models of every loaded round, in `played`: (rounds, nodes, parameters)."""

    def __init__(self, models: Array, clock: Clock) -> None:
        self._models, self._clock = models, clock

    def load(self, samples: Samples | SparseSamples, outcomes: Outcomes) -> None:
        self.played = np.empty((len(outcomes.losses), *self._models.shape), self._models.dtype)

    def around(self, calls: RoundCalls) -> RoundCalls:
        return calls.preceded(self._keep)

    def _keep(self) -> None:
        self.played[self._clock.index] = self._models
