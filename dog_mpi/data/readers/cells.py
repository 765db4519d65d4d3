"""Columns of text, or of Arrow's types: what kind they are, and their values as numbers."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dog_mpi.arrays import Array
from dog_mpi.data.columns.spelling import TRUTH_VALUES, are_long_ids, cased_like, folded
from dog_mpi.data.readers.table import (
    ROW_NAMES,
    TELLING_VALUES,
    TIME_NAMES,
    CellError,
    ColumnEncoder,
    ColumnKind,
    ParsedRows,
    TableFile,
    not_a_number,
)
from dog_mpi.data.readers.times import TimeEncoder

NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?inf(inity)?"
# What is meant as a number, such as 1,5 or $12 or 3 kg, must be read as one or refused, never made a category.
LOOKS_NUMERIC = re.compile(rf"{NUMBER}|true|false|\W{{0,3}}\d[\d\s.,']*(e[-+]?\d+)?\W*[a-z]{{0,3}}")
ORDINAL = re.compile(r"\d+(st|nd|rd|th)")
# Several features in one cell, such as [0.5, -1] or age:0.5, differ from row to row as names do.
HOLDS_NUMBERS = re.compile(
    rf"[\[({{]\s*({NUMBER})([ ,;]+({NUMBER}))*[ ,]*[\])}}]|[\w:]+:-?\d*\.\d+|(-?\d*\.\d+[ ;|]+)+\S+"
)
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
LOOKS_LIKE_TIME = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}([ t,].*)?|\d{{4}}-\d\d|\d\d?:\d\d.*|\d{{8}}t\d.*"
    rf"|(\w+,? )?(\d\d?[-. ]+{MONTH}|{MONTH}\.? \d\d?)[-., ]+\d\d.*"
)
# How a number with separators between its thousands looks, for each decimal mark.
GROUPED = {"point": r"^[-+]?\d{1,3}(,\d{3})+(\.\d*)?$", "comma": r"^[-+]?\d{1,3}(\.\d{3})+(,\d*)?$"}
# `pa.scalar` would import pandas where it is installed.
NAN = pa.Array.from_buffers(pa.float64(), 1, [None, pa.py_buffer(np.array([math.nan]))])[0]


def tidy(cell: object) -> str:
    return folded("" if cell is None else str(cell)).strip("\"'")


def looks_numeric(cell: str) -> bool:
    return bool(LOOKS_NUMERIC.fullmatch(tidy(cell)))


def kind_of(name: str, cells: Sequence[object], missing_words: frozenset[str], as_label: bool) -> ColumnKind:
    """By a sample of the column. One number makes it numeric, so that a typing error is refused and not one-hot."""
    present = [text for text in map(tidy, cells) if text not in missing_words]
    if not present:
        return ColumnKind.EMPTY if name.startswith("unnamed column") else ColumnKind.NUMBER
    if 2 * sum(bool(LOOKS_LIKE_TIME.fullmatch(text)) for text in present) > len(present):
        return ColumnKind.TIME
    if as_label:
        numeric = sum(bool(re.fullmatch(f"{NUMBER}|true|false", text.replace(",", "."))) for text in present)
        return ColumnKind.NUMBER if 2 * numeric > len(present) and not are_long_ids(present) else ColumnKind.CATEGORY
    if _counts_time(name, present):
        return ColumnKind.TIME
    if 2 * sum(bool(HOLDS_NUMBERS.fullmatch(text[:10_000])) for text in present) > len(present) >= 10:
        return ColumnKind.NUMBER if len(set(present)) >= 0.9 * len(present) else ColumnKind.CATEGORY
    numbers = [text for text in present if LOOKS_NUMERIC.fullmatch(text) and not ORDINAL.fullmatch(text)]
    distinct = len(set(present))
    are_names = distinct >= max(10, 0.9 * len(present)) and 2 * len(numbers) < distinct
    if are_names or (distinct == len(present) and ROW_NAMES.fullmatch(folded(name))):
        return ColumnKind.NAME
    # 4wd among fwd and rwd is a word; 3kg among 4kg and 5kg is a number with a unit.
    are_words = all(re.fullmatch(r"\d+[a-z]+", text) for text in numbers) and 2 * len(set(numbers)) < distinct
    return ColumnKind.CATEGORY if are_words else ColumnKind.NUMBER


def _counts_time(name: str, present: list[str]) -> bool:
    """Whether rising numbers stamp the rows. A `time` with few small values is a measurement, such as an age."""
    if not TIME_NAMES.fullmatch(folded(name)) or not all(re.fullmatch(NUMBER, text) for text in present):
        return False
    numbers, distinct = list(map(float, present)), len(set(present))
    is_measurement = folded(name) == "time" and 4 * distinct <= len(numbers) and numbers[-1] < 1e6
    return distinct > 2 and numbers == sorted(numbers) and not is_measurement


def to_numbers(cells: pa.Array, decimal: str, grouped: bool, missing_words: frozenset[str]) -> Array:
    """`grouped` allows separators between thousands, which only a stated decimal mark makes safe."""
    is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    if decimal == "point" or not is_text:
        try:
            return _floats(pc.cast(cells, pa.float64(), safe=False))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells = pc.cast(cells, pa.string())
    text = pc.utf8_lower(pc.utf8_trim(cells, " \t\"'\N{NO-BREAK SPACE}"))
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    missing = pc.match_substring_regex(text, f"^({'|'.join(map(re.escape, missing_words))})$")
    for word, number in TRUTH_VALUES.items():
        text = pc.replace_substring_regex(text, f"^{word}$", number)
    other_mark = "," if decimal == "point" else "."
    if grouped:
        text = pc.if_else(
            pc.match_substring_regex(text, GROUPED[decimal]), pc.replace_substring(text, other_mark, ""), text
        )
    if decimal == "comma":
        text = pc.replace_substring(pc.replace_substring(text, ".", "point"), ",", ".")
    wrong = pc.indices_nonzero(pc.invert(pc.or_(missing, pc.match_substring_regex(text, f"^({NUMBER})$"))))
    if len(wrong):
        row = wrong[0].as_py()
        raise CellError(row, not_a_number(cells[row].as_py()))
    return _floats(pc.cast(pc.if_else(missing, pa.nulls(len(text), text.type), text), pa.float64()))


def _to_times(cells: pa.Array, encoder: TimeEncoder) -> Array | None:
    """By Arrow, if it can read every cell in one way; that is many times faster than the encoder."""
    if cells.null_count == len(cells):
        return np.full(len(cells), math.nan)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        types = [pa.timestamp("us", getattr(cells.type, "tz", None))]
    elif encoder.format is None:
        types = [pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")]
    else:
        types = []
    for type in types:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            times = pc.cast(cells, type, safe=False)
            if pa.types.is_floating(type):
                encoder.require("numbers")
                return _floats(times)
            encoder.require("dates with a zone" if type.tz else "dates without a zone")
            return _floats(pc.cast(pc.cast(times, pa.int64()), pa.float64(), safe=False))
    return None


def _floats(numbers: pa.Array) -> Array:
    """With NaN for null. `to_numpy` would import pandas where it is installed."""
    return np.from_dlpack(pc.coalesce(numbers, NAN) if numbers.null_count else numbers)


class ArrowTable(TableFile):
    """A table whose reader gives Arrow columns."""

    decimal = "point"
    grouped = False

    def sample(self, place: int) -> Sequence[object]:
        raise NotImplementedError

    def batches(self, places: list[int]) -> Iterator[dict[int, pa.Array]]:
        raise NotImplementedError

    def kind_by_rows(self, place: int, as_label: bool = False) -> ColumnKind:
        return kind_of(self.names[place], self.sample(place), self.missing_words, as_label)

    def guessed_names(self, place: int) -> Iterator[list[object]]:
        is_up_to_rows = not self.declared_kind(place) and self.kind_by_name(place) is ColumnKind.NUMBER
        if is_up_to_rows and self.kind_by_rows(place) is ColumnKind.NAME:
            for batch in self.batches([place]):
                yield batch[place].to_pylist()

    def evidence(self) -> float:
        def values(place: int) -> int:
            present = (cell for cell in self.sample(place) if tidy(cell) not in self.missing_words)
            return len(list(islice(present, TELLING_VALUES)))

        return sum(map(values, range(len(self.names)))) / (TELLING_VALUES * len(self.names))

    def number_style(self, place: int) -> str | None:
        texts = [str(cell).strip().strip('"') for cell in self.sample(place) if tidy(cell) not in self.missing_words]
        if texts and all(text.casefold() in TRUTH_VALUES for text in texts):
            return cased_like(texts[0], "true")
        is_padded = any(re.fullmatch(r"0\d+", text) for text in texts) and len(set(map(len, texts))) == 1
        return "1".zfill(len(texts[0])) if is_padded else None

    def chunks(self, numbers: list[int], words: list[tuple[int, ColumnEncoder]]) -> Iterator[ParsedRows]:
        done = 0
        columns: list[tuple[int, ColumnEncoder | None]] = [*((place, None) for place in numbers), *words]
        for batch in self.batches(sorted({place for place, _ in columns})):
            values = np.empty((len(batch[words[0][0]]), len(columns)), order="F")
            for index, (place, encoder) in enumerate(columns):
                with self.locating(done, self.names[place]):
                    values[:, index] = self._stored(batch[place], encoder)
            yield ParsedRows(values[:, : len(numbers)], values[:, len(numbers) :])
            done += len(values)

    def _stored(self, cells: pa.Array, encoder: ColumnEncoder | None) -> Array:
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if isinstance(encoder, TimeEncoder):
            if (times := _to_times(cells, encoder)) is not None:
                return times
        elif encoder is None or encoder.column.levels is None:
            return to_numbers(cells, self.decimal, self.grouped, self.missing_words)
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
        words = [word.strip().strip('"') if isinstance(word, str) else word for word in encoded.dictionary.to_pylist()]
        return encoder.encode(words, np.from_dlpack(encoded.indices))
