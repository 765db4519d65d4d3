"""Gaussian noise for local differential privacy."""

import math
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import PrivacyKeys


class GaussianMechanism(NamedTuple):
    epsilon: float
    delta: float
    clip: float  # The largest norm of one sample's gradient.

    @property
    def deviation(self) -> float:
        """Of the noise on a sum of clipped gradients. Replacing one sample moves that sum by at most 2 clip."""
        return 2 * self.clip * gaussian_deviation(self.epsilon, self.delta)

    def epsilon_after(self, looks: float) -> float:
        """k looks with Gaussian noise are one look with a deviation sqrt(k) times smaller."""
        if looks <= 1:
            return self.epsilon
        return gaussian_epsilon(gaussian_deviation(self.epsilon, self.delta) / math.sqrt(looks), self.delta)


def make_mechanism(keys: PrivacyKeys) -> GaussianMechanism | None:
    return None if keys.epsilon is None else GaussianMechanism(keys.epsilon, keys.delta, keys.clip)


def gaussian_deviation(epsilon: float, delta: float) -> float:
    """The least deviation that hides a change of norm 1 (Balle and Wang, 2018)."""
    return _least(lambda deviation: _delta(epsilon, deviation) <= delta)


def gaussian_epsilon(deviation: float, delta: float) -> float:
    """The inverse of `gaussian_deviation`."""
    return _least(lambda epsilon: _delta(epsilon, deviation) <= delta)


def _delta(epsilon: float, deviation: float) -> float:
    half, shift = 1 / (2 * deviation), epsilon * deviation
    return math.exp(_log_normal_share(half - shift)) - math.exp(min(epsilon + _log_normal_share(-half - shift), 0))


def _log_normal_share(x: float) -> float:
    """Of the standard normal distribution below x. Far out, where erfc underflows, by its asymptotic series."""
    if x > -30:
        return math.log(math.erfc(-x / math.sqrt(2)) / 2)
    return -x * x / 2 - math.log(-x * math.sqrt(2 * math.pi)) + math.log1p(-(x**-2) + 3 * x**-4 - 15 * x**-6)


def _least(suffices: Callable[[float], bool]) -> float:
    low, high = 1e-20, 1e20
    for _ in range(64):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high


def secret_normal(shape: tuple[int, ...]) -> Array:
    """Standard normal numbers from the operating system's entropy, which no seed or stored state can repeat."""
    pairs = (math.prod(shape) + 1) // 2
    size, turn = ((np.frombuffer(os.urandom(16 * pairs), dtype=np.uint64) >> 12) + 0.5).reshape(2, -1) * 2.0**-52
    radius, angle = np.sqrt(-2 * np.log(size)), 2 * np.pi * turn
    return np.append(radius * np.cos(angle), radius * np.sin(angle))[: math.prod(shape)].reshape(shape)
