"""Whether a row's cells are numbers, finite, and as many as the features.

A refusal is a ValueError that names the first faulty cell. It may quote that cell, so it must stay on its rank.
"""

import math
import reprlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from dog_mpi.arrays import Array

Names = Sequence[Hashable]  # Of the features. Without any, a message gives a feature's place.


def finite_row(cells: Any, width: int, names: Names = ()) -> Array:
    """It may share the memory of `cells`. A `width` of 0 is not yet known."""
    values = _as_array(cells)
    if values.shape != (width or values.size or 1,):
        raise ValueError(f"expected a row of {width or 'some'} features, not an array of shape {values.shape}")
    values = _as_floats(values, names)
    if np.count_nonzero(is_finite := np.isfinite(values)) < len(values):  # Quicker than `all` on a short row.
        place = int(is_finite.argmin())
        if list(cells)[place] is None:
            raise _no_number(None, (place,), names)
        raise ValueError(f"{_cell_at((place,), names)} is not finite")
    return values


def rows_of_numbers(cells: Any, width: int, names: Names = ()) -> Array:
    """(rows, width), where None is NaN. Once those are filled in, `check_finite` completes the check."""
    values = np.atleast_2d(_as_array(cells))
    if values.shape[1:] != (width,):
        raise ValueError(f"expected rows of {width} features, not an array of shape {values.shape}")
    return _as_floats(values, names)


def check_finite(rows: Array, names: Names = ()) -> None:
    if not (is_finite := np.isfinite(rows)).all():
        raise ValueError(f"{_cell_at(np.argwhere(~is_finite)[0], names)} is missing or not finite")


def _as_array(cells: Any) -> Array:
    """Of floats if it can be, and otherwise of the cells themselves."""
    try:
        return np.asarray(cells, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return np.asarray(cells, dtype=object)


def _as_floats(cells: Array, names: Names) -> Array:
    if cells.dtype.kind == "f":
        return cells
    values = np.empty(cells.shape)
    for place, cell in np.ndenumerate(cells):
        try:
            values[place] = math.nan if cell is None else float(cell)
        except OverflowError:
            values[place] = math.inf
        except (TypeError, ValueError):
            raise _no_number(cell, place, names) from None
    return values


def _no_number(cell: Any, place: Sequence[int], names: Names) -> ValueError:
    return ValueError(f"{_cell_at(place, names)} is {reprlib.repr(cell)}, which is not a number")


def _cell_at(place: Sequence[int], names: Names) -> str:
    feature = f"the feature {names[place[-1]]!r}" if names else f"feature {place[-1]}"
    return f"row {place[0]}: {feature}" if len(place) > 1 else feature
