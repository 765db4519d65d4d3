"""The files that say how a run prepared its data: its columns, classes and scaling."""

import zipfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dog_mpi import results
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.dataset import Dataset
from dog_mpi.errors import InputError
from dog_mpi.results import migration
from dog_mpi.support.files import read_versioned, write_arrays, write_json

POOLED_VERSION = 1
# A release that knows only version 1 would overlook the nodes' own scaling:
PER_NODE_VERSION = 2  # there is no other;
OWN_UNITS_VERSION = 3  # some sites' differs from the pooled one, in the columns in which they have another unit.


def write_preparation(folder: Path, dataset: Dataset, owner_only: bool) -> None:
    scaling, pooled = dataset.scaling, dataset.pooled_scaling
    content: dict[str, Any] = {"format_version": POOLED_VERSION, "schema": dataset.schema}
    content |= {"labels": dataset.labels, "intercept": scaling.intercept}
    if pooled:
        content |= {"format_version": OWN_UNITS_VERSION, "own_units": True}
    elif scaling.is_per_node:
        content |= {"format_version": PER_NODE_VERSION, "per_node": True}
    write_json(folder / results.PREPARATION, msgspec.to_builtins(content))
    shared = {} if "per_node" in content else (pooled or scaling).arrays
    write_arrays(folder / results.SCALING, shared, owner_only=owner_only)


def read_preparation(folder: Path, summary: dict[str, Any]) -> Preparation:
    content = read_versioned(folder / results.PREPARATION, OWN_UNITS_VERSION)
    try:
        with np.load(folder / results.SCALING) as arrays:
            scaling = Scaling(content["intercept"], **arrays)
        schema, labels = msgspec.convert(content["schema"], Schema | None), msgspec.convert(content["labels"], Labels)
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, msgspec.ValidationError) as error:
        raise InputError(f"{results.PREPARATION} or {results.SCALING} in {folder} is damaged") from error
    schema = schema and migration.schema(schema, scaling, folder / results.CONFIG)
    kinds = "per_node" in content, "own_units" in content
    return Preparation(str(folder), schema, labels, scaling, summary["nodes"], *kinds)
