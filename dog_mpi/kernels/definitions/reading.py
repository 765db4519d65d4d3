"""From the rows that a program or the shards hold to samples."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from dog_mpi.arrays import Array, first_places, joined_ranges

Stretches = tuple[Array, Array, Array | None]  # A `NodeRows` of data/streams/node_rows.py.


def read_rows(
    out: Array,
    features: Array,
    labels: Array,
    stretches: Stretches,
    fill: Array | None,
    centre: Array | None,
    scale: Array | None,
) -> Array:
    """Copy each node's rows of `features` into `out`, which is padded or packed. Returns their labels, node by node.

    A value becomes (value - centre) / scale, where a missing one is `fill`. None leaves a step out, and the arrays may
    have a row for each node. The padding becomes 1, and so does a further column for the intercept.
    """
    starts, counts, listed = stretches
    found = joined_ranges(starts, counts) if listed is None else listed[joined_ranges(starts, counts)]
    values = features.take(found, axis=0)

    def of_each_row(part: Array) -> Array:
        return part.repeat(counts, axis=0) if part.ndim > 1 else part

    if fill is not None:
        values = np.where(np.isnan(values), of_each_row(fill), values)
    if centre is not None and scale is not None:
        values = (values - of_each_row(centre)) / of_each_row(scale)
    rows = out.reshape(len(out) * out.shape[1], out.shape[2])
    rows[:] = 1
    rows[joined_ranges(first_places(out, counts), counts), : features.shape[1]] = values
    return labels.take(found)


def copy_if_finite(out: Array, row: Any, names: tuple[Hashable, ...]) -> bool:
    """Whether the row is of a usual kind and has a finite number for each place of `out`, which then holds them.

    The usual kinds are a list, a tuple, an array of numbers, and a dictionary with just these names.
    """
    try:
        if type(row) is dict and len(row) == len(names):
            row = [row[name] for name in names]
        if type(row) is np.ndarray and row.shape == out.shape and np.can_cast(row.dtype, float):
            out[:] = row
        elif type(row) in (list, tuple) and len(row) == len(out):
            out[:] = [math.ldexp(cell, 0) for cell in row]  # Unlike `float`, it takes no text.
        else:
            return False
    except (KeyError, TypeError, OverflowError):
        return False
    return bool(np.isfinite(out).all())
