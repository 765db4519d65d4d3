"""Gaussian noise for local differential privacy."""

import math
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import PrivacyKeys
from dog_mpi.errors import InputError, on_every_rank

LIMITS = {"epsilon": (1e-9, 1e18), "clip": (1e-100, 1e100)}  # Any delta will do.
ROUNDING = 2e-15  # Bounds the relative error of a few operations on floats.
TAIL_SHARE = 2.0**-8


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
    """All ranks call it, with the same keys."""
    if keys.epsilon is None:
        return None
    for name, (least, most) in LIMITS.items():
        if not least <= (value := getattr(keys, name)) <= most:
            raise on_every_rank(
                InputError(
                    f"privacy.{name} must be from {least:g} to {most:g}, not {value:g}: "
                    "beyond that, floating point cannot keep the guarantee"
                )
            )
    return GaussianMechanism(keys.epsilon, keys.delta, keys.clip)


def gaussian_deviation(epsilon: float, delta: float) -> float:
    """The least deviation that hides a change of norm 1 (Balle and Wang, 2018)."""
    return _least(lambda deviation: _log_delta(epsilon, deviation) <= math.log(delta))


def gaussian_epsilon(deviation: float, delta: float) -> float:
    """The inverse of `gaussian_deviation`."""
    return _least(lambda epsilon: _log_delta(epsilon, deviation) <= math.log(delta))


def _log_delta(epsilon: float, deviation: float) -> float:
    """Delta is the difference of two terms that may all but cancel, so each is rounded to its safe side."""
    half, shift = 1 / (2 * deviation), epsilon * deviation
    first = _log_normal_share(half - shift + ROUNDING * (half + shift)) * (1 - ROUNDING) + ROUNDING
    second = epsilon + _log_normal_share(-half - shift) - ROUNDING * (1 + epsilon + (half + shift) ** 2)
    return first + math.log(-math.expm1(second - first))


def _log_normal_share(x: float) -> float:
    """Of the standard normal distribution below x. Far out, where erfc underflows, by its asymptotic series."""
    if x > -30:
        return math.log(math.erfc(-x / math.sqrt(2)) / 2)
    series = sum(math.prod(range(1, 2 * k, 2)) * (-1 / (x * x)) ** k for k in range(1, 7))
    return -x * x / 2 - math.log(-x * math.sqrt(2 * math.pi)) + math.log1p(series)


def _least(suffices: Callable[[float], bool]) -> float:
    low, high = 1e-40, 1e40
    for _ in range(64):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high


def secret_normal(shape: tuple[int, ...]) -> Array:
    """Standard normal numbers from the operating system's entropy, which no seed or stored state can repeat."""
    pairs = (math.prod(shape) + 1) // 2
    radius, angle = np.sqrt(2 * _secret_exponential(pairs)), 2 * np.pi * _secret_uniform(pairs)
    return np.append(radius * np.cos(angle), radius * np.sin(angle))[: math.prod(shape)].reshape(shape)


def _secret_exponential(count: int) -> Array:
    """Its tail has no end: an output that only one of two samples could have caused would give that sample away.

    Beyond any point, an exponential number is that point plus a fresh one. So the tail is drawn anew, again and
    again, and is as fine far out as it is near 0.
    """
    uniform, depths = _secret_uniform(count), np.zeros(count)
    in_tail = np.flatnonzero(uniform < TAIL_SHARE)
    while len(in_tail):
        depths[in_tail] += 1
        uniform[in_tail] = _secret_uniform(len(in_tail))
        in_tail = in_tail[uniform[in_tail] < TAIL_SHARE]
    return -math.log(TAIL_SHARE) * depths - np.log(uniform)


def _secret_uniform(count: int) -> Array:
    return ((np.frombuffer(os.urandom(8 * count), dtype=np.uint64) >> 12) + 0.5) * 2.0**-52
