"""Reads the columns of data.time."""

import math
import re
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.schema import Column
from dog_mpi.data.columns.spelling import folded
from dog_mpi.data.columns.timeline import TimeKind
from dog_mpi.data.readers.table import CellError, ColumnEncoder
from dog_mpi.data.readers.time_formats import check_format, parse_time
from dog_mpi.errors import InputError, listing

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
PART_ORDER = {"year": 0, "month": 1, "day": 2, "date": 2, "hour": 3, "time": 3, "minute": 4, "second": 5}


class TimeEncoder(ColumnEncoder):
    """Stores time stamps as `TimeKind` says. All that it is given must be of one kind."""

    def __init__(self, name: str, format: str | None, missing_words: frozenset[str]) -> None:
        super().__init__(Column(name), missing_words)
        self.format = format
        self.kind: TimeKind | None = None

    def require(self, kind: TimeKind) -> None:
        if self.kind not in (None, kind):
            raise CellError(0, f"the column mixes {self.kind} and {kind}, which cannot be put on one clock")
        self.kind = kind

    def encode_numbers(self, values: Array) -> Array:
        if self.format is not None:
            return self.encode_each(values)
        self.require("numbers")
        return values.astype(float, copy=False)

    def _encode_one(self, value: object) -> float:
        text = _text_of(value)
        if text.casefold() in self.missing_words:
            return math.nan
        if self.format is None and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
            self.require("numbers")
            return float(text)
        moment = parse_time(text, self.format, isinstance(value, float))
        self.require("dates with a zone" if moment.tzinfo else "dates without a zone")
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)


class PartEncoder(ColumnEncoder):
    """Stores a part of a time stamp, such as its date, as a place in `texts`."""

    def __init__(self, name: str, missing_words: frozenset[str]) -> None:
        super().__init__(Column(name, levels=[]), missing_words)
        self.texts: list[str | None] = []

    def _encode_one(self, value: object) -> float:
        text = _text_of(value)
        text = text.removesuffix(" 00:00:00" if isinstance(value, datetime) else ".0")
        self.texts.append(None if text.casefold() in self.missing_words else text)
        return len(self.texts) - 1


class ClockReader:
    """Has an encoder for each column of data.time, and makes one time of what they store for a row."""

    def __init__(self, names: list[str], format: str | None, missing_words: frozenset[str]) -> None:
        if format is not None:
            check_format(format)
        elif all(folded(name) in PART_ORDER for name in names):
            names = _in_order(names)
        self.name = " ".join(names)
        self._whole = TimeEncoder(self.name, format, missing_words)
        self._parts = [PartEncoder(name, missing_words) for name in names] if len(names) > 1 else []
        self.encoders: list[ColumnEncoder] = [*self._parts] or [self._whole]

    @property
    def kind(self) -> TimeKind | None:
        return self._whole.kind

    def times(self, stored: Array) -> Array:
        """`stored` has a column for each encoder, and all the rows that they were given since the last call."""
        if not self._parts:
            return stored[:, 0]
        distinct, choices = np.unique(stored.astype(np.int64), axis=0, return_inverse=True)
        rows = [[part.texts[code] for part, code in zip(self._parts, row, strict=True)] for row in distinct.tolist()]
        for part in self._parts:
            part.texts = []
        stamps = [None if None in row else self._joined([text for text in row if text]) for row in rows]
        return self._whole.encode(stamps, choices.ravel())

    def _joined(self, parts: list[str]) -> str:
        """Without a format, the parts are a date or its three numbers, and then a time of day or its numbers."""
        if self._whole.format is not None:
            return " ".join(parts)
        date_parts = 3 if re.fullmatch(r"\d{1,4}", parts[0]) else 1
        date, time = parts[:date_parts], parts[date_parts:]
        if time and time[0][0].isdecimal():
            date[0] = date[0].removesuffix(" 00:00:00")
        time += ["0"] * (len(time) == 1 and time[0].isdecimal())  # So that 1030 is refused, and not taken for 10:30.
        return f"{'-'.join(date)} {':'.join(part.zfill(2) for part in time)}".strip()


def _in_order(names: list[str]) -> list[str]:
    names = sorted(names, key=lambda name: PART_ORDER[folded(name)])
    if any(PART_ORDER[folded(later)] != PART_ORDER[folded(name)] + 1 for name, later in pairwise(names)):
        raise InputError(
            f"data.time: the columns {listing(names)} leave a unit out; say what they hold in data.time_format, "
            "such as '%Y %j' for a year and a day of the year"
        )
    return names


def _text_of(value: object) -> str:
    return "" if value is None else str(value).strip()
