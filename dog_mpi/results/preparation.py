"""Reads how a run prepared its data, for a run that starts from it."""

import zipfile
from pathlib import Path

import msgspec
import numpy as np

from dog_mpi import results
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.schema import Schema
from dog_mpi.errors import InputError
from dog_mpi.support.files import read_versioned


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
    scaled_nodes = summary["nodes"] if content.get("per_node") else None
    return Preparation(start_from, schema, labels, scaling, summary["rounds"], scaled_nodes)
