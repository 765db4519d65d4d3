"""A linear model on random Fourier features (Rahimi and Recht, 2007), which stand for a Gaussian kernel."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import numpy as np

from dog_mpi.arrays import Array, Shape
from dog_mpi.config.schema import ModelKeys
from dog_mpi.data.samples import Samples
from dog_mpi.errors import InputError
from dog_mpi.kernels import Scorer, definitions
from dog_mpi.kernels.threefry import standard_normal
from dog_mpi.learning.losses import Loss
from dog_mpi.learning.models.base import HostedNodes, InitialValues, ModelFamily, keyed_uniform
from dog_mpi.learning.models.linear import Linear
from dog_mpi.support.memory import require_memory

VALUES_AT_ONCE = 1 << 18
DRAWING_COPIES = 5
MAX_COUNT = 1_000_000  # Of a new model. Each of its messages then has 8 MB.


class Fourier(ModelFamily):
    """Its inputs are sqrt(2 / count) cos(w.a + b), for `count` frozen pairs of w ~ N(0, I / width^2) and a uniform b.

    With an `intercept`, the last feature is the constant 1. It stays outside the cosines, and is the last input.
    """

    is_convex, step_kind = True, "fourier"

    def __init__(self, keys: ModelKeys, seed: int, features: int, outputs: int, intercept: bool) -> None:
        super().__init__(features, outputs)
        count = keys.features
        self._columns, self._count, self._seed = features - intercept, count, seed
        self._width = keys.width or (self._columns / 2) ** 0.5
        self.inputs, self.linear = count + intercept, Linear(count + intercept, outputs)
        self.parameters, self.working_bytes = self.linear.parameters, 8 * (self._columns + 1) * count
        self.layout = f"fourier {self._columns}-{count}-{outputs} of width {self._width!r}"

    @property
    def layer_shapes(self) -> list[Shape]:
        return self.linear.layer_shapes

    @cached_property
    def initial(self) -> InitialValues:
        """The frozen values are a row of b, and then a row of w for each feature."""
        what = f"{self._count:,} Fourier features of {self._columns:,} features"
        require_memory(DRAWING_COPIES * self.working_bytes, what, "lower model.features")
        if self._count > MAX_COUNT:
            raise InputError(f"model.features must be at most {MAX_COUNT:,}, not {self._count:,}")
        draws = keyed_uniform(self._seed, (1 + 2 * self._columns) * self._count)
        phases, (sizes, turns) = draws[: self._count], draws[self._count :].reshape(2, -1)
        frequencies = standard_normal(sizes, turns) / self._width
        return InitialValues(np.zeros(self.parameters), frozen=np.append(2 * np.pi * phases, frequencies))

    def inputs_of(self, features: Array) -> Array:
        self._write_inputs(features, inputs := np.empty((*features.shape[:-1], self.inputs)))
        return inputs

    def _write_inputs(self, features: Array, inputs: Array) -> None:
        frozen, waves = self.initial.frozen.reshape(-1, self._count), inputs[..., : self._count]
        # A product for each row, since a product of many rows may round one differently in another company.
        np.matmul(features[..., None, : self._columns], frozen[1:], waves[..., None, :])
        waves += frozen[0]
        np.cos(waves, waves)
        waves *= (2 / self._count) ** 0.5
        inputs[..., self._count :] = 1

    def sharpness(self, squares: Any, label: Any) -> Any:
        """The cosines have a squared length of about 1, whatever the features are, and an intercept adds 1."""
        return 0 * squares + 1 + self.inputs - self._count

    def scores(self, model: Array, features: Array, buffers: Array | None = None) -> Array:
        return self.scores_of_each(model[None], features)[..., 0, :]

    def scores_of_each(self, models: Array, features: Array) -> Array:
        rows, size = features.reshape(-1, self.features), max(1, VALUES_AT_ONCE // self.inputs)
        parts = np.split(rows, range(size, len(rows), size))
        scores = [self.linear.scores_of_each(models, self.inputs_of(part)) for part in parts]
        return np.concatenate(scores).reshape(*features.shape[:-1], len(models), self.outputs)

    def scorer(
        self, models: Array, loss: Loss, l2: float, batch: int, clip: float | None, hosted: HostedNodes
    ) -> Scorer:
        return MappingScorer(self.linear.scorer(models, loss, l2, batch, clip, hosted), self._write_inputs, self.inputs)


class MappingScorer(definitions.Scorer):
    """Shows another scorer the samples with their features mapped to `width` others."""

    def __init__(self, inner: Scorer, mapping: Callable[[Array, Array], None], width: int) -> None:
        """`mapping` writes into its second argument."""
        self._inner, self._mapping, self._width, self.gradient = inner, mapping, width, inner.gradient
        self._mapped = np.empty(0)

    def weigh(self, weight: float) -> None:
        self._inner.weigh(weight)

    def load(self, samples: definitions.scoring.Samples, losses: Array, qualities: Array, scores: Array) -> None:
        self._features, shape = cast(Array, samples.features), (*samples.labels.shape, self._width)
        if self._mapped.shape != shape:  # New memory would take a quarter of the round.
            self._mapped = np.empty(shape)
        self._inner.load(
            Samples(self._mapped, samples.labels, samples.counts, samples.bounds), losses, qualities, scores
        )

    def score(self, index: int) -> None:
        if not index:  # Not in `load`, since a Learner refills the samples that it loaded once.
            self._mapping(self._features, self._mapped)
        self.scored_index = index
        self._inner.score(index)

    def evaluate(self, index: int, points: Array, losses: Array, gradient: Array) -> None:
        self._inner.evaluate(index, points, losses, gradient)

    def losses_at(self, index: int, points: Array, starts: Array) -> Array:
        return self._inner.losses_at(index, points, starts)
