"""A comparator that the user supplies."""

import warnings

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError


def read_comparator(path: str, rounds: int | None, parameters: int) -> Array:
    """One row for all rounds, or one for each."""
    try:
        with warnings.catch_warnings(action="ignore"):  # About an empty file, which is refused below.
            stored = (
                np.load(path)
                if path.lower().endswith(".npy")
                else np.loadtxt(path, delimiter=",", ndmin=2, encoding="utf-8-sig")
            )
        models = np.atleast_2d(np.asarray(stored, dtype=float))
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"regret.comparator: {path} must be a .npy or CSV file of plain numbers: {error}") from error
    if models.shape[1:] != (parameters,) or len(models) not in (1, rounds or len(models)):
        each = f"each of the {rounds:,} rounds" if rounds else "each round"
        raise InputError(
            f"regret.comparator: {path} has the shape {models.shape}; it needs {parameters:,} columns, "
            f"and one row or a row for {each}"
        )
    if not np.isfinite(models).all():
        raise InputError(
            f"regret.comparator: row {np.argwhere(~np.isfinite(models))[0, 0] + 1} of {path} is not finite"
        )
    return models
