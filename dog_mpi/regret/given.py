"""A comparator that the user supplies."""

import warnings

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError
from dog_mpi.learning.domains import Domain, OwnDomain
from dog_mpi.learning.models.base import ModelFamily


def read_comparator(path: str, rounds: int | None, family: ModelFamily, domain: Domain | None) -> Array:
    """One row for all rounds, or one for each. A row has the parameters, and then any buffers."""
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
    parameters, buffers = family.parameters, family.initial.buffers.size
    models = models.T if models.shape == (parameters + buffers, 1) else models  # As `np.savetxt` writes one model.
    if models.shape[1:] != (parameters + buffers,) or len(models) not in (1, rounds or len(models)):
        each = f"each of the {rounds:,} rounds" if rounds else "each round"
        parts = f" (the module's {parameters:,} parameters, then its buffers, as in a result's `models` and `buffers`)"
        raise InputError(
            f"regret.comparator: {path} has the shape {models.shape}; it needs {parameters + buffers:,} columns"
            f"{parts * bool(buffers)}, and one row or a row for {each}"
        )
    if not (are_finite := np.isfinite(models[:, :parameters]).all(axis=1)).all():
        raise InputError(f"regret.comparator: row {are_finite.argmin() + 1} of {path} is not finite")
    if isinstance(domain, OwnDomain) and not (are_in := domain.contains(models[:, :parameters])).all():
        raise InputError(f"regret.comparator: row {are_in.argmin() + 1} of {path} lies outside the domain")
    return models
