"""The default step of a Learner, which cannot look at its samples beforehand."""

import math
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.engine.round.stages import RoundCalls, Stage
from dog_mpi.learning.default_step import LIMIT_OF_STRETCHES, DefaultStep

PRIOR_SAMPLES = 4  # It begins as if it had seen so many standardised rows.
CLOSE_WATCH = 32  # It looks at each of its first so many samples, and then at one in LOOKING_GAP.
LOOKING_GAP = 16
STATE = "step_sums"


class OwnStep(Stage):
    """Makes a node's step suit the samples that it has seen.

    All ranks keep one `size`, as `cog` and the methods that sum gradients need. This stage scales the gradient instead.
    """

    def __init__(self, rule: DefaultStep, size: float, features: Array, gradient: Array) -> None:
        self._rule, self._features, self._gradient = rule, features, gradient
        self._size = self._usual = size
        self._looks, self._squares, self._label_squares = 0.0, 0.0, 0.0
        self._label, self._factor = 1.0, 1.0

    def around(self, calls: RoundCalls) -> RoundCalls:
        def score(index: int) -> None:
            calls.score(index)
            self._gradient *= self._factor

        return calls._replace(score=score)

    def meet(self, samples: int, label: float, weight: float) -> None:
        """The sample that is about to be played, after so many others."""
        rule, looks = self._rule, samples < CLOSE_WATCH or not samples % LOOKING_GAP
        if not (looks or rule.takes_numbers):
            return
        squares = float(self._features.dot(self._features))
        self._label_squares += label * label
        if looks:
            self._looks, self._squares = self._looks + 1, self._squares + squares
            self._label = math.sqrt(self._label_squares / (samples + 1)) if rule.takes_numbers else 1.0
            mean = (self._squares + PRIOR_SAMPLES * len(self._features)) / (self._looks + PRIOR_SAMPLES)
            self._usual = rule.size(samples + rule.shares.head_start, mean, self._label)
        size = self._usual
        if rule.takes_numbers:
            curvature = weight * rule.curvature * rule.sharpness(squares, max(abs(label), self._label))
            size = LIMIT_OF_STRETCHES / curvature if size * curvature > LIMIT_OF_STRETCHES else size
        self._factor = size / self._size

    def save(self) -> dict[str, Any]:
        return {STATE: np.array([self._looks, self._squares, self._label_squares, self._label, self._usual])}

    def restore(self, saved: dict[str, Array]) -> bool:
        """Returns whether the file had such a step. If not, this stage changes nothing from now on."""
        if STATE in saved:
            self._looks, self._squares, self._label_squares, self._label, self._usual = saved[STATE].tolist()
            self._size = saved["step_size"].item()
            self._factor = self._usual / self._size
        return STATE in saved
