"""Samples handed over in Python for a prediction, laid out as the run's data was."""

import math
import re
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dog_mpi.arrays import Array
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.columns.spelling import canonical_among, folded, missing_numbers, missing_words
from dog_mpi.errors import InputError


def as_features(samples: Any, schema: Schema | None, width: int) -> Array:
    """(rows, width), not yet scaled, from a table of columns, a list of rows by name, or an array."""
    if isinstance(samples, str | PathLike):
        raise InputError("expected samples, not a file's name; read it with pandas, say, or score it by data.test")
    if isinstance(samples, list | tuple) and samples and all(isinstance(row, Mapping) for row in samples):
        samples = {name: [row.get(name) for row in samples] for name in set().union(*samples)}
    if schema and not schema.indices and hasattr(samples, "keys"):
        values = _encoded(samples, schema)
    else:
        values = np.atleast_2d(_numbers(samples, "samples without the names of a file's columns"))
    if values.shape[1:] != (width,):
        raise InputError(f"expected rows of {width} features, not an array of shape {values.shape}")
    codes = missing_numbers(schema.missing_values) if schema else []
    if schema and codes:
        values, numeric = values.copy(), width if schema.indices else len(schema.numbers)
        values[:, :numeric][np.isin(values[:, :numeric], codes)] = math.nan
    return values


def _numbers(cells: ArrayLike, what: str) -> Array:
    try:
        return np.asarray(cells, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold numbers: {error}") from error


def _encoded(table: Mapping[str, ArrayLike], schema: Schema) -> Array:
    given = list(table.keys())
    names = {folded(str(name)): name for name in given} | {name: name for name in given}

    def cells(name: str) -> Array:
        if name not in names and (element := re.fullmatch(r"(.*)\[(\d+)\]", name)):  # Of a Parquet file's lists.
            return np.atleast_2d(_numbers(cells(element[1]).tolist(), f"the column {name!r}"))[:, int(element[2])]
        if name not in names and folded(name) not in names:
            raise InputError(f"the samples lack the column {name!r}")
        return np.atleast_1d(table[names[name if name in names else folded(name)]])

    def numbers(name: str) -> Array:
        values = cells(name)
        if values.dtype.kind in "OU":
            values = np.array([math.nan if folded(str(cell)) in absent else cell for cell in values], dtype=object)
        return _numbers(values, f"the column {name!r}")

    absent = missing_words(schema.missing_values)
    columns = list(map(numbers, schema.numbers))
    for column in schema.categories:
        key = canonical_among(column.levels or [])
        words = np.array(["" if cell is None else key(cell) for cell in cells(column.name)])
        missing = np.isin(words, list(absent)) & ~np.isin(words, known := list(map(key, column.levels or [])))
        if len(unknown := words[~missing & ~np.isin(words, known)]) and column.unknown == "refuse":
            raise InputError(f"{str(unknown[0])!r} is not among the values declared for {column.name!r}")
        columns += [np.where(missing, math.nan, words == known[at]) for at in column.hot_levels]
    if len(set(map(len, columns))) > 1:
        raise InputError("the samples' columns differ in length")
    return np.column_stack(columns)
