"""The values that a run's nodes began with. A result needs the frozen ones to predict, and a resume needs all."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from dog_mpi import results
from dog_mpi.errors import InputError
from dog_mpi.learning.models.base import InitialValues, ModelFamily
from dog_mpi.learning.models.neural import TRIAL_ROWS
from dog_mpi.support.files import replacing, writing

SCORE_TOLERANCE = 1e-3  # Of the largest score. Another CPU or another PyTorch rounds differently.


def write_initial_values(folder: Path, family: ModelFamily) -> None:
    reference: dict[str, Any] = {"layout": family.layout, "reference_scores": family.reference_scores()}
    if family.device_tolerance:
        reference["device_tolerance"] = family.device_tolerance
    with writing(f"the initial values in {folder}"), replacing(folder / results.INITIAL, "wb", durable=True) as file:
        np.savez(file, **reference, **family.initial._asdict())


def read_initial_values(folder: Path, family: ModelFamily) -> InitialValues | None:
    """Refuses those of a family with another layout. None if there are none, as for a linear model that began at 0."""
    if not (path := folder / results.INITIAL).exists():
        return None
    try:
        with np.load(path) as saved:
            layout, values = str(saved["layout"]), InitialValues(*map(saved.__getitem__, InitialValues._fields))
    except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    _check_layout(folder, layout, family)
    return values


def read_finished_values(folder: Path, family: ModelFamily) -> InitialValues | None:
    """Of a run that has a summary, and so must have kept them unless its model was linear."""
    _check_layout(folder, layout := results.read_summary(folder)["model"], family)
    if (values := read_initial_values(folder, family)) is None and layout != "linear":
        raise InputError(f"{folder / results.INITIAL}, which holds the model's initial and frozen values, is missing")
    return values


def refuse_other_scores(folder: Path, family: ModelFamily, allowing: str) -> None:
    """For a family that has begun with the folder's values. The layout misses a change such as another stride."""
    with np.load(folder / results.INITIAL) as saved:
        stored = saved["reference_scores"]
        share = max(SCORE_TOLERANCE, family.device_tolerance, saved.get("device_tolerance", 0))
    found = family.reference_scores()[: len(stored)]  # A run may have kept only the first rows.
    for then, now in zip(np.split(stored, [TRIAL_ROWS]), np.split(found, [TRIAL_ROWS]), strict=True):
        tolerance = share * np.abs(then).max(initial=0, where=np.isfinite(then))
        if not np.allclose(now, then, rtol=0, atol=tolerance, equal_nan=True):
            raise InputError(
                f"the model's code gives other scores than it did in the run {folder}, as after an edit of forward; "
                f"restore the code and its options or, to use that run's parameters all the same, {allowing}"
            )


def _check_layout(folder: Path, layout: str, family: ModelFamily) -> None:
    if layout != family.layout:
        raise InputError(f"the model of {folder} is {layout}, but the model that is given now is {family.layout}")
