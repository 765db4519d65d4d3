"""Reads the column data.time."""

import math
import re
from datetime import UTC, datetime, timedelta

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.schema import Column
from dog_mpi.data.columns.timeline import TimeKind
from dog_mpi.data.readers.table import CellError, ColumnEncoder

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class TimeEncoder(ColumnEncoder):
    """Stores time stamps as `clock.TimeKind` says. All that it is given must be of one kind."""

    def __init__(self, name: str, format: str | None, missing_words: frozenset[str]) -> None:
        super().__init__(Column(name), missing_words)
        self.format = format
        self.kind: TimeKind | None = None

    def require(self, kind: TimeKind, row: int = 0) -> None:
        if self.kind not in (None, kind):
            raise CellError(row, f"the column mixes {self.kind} and {kind}, which cannot be put on one clock")
        self.kind = kind

    def encode_numbers(self, values: Array) -> Array:
        if self.format is not None:
            distinct, choices = np.unique(values, return_inverse=True)
            return self.encode([f"{value:.0f}" for value in distinct], choices)
        self.require("numbers")
        return values.astype(float, copy=False)

    def _encode_one(self, value: object) -> float:
        text = "" if value is None else str(value).strip()
        if text.casefold() in self.missing_words:
            return math.nan
        if self.format is None and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
            self.require("numbers")
            return float(text)
        try:
            if self.format is not None:
                moment = datetime.strptime(text, self.format)
            else:
                moment = datetime.fromisoformat(re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", re.sub(" ?UTC$", "Z", text)))
        except (ValueError, re.error):
            if self.format is not None:
                raise ValueError(f"{text!r} does not fit data.time_format={self.format}") from None
            raise ValueError(
                f"{text!r} is not a time such as 2024-05-31 17:00; for another form, set data.time_format, "
                "to '%d/%m/%Y %H:%M' say"
            ) from None
        self.require("dates with a zone" if moment.tzinfo else "dates without a zone")
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)
