"""The clock that all nodes share: each round is one tick, a stretch of time of fixed length."""

import math
import re
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from dog_mpi.arrays import Array
from dog_mpi.config.schema.data import MAX_LABEL_DELAY, Data
from dog_mpi.errors import InputError

# Dates are stored as microseconds since 1970, in UTC if they name a zone. Numbers are stored as they are.
TimeKind = Literal["dates without a zone", "dates with a zone", "numbers"]

MICROSECONDS = 1_000_000
LAST_TICK = 2**52
UNIT_SECONDS = {
    "ms|milliseconds?": 0.001,
    "[sS]|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "[hH]|hrs?|hours?": 3600,
    "[dD]|days?": 86_400,
    "[wW]|weeks?": 604_800,
}
SPREADSHEET_DAYS = 29_000, 55_000  # The years 1980 to 2050, as spreadsheets count them.
PACKED_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])(\d\d){0,3}")


class Tick(NamedTuple):
    length: float
    in_seconds: bool  # Otherwise it is in the unit of the column's own numbers.

    def stored_length(self, kind: TimeKind) -> float:
        if kind == "numbers":
            return self.length
        if not self.in_seconds:
            raise InputError(f"data.time holds dates, so data.tick needs a unit, as in {self.length:g}s or 1h")
        return max(1, round(self.length * MICROSECONDS))

    def check_seconds(self, numbers: Array) -> None:
        """With a unit, a column of numbers is taken for seconds, unless they are plainly something else."""
        if not self.in_seconds or not len(numbers):
            return
        low, high = numbers.min(), numbers.max()
        are_packed_dates = PACKED_DATE.fullmatch(f"{low:.0f}") and PACKED_DATE.fullmatch(f"{high:.0f}")
        if high >= 1e11 or are_packed_dates or SPREADSHEET_DAYS[0] < low <= high < SPREADSHEET_DAYS[1]:
            raise InputError(
                f"data.time holds {high:.15g}, which does not look like seconds; give data.tick without a unit, "
                "in the column's own, or set data.time_format, to %Y%m%d say"
            )


def parse_tick(text: str) -> Tick:
    if tick := _length_of_time(text):
        return tick
    raise InputError(f"data.tick must be a length of time such as 30s, 15min, 1h, 1d or 2w, or a number, not {text!r}")


def label_delay(options: Data) -> int:
    """In rounds. A time is rounded up, so that no label is learnt before it is known."""
    if isinstance(given := options.label_delay or 0, int):
        return given
    if (delay := _length_of_time(given)) and delay.in_seconds:
        if not (options.tick and (tick := parse_tick(options.tick)).in_seconds):
            raise InputError(f"data.label_delay={given} needs a data.tick with a unit; otherwise give it in rounds")
        if (rounds := math.ceil(round(delay.length / tick.length, 9))) <= MAX_LABEL_DELAY:
            return rounds
    raise InputError(
        f"data.label_delay must be from 0 to {MAX_LABEL_DELAY:,} whole rounds, or a time such as 6h, not {given!r}"
    )


def _length_of_time(text: str) -> Tick | None:
    parts = re.fullmatch(r"(\d+\.?\d*(?:e[-+]?\d{1,2})?|\.\d+) *([a-zA-Z]*)", text.strip())
    if parts and float(parts[1]) > 0:
        if not parts[2]:
            return Tick(float(parts[1]), in_seconds=False)
        for unit, seconds in UNIT_SECONDS.items():
            if re.fullmatch(unit, parts[2]):
                return Tick(float(parts[1]) * seconds, in_seconds=True)
    return None


def ticks_of(times: Array, length: float) -> Array:
    """The number of each time's tick. Tick 0 begins at time 0, so that an hour's tick begins on the hour."""
    quotients = times / length
    if len(times) and np.abs(quotients).max() >= LAST_TICK:
        raise InputError("data.tick is too short for the times in data.time")
    if float(length).is_integer():
        return (times // length).astype(np.int64)
    # 0.3 / 0.1 falls just short of 3.
    return np.floor(quotients + 4 * np.spacing(np.abs(quotients))).astype(np.int64)


class Timeline(Struct):
    kind: TimeKind
    tick: float  # In the unit in which times are stored.
    first: int  # The tick that is the run's first round.

    def as_shown(self, times: Array) -> Array:
        """Numbers as they are, and dates in ISO 8601, with a fraction of a second only where there is one."""
        if self.kind == "numbers":
            return np.array([int(time) if time.is_integer() else time for time in times.tolist()], dtype=object)
        texts = np.datetime_as_string(times.astype(np.int64).astype("datetime64[us]")).tolist()
        zone = "+00:00" * (self.kind == "dates with a zone")
        return np.array([text.removesuffix(".000000").replace("T", " ") + zone for text in texts], dtype=object)

    def start_of(self, tick: int) -> str:
        if self.kind == "numbers":
            return f"{tick * self.tick:.15g}"
        text = str(np.datetime64(round(tick * self.tick), "us")).removesuffix(".000000").replace("T", " ")
        return text + " UTC" * (self.kind == "dates with a zone")
