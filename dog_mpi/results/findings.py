"""A share of a run's results, before they are joined and written."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dog_mpi.arrays import Array

Columns = dict[str, Array]
ROWS_AT_ONCE = 1 << 14


def whole_numbers(counts: Array) -> Array:
    """A column of counts, of which some may be unknown."""
    return np.array([count if math.isnan(count) else int(count) for count in counts.tolist()], dtype=object)


class Table(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Iterable[Any]]

    @classmethod
    def of(cls, columns: Columns) -> "Table":
        """Its rows are made as they are written, since Python's numbers take far more memory than an array's."""
        starts = range(0, len(next(iter(columns.values()))), ROWS_AT_ONCE)
        pieces = ((column[start : start + ROWS_AT_ONCE].tolist() for column in columns.values()) for start in starts)
        return cls(list(columns), (row for piece in pieces for row in zip(*piece, strict=True)))


@dataclass
class Findings:
    """What one part of a run has to report, on rank 0."""

    facts: dict[str, Any] = field(default_factory=dict)  # For summary.json, where nested keys are merged.
    rounds: Columns = field(default_factory=dict)  # For rounds.csv.
    nodes: Columns = field(default_factory=dict)  # For nodes.csv.
    notes: list[str] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)  # CSV files of its own, by their names in `results.FILES`.
