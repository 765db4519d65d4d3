"""The steps of a Learner, which cannot look at its samples beforehand."""

import math
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.keys import PAPER_STEP
from dog_mpi.engine.round.stages import RoundCalls, Stage
from dog_mpi.kernels import combine, inner_product
from dog_mpi.learning.default_step import USUAL_ROUNDS, DefaultStep, rounded
from dog_mpi.learning.losses import Loss
from dog_mpi.learning.steps import Steps

PRIOR_SAMPLES = 4  # It begins as if it had seen so many standardised rows.
# A look costs as much as several rounds. So it looks at each of its first samples, and then at one in so many.
EARLIEST_SAMPLES, EARLY_SAMPLES = 32, 1 << 14
EARLY_GAP, LATE_GAP = 16, 128
PACE = 4  # It takes the step of a run that is so many times shorter than it has played.
HALVING_LAG, LONGEST_LAG = 3, 60


class Lag:
    """By how many samples' loss a node has missed its target. Where there is little to learn, long steps add noise."""

    def __init__(self, loss: Loss, outputs: int, target: float) -> None:
        self._loss, self._outputs, self._target = loss, outputs, target
        self.lag = self.own_total = self.zero_total = 0.0
        self.recent: list[float] = []  # The label and the weight of each sample that is not yet counted.

    def brake(self, samples: int, total_loss: float) -> float:
        """The factor for the step, after so many samples."""
        if not self.recent:
            return 1.0
        labels, weights = np.array(self.recent).reshape(-1, 2).T
        of_zero = float(self._loss.value(np.zeros((1, len(labels), self._outputs)), labels[None])[0].dot(weights))
        self.zero_total += of_zero
        if self.zero_total > 0:
            missed = (total_loss - self.own_total - self._target * of_zero) * samples / self.zero_total
            self.lag = min(max(self.lag + missed, -LONGEST_LAG), LONGEST_LAG)  # So that it notices a change.
        self.own_total, self.recent = total_loss, []
        return 1 / (1 + max(self.lag, 0) / HALVING_LAG)


class OwnStep(Stage):
    """Makes a node's step suit the samples that it has seen.

    All ranks keep one `size`, as `cog` and the methods that sum gradients need. This stage scales the gradient instead,
    or the direction that Adam or clipping has made of it.
    """

    def __init__(self, rule: DefaultStep, lag: Lag, size: float, features: Array) -> None:
        self._rule, self._lag, self._features = rule, lag, features
        self._size = self._usual = size
        self._looks, self._squares, self._label_squares = 0.0, 0.0, 0.0
        self._label = self._factor = 1.0

    def around(self, calls: RoundCalls) -> RoundCalls:
        plain = calls.learn

        def learn(gradient: Array, step: float) -> None:
            combine(gradient, self._factor, gradient)
            plain(gradient, step)

        return calls._replace(learn=learn)

    def meet(self, samples: int, total_loss: float, label: float, weight: float) -> None:
        """The sample that is about to be played, after so many others."""
        rule = self._rule
        if rule.takes_numbers:
            self._label_squares += label * label
        if not samples % (LATE_GAP if samples > EARLY_SAMPLES else EARLY_GAP) or samples < EARLIEST_SAMPLES:
            self._look(samples, total_loss)
        self._lag.recent += label, weight
        size = self._usual
        if rule.takes_numbers:
            squares, own = inner_product(self._features, self._features), abs(label)
            curvature = weight * rule.curvature * rule.sharpness(squares, own if own > self._label else self._label)
            size = rule.reach / curvature if size * curvature > rule.reach else size
        self._factor = size / self._size

    def _look(self, samples: int, total_loss: float) -> None:
        rule = self._rule
        self._looks, self._squares = self._looks + 1, self._squares + inner_product(self._features, self._features)
        self._label = math.sqrt(self._label_squares / (samples + 1)) if rule.takes_numbers else 1.0
        mean = (self._squares + PRIOR_SAMPLES * len(self._features)) / (self._looks + PRIOR_SAMPLES)
        rounds = max(samples // PACE, rule.shares.learners_rounds)
        self._usual = rule.size(rounds, mean, self._label) * self._lag.brake(samples, total_loss)

    def save(self) -> dict[str, Any]:
        lag, sums = self._lag, [self._looks, self._squares, self._label_squares, self._label, self._usual]
        return {
            "step_sums": np.array(sums),
            "step_lag": np.array([lag.lag, lag.own_total, lag.zero_total, *lag.recent]),
        }

    def restore(self, saved: dict[str, Array]) -> None:
        self._looks, self._squares, self._label_squares, self._label, self._usual = saved["step_sums"].tolist()
        self._lag.lag, self._lag.own_total, self._lag.zero_total, *self._lag.recent = saved["step_lag"].tolist()
        self._size = saved["step_size"].item()
        self._factor = self._usual / self._size


class LearnerSteps:
    """The steps that all ranks share. Without step.size, `own` may suit them to this node's samples."""

    def __init__(self, steps: Steps) -> None:
        self._steps, self.vary, self.is_default = steps, steps.vary, math.isnan(steps.size)
        self.own: OwnStep | None = None
        self._ready: dict[int, float] = {}  # The steps of the next rounds, by the rounds before them.
        self.move_to(0)

    def move_to(self, done: int) -> None:
        """Makes `present` a list of one step: that of the round after so many."""
        if done not in self._ready:
            self._ready = dict(enumerate(self._steps.ahead(done), done))
        self.present = [self._ready[done]]

    @property
    def size(self) -> float:
        return self._steps.size

    def _resize(self, size: float) -> None:
        self._steps = self._steps._replace(size=size)
        self._ready.clear()
        self.move_to(0)

    def choose(self, rule: DefaultStep, rounds: int | None, uses_step: bool) -> None:
        self._resize(rounded(rule.size(rounds or USUAL_ROUNDS)) if uses_step else PAPER_STEP)

    def save(self) -> dict[str, Any]:
        return {"step_size": self.size} | (self.own.save() if self.own else {})

    def restore(self, saved: dict[str, Array]) -> bool:
        """Without step.size, it goes on with the file's. Returns whether that has ended the adapting."""
        if self.is_default:
            self._resize(saved["step_size"].item())
        if has_ended := self.own is not None and "step_sums" not in saved:
            self.own = None  # Its stage stays in the loop, with a factor of 1.
        elif self.own:
            self.own.restore(saved)
        return has_ended
