"""The files of a run's folder. `docs/results.md` describes them; `reading` opens them."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dog_mpi.arrays import Array, prefixed
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.schema import Schema
from dog_mpi.errors import InputError
from dog_mpi.support.files import read_versioned, replacing, write_json

FORMAT_VERSION = 1
# Of the preparation file where each node has its own scaling, which a release that knows only 1 would take for none.
PER_NODE_VERSION = 2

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
STRETCHES = "privacy.json"  # The rounds that each job of a private run has sent.
PREDICTED = "predicted"  # Until the run is done: how much it has written to each file of predictions.
FILES = (
    SUMMARY,
    CONFIG,
    IDENTITY,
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


def _write_arrays(path: Path, **arrays: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    with replacing(path, "wb") as file:
        np.savez(file, **arrays)


def write_models(
    folder: Path, rank: int, nodes: Array, models: Array, state: dict[str, Array], scaling: Scaling
) -> None:
    """With the rest of the algorithm's state, for a run that starts from this one, and any scaling of their own."""
    own = prefixed(NODE_SCALING, scaling.arrays) if scaling.is_per_node else {}
    _write_arrays(folder / MODELS / f"rank-{rank}.npz", nodes=nodes, models=models, **state, **own)


def write_history(folder: Path, rank: int, nodes: Array, kept: dict[int, Array]) -> None:
    """The models kept during one block of rounds."""
    path = folder / HISTORY / f"round-{max(kept)}-rank-{rank}.npz"
    _write_arrays(path, nodes=nodes, rounds=list(kept), models=np.stack(list(kept.values())))


def write_preparation(folder: Path, schema: Schema | None, labels: Labels, scaling: Scaling) -> None:
    content = {"format_version": FORMAT_VERSION, "schema": schema, "labels": labels, "intercept": scaling.intercept}
    if scaling.is_per_node:
        content |= {"format_version": PER_NODE_VERSION, "per_node": True}
    write_json(folder / PREPARATION, msgspec.to_builtins(content))
    _write_arrays(folder / SCALING, **({} if scaling.is_per_node else scaling.arrays))


def read_summary(folder: Path) -> dict[str, Any]:
    """Of a finished or stopped run."""
    found = [folder / name for name in (SUMMARY, STOPPED) if (folder / name).exists()]
    if not found:
        advice = "; `dog-mpi resume` finishes it" if (folder / CONFIG).exists() else ""
        raise InputError(f"{folder} holds no finished run{advice}")
    return read_versioned(found[0], FORMAT_VERSION)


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
