"""sweep.json: which run belongs to which point of a sweep."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from dog_mpi.errors import InputError, JobError
from dog_mpi.experiments.report_options import ReportOptions
from dog_mpi.experiments.sweep.grid import Sweep
from dog_mpi.experiments.sweep.migration import migrated_index
from dog_mpi.experiments.sweep.store import FORMAT_VERSION, INDEX, Label, Status
from dog_mpi.support.files import read_versioned
from dog_mpi.support.units import counted

RESULTS, TUNING = "results.csv", "tuning.csv"


class IndexRow(Struct, kw_only=True):
    """One reported run."""

    labels: dict[str, Label | bool]
    algorithm: str
    seed: int
    repeat: int
    status: Status
    message: str | None
    step_size: float | None
    step_at_edge: bool | None
    tuned_on: str | None
    run: str  # Its folder, relative to the index.
    ranks: int | None = None
    tuned: dict[str, Any] = {}  # The best value of each tuned key.
    at_edge: list[str] = []  # The keys whose best value is the first or last of their list.
    candidates: int | None = None  # How many were tried.
    missed_target: bool = False  # Whether no candidate reached the target of tuning.


class Index(Struct, kw_only=True):
    format_version: int
    title: str
    axes: list[str]
    compare: str | None
    steps: list[Any]
    name: str  # Of the sweep's file.
    spaces: dict[str, dict[str, list[Any]]] = {}  # For each method, the tuned keys and their values.
    budget: int | None = None
    measure: str = "loss"  # What tuning went by.
    target: float | None = None  # The value of that measure which a candidate was to reach soonest.
    report: ReportOptions = field(default_factory=ReportOptions)
    files: list[str] = []  # The tables that the sweep wrote beside this file.
    ranks_left_out: list[int] = []  # Those of the grid for which no job was large enough.
    runs: list[IndexRow]


def read_index(folder: Path, sweep: Sweep | None = None) -> Index:
    """`sweep` is the one that is about to write there."""
    try:
        return msgspec.convert(migrated_index(read_versioned(folder / INDEX, FORMAT_VERSION), sweep), Index)
    except (msgspec.ValidationError, KeyError, TypeError) as error:
        raise InputError(f"{folder / INDEX} is not a sweep's index: {error}") from None


def sweep_folders(folder: Path) -> list[Path]:
    """The folder itself if it holds a sweep, or else those of the sweeps that one job made in it."""
    return [folder] if (folder / INDEX).exists() else sorted(path.parent for path in folder.glob(f"*/{INDEX}"))


def check_outcomes(rows: list[IndexRow]) -> None:
    """Divergence is a result, but a run that failed or was refused is an error."""
    for status, error in (("failed", JobError), ("refused", InputError)):
        if found := [row for row in rows if row.status == status]:
            raise error(f"{counted(len(found), 'run')} {status}, such as {found[0].labels}: {found[0].message}")
