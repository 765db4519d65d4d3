"""What every reader provides."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from dog_mpi.arrays import Array, Matrix
from dog_mpi.config.schema import Data
from dog_mpi.data.columns.schema import Column
from dog_mpi.data.columns.spelling import EXACT_WHOLE_NUMBERS, canonical, canonical_among, folded, missing_words
from dog_mpi.errors import InputError, listing, suggestion
from dog_mpi.support.compressed import open_text

CHUNK_VALUES = 1 << 19
TELLING_VALUES = 10  # Fewer may not show what kind a column is.
ROW_NAMES = re.compile(r"id|index|row|row.?(id|name|number)s?|unnamed(: 0| column 0)|__index_level_0__")
TIME_NAMES = re.compile(r"date|time|date.?time|time.?stamp")


class ColumnKind(Enum):
    NUMBER = "a number"
    CATEGORY = "a category"
    TIME = "time stamps"
    NAME = "row names"
    EMPTY = "empty"
    NESTED = "nested text"


class ParsedRows(NamedTuple):
    """Some rows, with NaN where a value is missing."""

    numbers: Matrix
    words: Array  # The categories' codes, the label, the split column and the time.


class CellError(ValueError):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


class NoRowsError(InputError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} has no rows")


class TableFile:
    """An open file of rows. Columns are given by their places, counted from 0."""

    names: list[str]
    has_names = True
    label_is_last = False
    is_sparse = False
    indexed = False  # Features have indices instead of names, and all are read.
    hidden: tuple[tuple[str, str], ...] = ()  # Columns that cannot be chosen, with the reason.
    # For each row of bare delimiters that was passed over so far, the number of rows read before it.
    empty_rows: Sequence[int] = ()

    def __init__(self, path: str, options: Data, by_header: bool) -> None:
        self.path, self.options, self.by_header = path, options, by_header
        self.missing_words = missing_words(options.missing_values)
        self.find_columns()

    def find_columns(self) -> None:
        """Sets `names`, and whatever else the file's beginning tells."""
        raise NotImplementedError

    def text(self) -> IO[str]:
        return open_text(self.path, self.options.encoding)

    @cached_property
    def _places(self) -> dict[str, int]:
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"{self.path}: two columns are named {twice[0]!r}")
        places = {name: place for place, name in enumerate(self.names)}
        return {folded(name): place for name, place in places.items()} | places

    def named(self, name: str) -> int | None:
        """The place of the column that has this name, in any letter case."""
        return self._places.get(name, self._places.get(folded(name)))

    def find(self, name: str, key: str) -> int:
        """The place of the column that a key gives by name or by position."""
        names, place = self.names, self.named(name)
        if place is None and name.strip().removeprefix("-").isdecimal() and -len(names) <= int(name) < len(names):
            place = int(name) % len(names)
        if place is None:
            hint = "; write a list as [a, b]" if "," in name else suggestion(name, names[:1000])
            raise InputError(f"{key}: {self.path} has no column {name!r} among {listing(names)}{hint}")
        return place

    def kind(self, place: int, as_label: bool = False) -> ColumnKind:
        """With `by_header`, no row can change it."""
        guess = self.kind_by_name if self.by_header else self.kind_by_rows
        return self.declared_kind(place, as_label) or guess(place, as_label)

    def declared_kind(self, place: int, as_label: bool = False) -> ColumnKind | None:
        """If the type that the file gives the column settles it."""
        return None

    def kind_by_rows(self, place: int, as_label: bool = False) -> ColumnKind:
        raise NotImplementedError

    def kind_by_name(self, place: int, as_label: bool = False) -> ColumnKind:
        name = folded(self.names[place])
        if ROW_NAMES.fullmatch(name):
            return ColumnKind.NAME
        if name.startswith("unnamed column"):
            return ColumnKind.EMPTY
        return ColumnKind.TIME if TIME_NAMES.fullmatch(name) and not as_label else ColumnKind.NUMBER

    def evidence(self) -> float:
        """How well the first rows show the columns' kinds: from 0 if they have no value, to 1 if each has enough."""
        return 1.0

    def guessed_names(self, place: int) -> Iterator[list[object]]:
        """All cells of a column, some at a time, if only its first rows made it pass for row names."""
        return iter(())

    def levels(self, place: int) -> list[str] | None:
        """The values that the file's header declares for a column."""
        return None

    def number_style(self, place: int) -> str | None:
        """How a column of whole numbers spells them, as in `Column.style`."""
        return None

    def chunks(self, numbers: list[int], words: list[tuple[int, "ColumnEncoder"]]) -> Iterator[ParsedRows]:
        raise NotImplementedError

    def row_numbers(self, rows: Array | int) -> Array:
        """From rows as they were read, to their numbers below the header, from 1."""
        return np.asarray(rows + 1 + np.searchsorted(self.empty_rows, rows, side="right"))

    def error(self, row: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.path}, data row {self.row_numbers(row)}, column {column!r}: {problem}")

    @contextmanager
    def locating(self, first_row: int, column: str) -> Iterator[None]:
        """Gives a CellError of the chunk that begins with this row its place in the file."""
        try:
            yield
        except CellError as error:
            raise self.error(first_row + error.row, column, str(error)) from None


class ColumnEncoder:
    """Turns one column's values into what is stored: numbers as they are, words as their codes."""

    def __init__(self, column: Column, missing_words: frozenset[str]) -> None:
        self.column, self.missing_words = column, missing_words
        self._key = canonical_among(column.levels or [])
        self.spellings: Counter[object] | None = None  # If it is given one, it counts the cells in it.
        self.doubts_na = False  # Among words that nobody has listed, NA may be North America.
        self._codes = {self._key(level): code for code, level in enumerate(column.levels or [])}

    def encode(self, distinct: Sequence[object], choices: Array) -> Array:
        """The stored form of `distinct[choices]`."""
        stored = np.full(len(distinct), math.nan)
        used, first_rows = np.unique(choices, return_index=True)
        for row, choice in sorted(zip(first_rows.tolist(), used.tolist(), strict=True)):
            try:
                stored[choice] = self._encode_one(distinct[choice])
            except ValueError as error:
                raise CellError(row, str(error)) from None
        if self.spellings is not None:
            self.spellings.update(
                {distinct[at]: int(n) for at, n in enumerate(np.bincount(choices)) if stored[at] >= 0}
            )
        return stored[choices]

    def encode_each(self, values: Array) -> Array:
        distinct, choices = np.unique(values, return_inverse=True)
        return self.encode(distinct.tolist(), choices)

    def encode_numbers(self, values: Array) -> Array:
        if self.column.levels is None:
            return values.astype(float, copy=False)
        if values.dtype.kind == "f" and len(rounded := np.flatnonzero(np.abs(values) >= EXACT_WHOLE_NUMBERS)):
            raise CellError(int(rounded[0]), "as a float, so large a number may have been rounded; store it as text")
        distinct, choices = np.unique(values, return_inverse=True)
        return self.encode([canonical(value) for value in distinct], choices)

    def _encode_one(self, value: object) -> float:
        key, levels = self._key("" if value is None else value), self.column.levels
        if key in self._codes:
            return self._codes[key]
        if key == "na" and self.doubts_na:
            raise ValueError(f"{value!r} may be a class or no label; list the classes in data.classes")
        if key.casefold() in self.missing_words:
            return math.nan
        if levels is None:
            try:
                return float(key)
            except ValueError:
                raise ValueError(not_a_number(value)) from None
        if self.column.unknown == "ignore":
            return -1
        if self.column.unknown == "refuse":
            raise ValueError(
                f"{value!r} is not among its values ({listing(levels)}); see data.classes, data.categories, data.sites"
            )
        if len(levels) >= self.column.most_levels:
            raise ValueError(f"over {len(levels):,} different words; see data.drop, or list them in data.categories")
        self._codes[key] = len(levels)
        levels.append(str(value).strip())
        return self._codes[key]


def not_a_number(value: object) -> str:
    return (
        f"{value!r} is not a number. Mend it; or, if the column holds words, list them in data.categories "
        "(data.classes for the label) or see data.drop; for separators within numbers, see data.decimal; "
        "if it means a missing value, list it in data.missing_values"
    )
