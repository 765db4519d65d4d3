"""Samples handed over in Python for a prediction, laid out as the run's data was."""

import math
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.schema import Schema
from dog_mpi.data.spelling import MISSING_WORDS, canonical, folded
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
    return values


def _numbers(cells: Any, what: str) -> Array:
    try:
        return np.asarray(cells, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold numbers: {error}") from error


def _encoded(table: Any, schema: Schema) -> Array:
    given = list(table.keys())
    names = {folded(str(name)): name for name in given} | {name: name for name in given}

    def cells(name: str) -> Array:
        if name not in names and folded(name) not in names:
            raise InputError(f"the samples lack the column {name!r}")
        return np.atleast_1d(table[names.get(name, names.get(folded(name)))])

    columns = [_numbers(cells(name), f"the column {name!r}") for name in schema.numbers]
    for column in schema.categories:
        words = np.array(["" if cell is None else canonical(cell) for cell in cells(column.name)])
        missing = np.isin(words, MISSING_WORDS) & ~np.isin(words, known := list(map(canonical, column.levels or [])))
        if len(unknown := words[~missing & ~np.isin(words, known)]) and column.unknown == "refuse":
            raise InputError(f"{str(unknown[0])!r} is not among the values declared for {column.name!r}")
        columns += [np.where(missing, math.nan, words == known[at]) for at in column.hot_levels]
    if len(set(map(len, columns))) > 1:
        raise InputError("the samples' columns differ in length")
    return np.column_stack(columns)
