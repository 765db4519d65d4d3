"""Columns of text, or of Arrow's types: what kind they are, and their values as numbers."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dog_mpi.arrays import Array
from dog_mpi.data.readers.table import CellError, Chunk, ColumnEncoder, ColumnKind, TableFile, not_a_number
from dog_mpi.data.spelling import MISSING_WORDS, TRUTH_VALUES, folded

NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?inf(inity)?"
# What is meant as a number, such as 1,5 or $12 or 3 kg, must be read as one or refused, never made a category.
LOOKS_NUMERIC = re.compile(rf"{NUMBER}|true|false|\W{{0,3}}\d[\d\s.,']*(e[-+]?\d+)?\W*[a-z]{{0,3}}")
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
LOOKS_LIKE_TIME = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}([ t,].*)?|\d{{4}}-\d\d|\d\d?:\d\d.*|\d{{8}}t\d.*"
    rf"|(\w+,? )?(\d\d?[-. ]+{MONTH}|{MONTH}\.? \d\d?)[-., ]+\d\d.*"
)
ROW_NAMES = re.compile(r"id|index|row|row.?(id|name|number)s?|unnamed(: 0| column 0)|__index_level_0__")
TIME_NAMES = re.compile(r"date|time|date.?time|time.?stamp")
# How a number with separators between its thousands looks, for each decimal mark.
GROUPED = {"point": r"^[-+]?\d{1,3}(,\d{3})+(\.\d*)?$", "comma": r"^[-+]?\d{1,3}(\.\d{3})+(,\d*)?$"}


def tidy(cell: Any) -> str:
    return folded("" if cell is None else str(cell)).strip("\"'")


def kind_of(name: str, cells: list[Any], as_label: bool) -> ColumnKind:
    """By a sample of the column. One number makes it numeric, so that a typing error is refused and not one-hot."""
    present = [text for text in map(tidy, cells) if text not in MISSING_WORDS]
    if not present:
        return ColumnKind.EMPTY if name.startswith("unnamed column") else ColumnKind.NUMBER
    if 2 * sum(bool(LOOKS_LIKE_TIME.fullmatch(text)) for text in present) > len(present):
        return ColumnKind.TIME
    plain = [float(text) for text in present if re.fullmatch(NUMBER, text)]
    numeric = sum(bool(LOOKS_NUMERIC.fullmatch(text)) for text in present)
    if as_label:
        numeric = sum(bool(re.fullmatch(f"{NUMBER}|true|false", text.replace(",", "."))) for text in present)
        return ColumnKind.NUMBER if 2 * numeric > len(present) else ColumnKind.CATEGORY
    distinct = len(set(present))
    if TIME_NAMES.fullmatch(folded(name)) and len(plain) == len(present) and distinct > 2 and plain == sorted(plain):
        return ColumnKind.TIME
    are_names = distinct >= max(10, 0.9 * len(present)) and 2 * numeric < distinct
    if are_names or (distinct == len(present) and ROW_NAMES.fullmatch(folded(name))):
        return ColumnKind.NAME
    return ColumnKind.NUMBER if numeric else ColumnKind.CATEGORY


def to_numbers(cells: Any, decimal: str, grouped: bool) -> Array:
    """`grouped` allows separators between thousands, which only a stated decimal mark makes safe."""
    is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    if decimal == "point" or not is_text:
        try:
            return _floats(pc.cast(cells, pa.float64(), safe=False))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells = pc.cast(cells, pa.string())
    text = pc.utf8_lower(pc.utf8_trim(cells, " \t\"'\N{NO-BREAK SPACE}"))
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    for word, number in TRUTH_VALUES.items():
        text = pc.replace_substring_regex(text, f"^{word}$", number)
    other_mark = "," if decimal == "point" else "."
    if grouped:
        text = pc.if_else(
            pc.match_substring_regex(text, GROUPED[decimal]), pc.replace_substring(text, other_mark, ""), text
        )
    if decimal == "comma":
        text = pc.replace_substring(pc.replace_substring(text, ".", "point"), ",", ".")
    missing = pc.match_substring_regex(text, f"^({'|'.join(map(re.escape, MISSING_WORDS))})$")
    wrong = pc.indices_nonzero(pc.invert(pc.or_(missing, pc.match_substring_regex(text, f"^({NUMBER})$"))))
    if len(wrong):
        row = wrong[0].as_py()
        raise CellError(row, not_a_number(cells[row].as_py()))
    return _floats(pc.cast(pc.if_else(missing, pa.nulls(len(text), text.type), text), pa.float64()))


def _floats(numbers: Any) -> Array:
    """Straight from Arrow's buffers: `to_numpy` would import pandas where it is installed."""
    values = np.frombuffer(numbers.buffers()[1], count=len(numbers), offset=8 * numbers.offset)
    if numbers.null_count:
        bits = np.unpackbits(np.frombuffer(numbers.buffers()[0], dtype=np.uint8), bitorder="little")
        values = np.where(bits[numbers.offset : numbers.offset + len(numbers)], values, math.nan)
    return values


class ArrowTable(TableFile):
    """A table whose reader gives Arrow columns."""

    decimal = "point"
    grouped = False

    def sample(self, place: int) -> list[Any]:
        raise NotImplementedError

    def batches(self, places: list[int]) -> Iterator[dict[int, Any]]:
        raise NotImplementedError

    def kind(self, place: int, as_label: bool = False) -> ColumnKind:
        return kind_of(self.names[place], self.sample(place), as_label)

    def chunks(self, numbers: list[int], words: list[tuple[int, ColumnEncoder]]) -> Iterator[Chunk]:
        done = 0
        columns: list[tuple[int, ColumnEncoder | None]] = [*((place, None) for place in numbers), *words]
        for batch in self.batches(sorted({place for place, _ in columns})):
            values = np.empty((len(batch[words[0][0]]), len(columns)), order="F")
            for index, (place, encoder) in enumerate(columns):
                try:
                    values[:, index] = self._stored(batch[place], encoder)
                except CellError as error:
                    raise self.error(done + error.row, self.names[place], error.problem) from None
            yield Chunk(values[:, : len(numbers)], values[:, len(numbers) :])
            done += len(values)

    def _stored(self, cells: Any, encoder: ColumnEncoder | None) -> Array:
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if encoder is None or encoder.column.levels is None:
            return to_numbers(cells, self.decimal, self.grouped)
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
        words = [word.strip().strip('"') if isinstance(word, str) else word for word in encoded.dictionary.to_pylist()]
        return encoder.encode(words, _floats(pc.cast(encoded.indices, pa.float64())).astype(int))
