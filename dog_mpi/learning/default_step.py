"""The step of a run or a Learner that was given none. docs/learning.md outlines the rule, and how well it does."""

import math
from typing import NamedTuple

from dog_mpi.config.schema import StepKeys
from dog_mpi.learning.losses import Loss, Weighted
from dog_mpi.learning.models.base import ModelFamily
from dog_mpi.learning.noise import GaussianMechanism
from dog_mpi.learning.steps import decays

SHARE_FACTOR = 10  # Over the root of the rounds: a short run needs long steps, and a long one can afford short ones.
USUAL_ROUNDS = 1000  # For a run whose length is not known.
# With the squared loss, a step times a sample's sharpness should stay below 2, or it overshoots by more than the error.
# On a ring whose nodes see similar rows, as in a time series, the limit is 2/3.
LIMIT_OF_PEAKS, LIMIT_OF_STRETCHES = 2.2, 0.6
PENALTY_SHARE = 0.1  # The most by which the penalty may shrink a model in one round.
NOISE_IN_SCORES = 1.0  # The deviation that a whole run's privacy noise may add to a score.
USUAL_SLOPE = 0.5  # Of the loss, against a score; for numbers, in units of the labels.


class Shares(NamedTuple):
    least: float
    most: float
    learners_rounds: int = 1  # A Learner's share is at most that of a run of so many rounds.
    reach: float = math.inf  # The most by which a share above the least may let one sample move its own score.
    by_classes: float = 0  # The share grows with this power of the number of classes, less one.
    target: float = 0.85  # A Learner shortens its step while its loss is above this part of the zero model's.


# By the family's kind, and whether the labels are numbers.
SHARES = {
    ("linear", False): Shares(0.25, 1.5, reach=6),
    ("linear", True): Shares(0.2, 0.42, 800),
    ("fourier", False): Shares(0.6, 3.0, by_classes=0.5),
    ("fourier", True): Shares(0.45, 0.5),
    ("neural", False): Shares(0.25, 1.5, 400),
    ("neural", True): Shares(0.2, 0.42, target=1.05),  # It is slow to grow to large labels.
}


def optimizers_share(keys: StepKeys) -> float:
    """With momentum, a gradient moves the model 1 / (1 - momentum) times as far in the end."""
    return 1 - keys.momentum if keys.optimizer in ("momentum", "nesterov") else 1.0


class DefaultStep:
    def __init__(
        self,
        keys: StepKeys,
        family: ModelFamily,
        loss: Loss,
        l2: float,
        batch: int,
        mechanism: GaussianMechanism | None,
        share: float,
        is_learner: bool,
    ) -> None:
        """`share` is that of the usual step which suits the algorithm."""
        self._is_adam, self._parameters = keys.optimizer == "adam", family.parameters
        if is_learner:  # It begins with long steps, which Adam or an algorithm's momentum would carry on too far.
            share *= min(share, 1) * (0.5 if self._is_adam and loss.labels != "numbers" else 1)
        self._share = share * optimizers_share(keys)
        self.reach = math.inf if self._is_adam else LIMIT_OF_STRETCHES * self._share  # Of a step times a curvature.
        self.takes_numbers, self.sharpness = loss.labels == "numbers", family.sharpness
        self.shares, self._decays = SHARES[family.step_kind, self.takes_numbers], decays(keys)
        self.curvature = loss.max_curvature or 1.0
        self._weight = float(loss.weights.max()) if isinstance(loss, Weighted) else 1.0
        self._longest = PENALTY_SHARE / l2 if l2 else math.inf
        self._for_classes = max(family.outputs - 1, 1) ** self.shares.by_classes
        self._features, self._batch = family.features, batch
        self._noise = mechanism.deviation / batch if mechanism else 0.0

    def size(self, rounds: int, squares: float | None = None, label: float = 1.0) -> float:
        """Given the features' mean squared length, unless they are standardised, and the labels' root mean square."""
        rounds = 1 if self._decays else rounds
        sharpness, shares = self.sharpness(squares or self._features, label), self.shares
        share = min(SHARE_FACTOR / math.sqrt(rounds), shares.most, shares.reach / math.sqrt(sharpness))
        share = max(share, shares.least) * self._for_classes
        size = share / (self.curvature * sharpness if self.takes_numbers else math.sqrt(self._weight * sharpness))
        if self._noise:
            size = min(size, NOISE_IN_SCORES / (self._noise * math.sqrt(rounds * sharpness)))
        size = min(size, self._longest) * self._share
        if self._is_adam:  # It divides each entry of the gradient by its usual size.
            slope = USUAL_SLOPE * (label if self.takes_numbers and label else 1)
            size *= math.sqrt(slope**2 * sharpness / self._parameters + self._noise**2)
        return size

    def limit(self, peak: float, stretch: float) -> float:
        """For numbers as labels, given the sharpness of a node's sharpest samples, and of its sharpest stretch."""
        usual = min(LIMIT_OF_PEAKS * self._batch / peak, LIMIT_OF_STRETCHES / stretch) / self.curvature
        return math.inf if self._is_adam else usual * self._share


def rounded(size: float) -> float:
    """To two digits, which a person can copy, and which the order of a sum does not change."""
    return float(f"{size:.2g}")
