"""Samples that are handed to `predict`, laid out and scaled as the run's data was."""

import math
import re
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dog_mpi.arrays import Array
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.columns.spelling import canonical_among, folded, missing_numbers, missing_words
from dog_mpi.data.rows.checks import check_finite, rows_of_numbers
from dog_mpi.errors import InputError


def scaled_features(samples: Any, schema: Schema | None, scaling: Scaling, width: int, missing_is_zero: bool) -> Array:
    """(rows, width), from a table of columns, a list of rows by name, or an array. `width` counts any intercept."""
    names = schema.feature_names() if schema and not schema.indices else []
    try:
        values = _unscaled(samples, schema, width - scaling.intercept, names)
        features = scaling.apply(np.where(np.isnan(values), 0, values) if missing_is_zero else values)
        check_finite(features, names)
    except ValueError as error:
        raise InputError(str(error)) from None
    return features


def _unscaled(samples: Any, schema: Schema | None, width: int, names: list[str]) -> Array:
    """A missing value is NaN."""
    if isinstance(samples, str | PathLike):
        raise ValueError("expected samples, not a file's name; read it with pandas, say, or score it by data.test")
    if hasattr(samples, "toarray"):
        samples = samples.toarray()
    elif isinstance(samples, list | tuple) and samples and all(isinstance(row, Mapping) for row in samples):
        samples = {name: [row.get(name) for row in samples] for name in set().union(*samples)}
    if schema and names and hasattr(samples, "keys"):
        samples = _encoded(samples, schema)
    elif isinstance(samples, Mapping):
        raise ValueError("the run's features have no names, so give the samples as an array")
    values = rows_of_numbers(samples, width, names)
    if schema and (codes := missing_numbers(schema.missing_values)):
        values, numeric = values.copy(), width if schema.indices else len(schema.numbers)
        values[:, :numeric][np.isin(values[:, :numeric], codes)] = math.nan
    return values


def _encoded(table: Mapping[str, ArrayLike], schema: Schema) -> Array:
    given = list(table.keys())
    names = {folded(str(name)): name for name in given} | {name: name for name in given}

    def cells(name: str) -> Array:
        if name not in names and (element := re.fullmatch(r"(.*)\[(\d+)\]", name)):  # Of a Parquet file's lists.
            return _element(cells(element[1]), element[1], int(element[2]))
        if name not in names and folded(name) not in names:
            raise ValueError(f"the samples lack the column {name!r}")
        return np.atleast_1d(table[names[name if name in names else folded(name)]])

    def numbers(name: str) -> Array:
        values = cells(name)
        if values.dtype.kind in "OU":
            values = np.array(
                [math.nan if folded(str(cell)) in absent else cell for cell in values.tolist()], dtype=object
            )
        return rows_of_numbers(np.column_stack([values]), 1, [name])

    absent = missing_words(schema.missing_values)
    columns = list(map(numbers, schema.numbers))
    for column in schema.categories:
        key = canonical_among(column.levels or [])
        words = np.array(["" if cell is None else key(cell) for cell in cells(column.name)])
        missing = np.isin(words, list(absent)) & ~np.isin(words, known := list(map(key, column.levels or [])))
        if len(unknown := words[~missing & ~np.isin(words, known)]) and column.unknown == "refuse":
            raise ValueError(f"{str(unknown[0])!r} is not among the values declared for {column.name!r}")
        columns += [np.where(missing, math.nan, words == known[at]) for at in column.hot_levels]
    if len(set(map(len, columns))) > 1:
        raise ValueError("the samples' columns differ in length")
    return np.column_stack(columns)


def _element(lists: Array, name: str, place: int) -> Array:
    try:
        return np.array(lists.tolist(), dtype=float, ndmin=2)[:, place]
    except (TypeError, ValueError, IndexError):
        raise ValueError(f"the column {name!r} must hold lists of numbers, as long as those of the run") from None
