"""An optimizer turns each node's gradient into the direction that the algorithm is handed in its place."""

import math

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import StepKeys
from dog_mpi.data.samples import Samples, SparseSamples, round_bounds
from dog_mpi.engine.round.stages import Outcomes, RoundCalls, Stage
from dog_mpi.kernels import Clock, adam_direction, momentum_direction, project_on_ball


class Optimizer(Stage):
    """This one only clips. The gradient itself stays as it is, since the probes measure it.

    A node without a sample takes no step and keeps its state, like a PyTorch parameter without a gradient.
    """

    def __init__(self, keys: StepKeys, models: Array, batch: int, clock: Clock) -> None:
        self._clip, self._decay, self._batch = keys.clip or math.inf, keys.momentum, batch
        self._direction, self._clock = np.zeros(models.shape, models.dtype), clock

    def load(self, samples: Samples | SparseSamples, outcomes: Outcomes) -> None:
        if (rounds := len(outcomes.losses)) == 1 and samples.bounds is None:
            self._counts = [np.ascontiguousarray(samples.counts, np.int64)]  # No copy: a Learner refills its samples.
        else:
            self._counts = list(np.ascontiguousarray(np.diff(round_bounds(samples, rounds, self._batch)).T, np.int64))

    def around(self, calls: RoundCalls) -> RoundCalls:
        def learn(gradient: Array, step: float) -> None:
            self.direct(gradient, self._counts[self._clock.index])
            calls.learn(self._direction, step)

        return calls._replace(learn=learn)

    def direct(self, gradient: Array, counts: Array) -> None:
        self._direction[:] = gradient
        project_on_ball(self._direction, self._clip)


class Momentum(Optimizer):
    state = ("velocity",)

    def __init__(self, keys: StepKeys, models: Array, batch: int, clock: Clock) -> None:
        super().__init__(keys, models, batch, clock)
        self.velocity, self._looks_ahead = np.zeros(models.shape, models.dtype), keys.optimizer == "nesterov"

    def direct(self, gradient: Array, counts: Array) -> None:
        momentum_direction(self._direction, gradient, counts, self._clip, self.velocity, self._decay, self._looks_ahead)


class Adam(Optimizer):
    state = ("means", "squares", "weights")

    def __init__(self, keys: StepKeys, models: Array, batch: int, clock: Clock) -> None:
        super().__init__(keys, models, batch, clock)
        (self.means, self.squares), self.weights = (
            np.zeros((2, *models.shape), models.dtype),
            np.zeros((len(models), 2)),
        )

    def direct(self, gradient: Array, counts: Array) -> None:
        state = self.means, self.squares, self.weights
        adam_direction(self._direction, gradient, counts, self._clip, *state, self._decay)


# Each class, with how many arrays as large as the models its state has.
OPTIMIZERS = {"sgd": (Optimizer, 0), "momentum": (Momentum, 1), "nesterov": (Momentum, 1), "adam": (Adam, 2)}


def changes_gradient(keys: StepKeys) -> bool:
    return bool(keys.clip or keys.optimizer != "sgd")


def keeps_scale(keys: StepKeys) -> bool:
    """Whether gradients that are twice as long give directions that are twice as long."""
    return not keys.clip and keys.optimizer != "adam"


def takes_over(keys: StepKeys, earlier: StepKeys) -> bool:
    """Whether an earlier run has all the state that this one's optimizer needs."""
    return OPTIMIZERS[keys.optimizer][0].state in ((), OPTIMIZERS[earlier.optimizer][0].state)


def optimizer_for(keys: StepKeys, models: Array, batch: int, clock: Clock) -> Optimizer | None:
    return OPTIMIZERS[keys.optimizer][0](keys, models, batch, clock) if changes_gradient(keys) else None
