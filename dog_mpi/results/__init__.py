"""The files of a run's folder. `docs/results.md` describes them; `reading` opens them."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dog_mpi.arrays import Array, prefixed
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.dataset import Dataset
from dog_mpi.errors import InputError
from dog_mpi.support.files import read_versioned, write_arrays, write_json

FORMAT_VERSION = 1
# Of the preparation file, where a release that knows only 1 would overlook the nodes' own scaling:
PER_NODE_VERSION = 2  # there is no other;
OWN_UNITS_VERSION = 3  # some sites' differs from the pooled one, in the columns in which they have another unit.

CONFIG = "config.yaml"
SUMMARY = "summary.json"
STOPPED = "stopped.json"  # The summary so far, of a run that can be resumed.
ROUNDS, NODES, RANKS, TRAFFIC, EDGES = "rounds.csv", "nodes.csv", "ranks.csv", "traffic.csv", "edges.csv"
TRUST = "trust.csv"
PREPARATION, SCALING = "preparation.json", "scaling.npz"
MODELS, HISTORY = "models", "history"
NODE_SCALING = "scaling."  # In the models' files, this begins the names of the arrays of the nodes' own scaling.
INITIAL = "initial_values.npz"
IDENTITY = "identity.json"  # What a resume must find unchanged.
USED_FILES = "used_files"  # Those of the user on which the plugins depend.
STRETCHES = "privacy.json"  # The rounds that each job of a private run has sent.
PREDICTED = "predicted"  # Until the run is done: how much it has written to each file of predictions.
FILES = (
    SUMMARY,
    CONFIG,
    IDENTITY,
    USED_FILES,
    STRETCHES,
    STOPPED,
    ROUNDS,
    NODES,
    RANKS,
    TRAFFIC,
    EDGES,
    TRUST,
    PREPARATION,
    SCALING,
    INITIAL,
    MODELS,
    HISTORY,
    PREDICTED,
)


def write_models(
    folder: Path, rank: int, nodes: Array, models: Array, state: dict[str, Array], scaling: Scaling, owner_only: bool
) -> None:
    """With the rest of the algorithm's state, for a run that starts from this one, and any scaling of their own."""
    own = prefixed(NODE_SCALING, scaling.arrays) if scaling.is_per_node else {}
    arrays = {"nodes": nodes, "models": models} | state | own
    write_arrays(folder / MODELS / f"rank-{rank}.npz", arrays, owner_only=owner_only)


def write_history(folder: Path, rank: int, nodes: Array, kept: dict[int, Array], owner_only: bool) -> None:
    """The models kept during one block of rounds."""
    arrays = {"nodes": nodes, "rounds": list(kept), "models": np.stack(list(kept.values()))}
    write_arrays(folder / HISTORY / f"round-{max(kept)}-rank-{rank}.npz", arrays, owner_only=owner_only)


def write_preparation(folder: Path, dataset: Dataset, owner_only: bool) -> None:
    scaling, pooled = dataset.scaling, dataset.pooled_scaling
    content: dict[str, Any] = {"format_version": FORMAT_VERSION, "schema": dataset.schema, "labels": dataset.labels}
    content["intercept"] = scaling.intercept
    if pooled:
        content |= {"format_version": OWN_UNITS_VERSION, "own_units": True}
    elif scaling.is_per_node:
        content |= {"format_version": PER_NODE_VERSION, "per_node": True}
    write_json(folder / PREPARATION, msgspec.to_builtins(content))
    write_arrays(folder / SCALING, {} if "per_node" in content else (pooled or scaling).arrays, owner_only=owner_only)


def is_owner_only(folder: Path) -> bool:
    """Whether a run's models are kept from other users."""
    return (folder / MODELS).exists() and not (folder / MODELS).stat().st_mode & 0o077


def read_summary(folder: Path) -> dict[str, Any]:
    """Of a finished or stopped run."""
    found = [folder / name for name in (SUMMARY, STOPPED) if (folder / name).exists()]
    if not found:
        advice = "; `dog-mpi resume` finishes it" if (folder / CONFIG).exists() else ""
        raise InputError(f"{folder} holds no finished run{advice}")
    return read_versioned(found[0], FORMAT_VERSION)


def label_delay_of(folder: str) -> int:
    """In rounds."""
    return int(read_summary(Path(folder))["data"].get("label_delay", 0))


def rounds_before(start_from: str | None) -> int:
    """The rounds played by the run that another starts from, and by all that came before it."""
    if start_from is None:
        return 0
    summary = read_summary(Path(start_from))
    return summary["rounds"] + summary.get("earlier_rounds", 0)


def forget_after(folder: Path, round: int) -> None:
    """Remove what a resumed run will write again, perhaps from other ranks."""
    (folder / STOPPED).unlink(missing_ok=True)
    shutil.rmtree(folder / MODELS, ignore_errors=True)
    for path in (folder / HISTORY).glob("round-*.npz"):
        if int(path.name.split("-")[1]) > round:
            path.unlink()
