"""Gives all ranks' families the same initial values: those of rank 0."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING
from zlib import crc32

import numpy as np

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team
from dog_mpi.config.schema import ModelKeys
from dog_mpi.engine.storage.checkpoints import FOLDER as CHECKPOINTS
from dog_mpi.errors import InputError, on_every_rank
from dog_mpi.learning.models.base import InitialValues, ModelFamily
from dog_mpi.results.initial_values import (
    read_finished_values,
    read_initial_values,
    refuse_other_scores,
    write_initial_values,
)
from dog_mpi.support.memory import require_memory

if TYPE_CHECKING:
    from dog_mpi.results.earlier_run import EarlierRun

SENDING_COPIES = 4  # The values, and their forms on the way to the other ranks.


def agree_on_initial_values(
    team: Team,
    keys: ModelKeys,
    family: ModelFamily,
    folder: Path | None = None,
    earlier: "EarlierRun | None" = None,
    allows_changed_code: bool = False,
) -> None:
    """All ranks call this together. They are kept in a run's `folder`, where a resume finds them again."""
    if keys.name == "linear" and not (keys.start or earlier):
        return
    if team.differs(crc32(family.layout.encode()) << 1):
        raise on_every_rank(InputError("model.name gives models with other layers or sizes on different ranks"))

    def chosen() -> InitialValues | None:
        what = f"a model of {family.parameters:,} parameters"
        require_memory(family.row_type.itemsize * SENDING_COPIES * family.parameters, what, "make the model smaller")
        values = _inherited(earlier, family, allows_changed_code) if earlier else _fresh(keys.start, family)
        return values and _in_row_type(values, family)

    if values := team.from_root(lambda: _kept(folder, family, chosen) if folder else chosen()):
        family.begin_with(_in_row_type(values, family))


def _in_row_type(values: InitialValues, family: ModelFamily) -> InitialValues:
    return values._replace(parameters=values.parameters.astype(family.row_type, copy=False))


def _kept(folder: Path, family: ModelFamily, chosen: Callable[[], InitialValues | None]) -> InitialValues | None:
    if (values := read_initial_values(folder, family)) is None and (values := chosen()):
        if (folder / CHECKPOINTS).exists():
            raise InputError(f"cannot resume: {folder / results.INITIAL}, which holds the model's start, is missing")
        family.begin_with(values)
        write_initial_values(folder, family)
    return values


def _fresh(start: str | None, family: ModelFamily) -> InitialValues:
    if start:
        return family.initial._replace(parameters=_read_start(start, family))
    if not np.isfinite(family.start()).all():
        raise InputError(f"model.name: {family.layout} begins with parameters that are not finite")
    return family.initial


def _inherited(earlier: "EarlierRun", family: ModelFamily, allows_changed_code: bool) -> InitialValues | None:
    if (values := read_finished_values(earlier.folder, family)) and not allows_changed_code:
        family.begin_with(values)
        refuse_other_scores(earlier.folder, family, "set checkpoint.allow_changed_code=true")
    return values


def _read_start(path: str, family: ModelFamily) -> Array:
    try:
        with Path(path).open("rb") as file:
            start = np.lib.format.read_array(file)
    except OSError as error:
        raise InputError(f"model.start: cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        advice = "; a module's builder can load a PyTorch file itself" * path.endswith((".pt", ".pth", ".safetensors"))
        raise InputError(f"model.start: {path} is not a plain array from numpy.save: {error}{advice}") from error
    if start.dtype.kind not in "iuf" or start.shape not in ((family.parameters,), (1, family.parameters)):
        raise InputError(
            f"model.start must hold a flat vector of {family.parameters:,} numbers for this model ({family.layout}), "
            f"but {path} holds {start.dtype} of the shape {start.shape}"
        )
    with np.errstate(over="ignore"):
        start = start.astype(family.row_type, copy=False).ravel()
    if not (is_finite := np.isfinite(start)).all():
        raise InputError(
            f"model.start: {path} has a value that is not finite in {start.dtype}, at place {is_finite.argmin()}"
        )
    return start
