"""One sample's features, as a program hands them to a Learner."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema.data import MAX_FEATURES
from dog_mpi.data.rows.checks import finite_row
from dog_mpi.errors import InputError, listing
from dog_mpi.kernels import copy_if_finite

GIVE_NAMES = "give the Learner the list of all names as `features`"


def width_and_names(features: int | Iterable[Hashable]) -> tuple[int, list[Hashable]]:
    """Given either of the two."""
    names = list(features) if isinstance(features, Iterable) and not isinstance(features, str) else []
    width: Any = len(names) or features
    if (
        not isinstance(width, int | float | np.number)
        or width not in range(1, MAX_FEATURES + 1)
        or len(set(names)) < len(names)
    ):
        raise InputError(f"features must be a whole number from 1 to {MAX_FEATURES:,}, or a list of distinct names")
    return int(width), names


class FeatureRow:
    """Reads a row into `values`: by name if it has names, and otherwise by position.

    A row with names may leave features out, which are then 0. Unless the names were given, the first such row must
    have them all. A table's keep their order, as rows without names would. A mapping's are sorted, so that ranks agree.
    """

    def __init__(self, width: int, names: list[Hashable]) -> None:
        self.width, self.values = width, np.zeros(width)
        self._expected: list[str] = []  # The names that were found earlier, as `repr` shows them.
        self._given_names = names
        self._name(names)

    def _name(self, names: list[Hashable]) -> None:
        self.names, self._known = names, set(names)
        self._keys = tuple(names)  # A dictionary with just these is read the quick way.

    @property
    def shown_names(self) -> list[str]:
        """As `repr` shows them, in their order. There are none until they are given, found or loaded."""
        return [repr(name.item() if isinstance(name, np.generic) else name) for name in self.names] or self._expected

    def save(self) -> dict[str, Any]:
        return {"names": list(map(repr, self.names)) or self._expected}

    def restore(self, saved: dict[str, Array]) -> None:
        self._expected = saved["names"].tolist()
        self._name(self._given_names)  # A prediction before the load may have brought others.

    def read(self, features: Any) -> Array:
        if copy_if_finite(self.values, features, self._keys):
            return self.values
        if isinstance(features, Mapping):
            return self._read_by_name(features, is_table=False)
        columns, cells = _columns_and_cells(features)
        if self._are_names(columns):
            if len(set(columns)) < len(columns):
                twice = next(name for name in columns if columns.count(name) > 1)
                raise ValueError(f"the feature {twice!r} stands twice")
            return self._read_by_name(dict(zip(columns, cells, strict=True)), is_table=True)
        self.values[:] = finite_row(cells, self.width, self.names)
        return self.values

    def _are_names(self, columns: list[Hashable]) -> bool:
        """Numbers and dates may only say where in a longer series the row was cut out."""
        return any(isinstance(name, str) for name in columns) or not self._known.isdisjoint(columns)

    def _read_by_name(self, features: Mapping[Hashable, Any], is_table: bool) -> Array:
        if not self.names:
            self._read_with_own_names(features, is_table)
        elif unknown := [name for name in features if name not in self._known]:
            advice = "; pass only the values to have a row read by position" * is_table
            raise ValueError(f"the feature {unknown[0]!r} is not one of {listing(self.names)}{advice}")
        else:
            self._fill(features, self.names)
        return self.values

    def _read_with_own_names(self, features: Mapping[Hashable, Any], is_table: bool) -> None:
        """They hold for all later rows."""
        expected, shown = self._expected, {repr(name): name for name in features}
        if len(features) != self.width or (expected and set(expected) != set(shown)):
            wanted = listing(expected) if expected else f"all {self.width} features"
            raise ValueError(f"the first row with names must have {wanted}, not {listing(features)}; or {GIVE_NAMES}")
        names = [shown[name] for name in expected] or _in_own_order(features, is_table)
        self._fill(features, names)
        self._name(names)

    def _fill(self, features: Mapping[Hashable, Any], names: list[Hashable]) -> None:
        self.values[:] = finite_row([features.get(name, 0.0) for name in names], self.width, names)


class PrivateFeatureRow(FeatureRow):
    """Under privacy no row may decide how another is read. So unless the names were given, each row has its own."""

    def __init__(self, width: int, names: list[Hashable], has_peers: bool) -> None:
        super().__init__(width, names)
        self._has_peers = has_peers

    def _read_with_own_names(self, features: Mapping[Hashable, Any], is_table: bool) -> None:
        if len(features) != self.width:
            raise ValueError(
                f"under privacy.epsilon every row with names must have all {self.width} features, "
                f"not {listing(features)}; or {GIVE_NAMES}"
            )
        self._fill(features, names := _in_own_order(features, is_table))
        if self._has_peers and not self._expected and names != _in_sorted_order(names):
            raise InputError(  # Only a table has another order, and that is the same for all its rows.
                f"under privacy, nothing checks that the other ranks have the order {listing(names)}; {GIVE_NAMES}"
            )
        shown = list(map(repr, names))
        self._expected = self._expected or shown
        if shown != self._expected:  # A refusal would let the first row's names decide whether all later rows count.
            warnings.warn(
                f"the features {listing(shown)} are read in the places of {listing(self._expected)}; {GIVE_NAMES}",
                stacklevel=1,  # From one place, so that Python shows each message only once.
            )
        elif not is_table and all(type(name) is str for name in names):
            self._keys = tuple(names)  # Only a short cut: it reads a row as sorting would.


def _in_own_order(names: Iterable[Hashable], is_table: bool) -> list[Hashable]:
    return list(names) if is_table else _in_sorted_order(names)


def _in_sorted_order(names: Iterable[Hashable]) -> list[Hashable]:
    return sorted(names, key=lambda name: (isinstance(name, str), name if isinstance(name, int) else str(name)))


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
