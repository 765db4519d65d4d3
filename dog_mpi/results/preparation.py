"""Reads how a run prepared its data, for a run that starts from it."""

import zipfile
from pathlib import Path

import msgspec
import numpy as np

from dog_mpi import results
from dog_mpi.config import Config
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.schema import Schema
from dog_mpi.errors import InputError
from dog_mpi.support.files import read_versioned


def inherited_preparation(config: Config, label_kind: str | None) -> Preparation | None:
    """That of `start_from`, for a run with these keys."""
    earlier = read_preparation(config.start_from)
    return earlier and earlier.extended(config.data, label_kind)


def read_preparation(start_from: str | None) -> Preparation | None:
    if start_from is None:
        return None
    folder = Path(start_from)
    summary = results.read_summary(folder)
    content = read_versioned(folder / results.PREPARATION, results.OWN_UNITS_VERSION)
    try:
        with np.load(folder / results.SCALING) as arrays:
            scaling = Scaling(content["intercept"], **arrays)
        schema, labels = msgspec.convert(content["schema"], Schema | None), msgspec.convert(content["labels"], Labels)
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, msgspec.ValidationError) as error:
        raise InputError(f"start_from: {results.PREPARATION} or {results.SCALING} in {folder} is damaged") from error
    return Preparation(start_from, schema, labels, scaling, summary["rounds"], summary["nodes"], "per_node" in content)
