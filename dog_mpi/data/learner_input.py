"""One sample's features, as a program hands them to a Learner."""

from collections.abc import Hashable, Iterable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema.data import MAX_FEATURES
from dog_mpi.data.streams.live import checked_features
from dog_mpi.errors import InputError, listing
from dog_mpi.kernels import copy_if_finite


class FeatureRow:
    """Reads a sequence of numbers, or a dictionary of them, into `values`.

    A dictionary may leave features out, which are then 0. Unless the names were given, the first dictionary must have
    them all, and they are put in sorted order, so that ranks with the same names agree.
    """

    def __init__(self, features: int | Iterable[Hashable]) -> None:
        names = list(features) if isinstance(features, Iterable) and not isinstance(features, str) else []
        width: Any = len(names) or features
        if (
            not isinstance(width, int | float | np.number)
            or width not in range(1, MAX_FEATURES + 1)
            or len(set(names)) < len(names)
        ):
            raise InputError(f"features must be a whole number from 1 to {MAX_FEATURES:,}, or a list of distinct names")
        self.width, self.values = int(width), np.zeros(int(width))
        self._expected: list[str] = []
        self._name(names)

    def _name(self, names: list[Hashable]) -> None:
        self.names, self._places = names, {name: place for place, name in enumerate(names)}
        self._pick = itemgetter(*names) if len(names) > 1 else None

    def expect(self, shown_names: list[str]) -> None:
        """The names that a saved Learner had found, as `repr` shows them."""
        self._expected = shown_names

    def read(self, features: Any) -> Array:
        try:  # The usual cases, without the cost of NumPy's calls on a short row.
            if type(features) is dict and self._pick and len(features) == self.width:
                numbers = self._pick(features)
            else:
                numbers = features.tolist() if type(features) is np.ndarray and self.width < 64 else features
            if type(numbers) in (list, tuple) and copy_if_finite(self.values, numbers):
                return self.values
        except (KeyError, TypeError):
            pass
        self.values[:] = checked_features(
            self._in_order(features) if isinstance(features, Mapping) else features, self.width
        )
        return self.values

    def _in_order(self, features: Mapping[Hashable, Any]) -> list[Any]:
        if not self.names:
            names = sorted(
                features, key=lambda name: (isinstance(name, str), name if isinstance(name, int) else str(name))
            )
            if len(names) != self.width or self._expected not in ([], list(map(repr, names))):
                wanted = listing(self._expected) if self._expected else f"all {self.width} features"
                raise ValueError(
                    f"the first dictionary must have {wanted}, not {listing(names)}; or give the Learner their names"
                )
            self._name(names)
        if unknown := [name for name in features if name not in self._places]:
            raise ValueError(f"the feature {unknown[0]!r} is not one of {listing(self.names)}")
        return [features.get(name, 0.0) for name in self.names]
