"""One sample's features, as a program hands them to a Learner."""

import math
import reprlib
import warnings
from collections.abc import Hashable, Iterable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema.data import MAX_FEATURES
from dog_mpi.errors import InputError, listing
from dog_mpi.kernels import copy_if_finite

GIVE_NAMES = "give the Learner the list of all names as `features`"


class FeatureRow:
    """Reads a row into `values`: by name if it has names, and otherwise by position.

    A row with names may leave features out, which are then 0. Unless the names were given, the first such row must
    have them all. A table's keep their order, as rows without names would. A mapping's are sorted, so that ranks agree.
    """

    def __init__(self, features: int | Iterable[Hashable], has_peers: bool) -> None:
        names = list(features) if isinstance(features, Iterable) and not isinstance(features, str) else []
        width: Any = len(names) or features
        if (
            not isinstance(width, int | float | np.number)
            or width not in range(1, MAX_FEATURES + 1)
            or len(set(names)) < len(names)
        ):
            raise InputError(f"features must be a whole number from 1 to {MAX_FEATURES:,}, or a list of distinct names")
        self.width, self.values = int(width), np.zeros(int(width))
        self.is_private = False  # If so, no row may decide how another is read.
        self.was_read_by_name, self._has_peers = False, has_peers
        self._expected: list[str] = []  # The names that were found earlier, as `repr` shows them.
        self._are_names_given = bool(names)
        self._name(names)

    def _name(self, names: list[Hashable]) -> None:
        self.names, self._known = names, set(names)
        self._pick = itemgetter(*names) if len(names) > 1 else None

    @property
    def shown_names(self) -> list[str]:
        """As `repr` shows them, in their order. There are none until they are given, found or loaded."""
        return [repr(name.item() if isinstance(name, np.generic) else name) for name in self.names] or self._expected

    def save(self) -> dict[str, Any]:
        return {"names": list(map(repr, self.names)) or self._expected}

    def restore(self, saved: dict[str, Array]) -> None:
        self._expected = saved["names"].tolist()
        if not self._are_names_given:
            self._name([])  # A prediction before the load may have brought others.

    def read(self, features: Any) -> Array:
        try:  # The usual cases, without the cost of NumPy's calls on a short row.
            if type(features) is dict and self._pick and len(features) == self.width:
                numbers, self.was_read_by_name = self._pick(features), True
            else:
                numbers = features.tolist() if type(features) is np.ndarray and self.width < 64 else features
                self.was_read_by_name = False
            if type(numbers) in (list, tuple) and copy_if_finite(self.values, numbers):
                return self.values
        except (KeyError, TypeError, OverflowError):
            pass
        if isinstance(features, Mapping):
            return self._read_by_name(features, is_table=False)
        columns, cells = _columns_and_cells(features)
        if self._are_names(columns):
            if len(set(columns)) < len(columns):
                twice = next(name for name in columns if columns.count(name) > 1)
                raise ValueError(f"the feature {twice!r} stands twice")
            return self._read_by_name(dict(zip(columns, cells, strict=True)), is_table=True)
        self.values[:] = _numbers(cells, self.names, self.width)
        return self.values

    def _are_names(self, columns: list[Hashable]) -> bool:
        """Numbers and dates may only say where in a longer series the row was cut out."""
        return _has_text(columns) or not self._known.isdisjoint(columns)

    def _read_by_name(self, features: Mapping[Hashable, Any], is_table: bool) -> Array:
        self.was_read_by_name = True
        if self.names:
            if unknown := [name for name in features if name not in self._known]:
                advice = "; pass only the values to have a row read by position" * is_table
                raise ValueError(f"the feature {unknown[0]!r} is not one of {listing(self.names)}{advice}")
            self.values[:] = _numbers([features.get(name, 0.0) for name in self.names], self.names, self.width)
            return self.values
        names = self._first_names(features, is_table)
        self.values[:] = _numbers([features[name] for name in names], names, self.width)
        if self.is_private:
            if self._has_peers and not self._expected and names != _in_sorted_order(names):
                raise InputError(  # Only a table has another order, and that is the same for all its rows.
                    f"under privacy, nothing checks that the other ranks have the order {listing(names)}; {GIVE_NAMES}"
                )
            self._warn_of_other(names, is_table)
        else:
            self._name(names)
        return self.values

    def _first_names(self, features: Mapping[Hashable, Any], is_table: bool) -> list[Hashable]:
        expected, shown = [] if self.is_private else self._expected, {repr(name): name for name in features}
        if len(features) != self.width or (expected and set(expected) != set(shown)):
            wanted = listing(expected) if expected else f"all {self.width} features"
            which = "under privacy.epsilon every" if self.is_private else "the first"
            raise ValueError(f"{which} row with names must have {wanted}, not {listing(features)}; or {GIVE_NAMES}")
        if expected:
            return [shown[name] for name in expected]
        return list(features) if is_table else _in_sorted_order(features)

    def _warn_of_other(self, names: list[Hashable], is_table: bool) -> None:
        """A refusal would let the first row's names decide whether all later rows count."""
        shown = list(map(repr, names))
        self._expected = self._expected or shown
        if shown != self._expected:
            _warn(f"the features {listing(shown)} are read in the places of {listing(self._expected)}; {GIVE_NAMES}")
        elif not is_table and len(names) > 1 and all(type(name) is str for name in names):
            self._pick = itemgetter(*names)  # Only a short cut: it reads a row as sorting would.


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)  # From one place, so that Python shows each message only once.


def _in_sorted_order(names: Iterable[Hashable]) -> list[Hashable]:
    return sorted(names, key=lambda name: (isinstance(name, str), name if isinstance(name, int) else str(name)))


def _has_text(columns: list[Hashable]) -> bool:
    return any(isinstance(name, str) for name in columns)


def _columns_and_cells(row: Any) -> tuple[list[Hashable], Any]:
    """Of a DataFrame, a Series, a named tuple or a record. Anything else has no columns."""
    if hasattr(type(row), "columns"):  # Of the type, since a Series has each of its features as an attribute.
        if len(row) != 1:
            raise ValueError(f"expected one row of features, not a table of {len(row)}")
        return list(row.columns), row.to_numpy()[0]
    if hasattr(type(row), "keys"):
        return list(row.keys()), list(row)
    if fields := getattr(getattr(row, "dtype", None), "names", None):
        return list(fields), row.item()
    return list(getattr(row, "_fields", ())), row


def _numbers(cells: Any, names: list[Hashable], width: int) -> Array:
    """The cells as finite numbers, or an error that names the first which is none."""
    try:
        values = np.asarray(cells, dtype=float)
    except (TypeError, ValueError, OverflowError):
        values = np.asarray(cells, dtype=object)
    if values.shape != (width,):
        raise ValueError(f"expected a row of {width} features, not an array of shape {values.shape}")
    if values.dtype == float and np.isfinite(values).all():
        return values
    return np.array([_number(cell, name) for cell, name in zip(cells, names or range(width), strict=True)])


def _number(cell: Any, name: Hashable) -> float:
    try:
        number = float(cell)
    except OverflowError:
        number = math.inf
    except (TypeError, ValueError):
        raise ValueError(f"the feature {name!r} is {reprlib.repr(cell)}, which is not a number") from None
    if not math.isfinite(number):
        raise ValueError(f"the feature {name!r} is not finite")
    return number
