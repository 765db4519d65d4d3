"""The files of a run's folder. `docs/results.md` describes them; `reading` opens them."""

from pathlib import Path
from typing import Any

from dog_mpi.arrays import Array, prefixed
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.errors import InputError
from dog_mpi.results import migration
from dog_mpi.support.files import read_versioned, write_arrays

FORMAT_VERSION = 2

CONFIG = "config.yaml"
SUMMARY = "summary.json"
STOPPED = "stopped.json"  # The summary so far, of a run that can be resumed.
ROUNDS, NODES, RANKS, TRAFFIC, EDGES = "rounds.csv", "nodes.csv", "ranks.csv", "traffic.csv", "edges.csv"
TRUST = "trust.csv"
GRAPHS = "graphs"  # Those that were given as objects. Runs in one folder share it.
TRACE = "trace.json"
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
    TRACE,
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


def read_summary(folder: Path) -> dict[str, Any]:
    """Of a finished or stopped run."""
    found = [folder / name for name in (SUMMARY, STOPPED) if (folder / name).exists()]
    if not found:
        advice = "; `dog-mpi resume` finishes it" if (folder / CONFIG).exists() else ""
        raise InputError(f"{folder} holds no finished run{advice}")
    return migration.summary(read_versioned(found[0], FORMAT_VERSION))


def is_own_loop(summary: dict[str, Any]) -> bool:
    """Whether `decentralize` wrote it, around a training loop of the user's."""
    return summary["data"].get("source") == "own-loop"


def read_identity(folder: Path) -> dict[str, Any]:
    """What a run noted of itself before its first round. It is empty until the run has begun."""
    if not (folder / IDENTITY).exists():
        return {}
    stored, stopped = read_versioned(folder / IDENTITY, FORMAT_VERSION), folder / STOPPED
    return migration.identity(stored, lambda: read_versioned(stopped, FORMAT_VERSION) if stopped.exists() else {})
