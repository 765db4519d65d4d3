"""Sweeps and reports from Python."""

import csv
import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dog_mpi.api.graph_objects import GRAPH_KEYS, holds_graphs
from dog_mpi.api.in_memory import ObjectFiles, is_code, joined
from dog_mpi.arrays import Array
from dog_mpi.comm import startup
from dog_mpi.config.keys import KEYS, SECTIONS
from dog_mpi.config.load import read_overrides
from dog_mpi.config.schema import as_list
from dog_mpi.errors import InputError, listing
from dog_mpi.experiments.report_options import read_report_options
from dog_mpi.experiments.sweep.grid import Sweep, read_sweep, sweep_of
from dog_mpi.experiments.sweep.index import RESULTS, TUNING, check_outcomes, read_index, sweep_folders
from dog_mpi.results.reading import Result, unguarded
from dog_mpi.support.plugins import register

if TYPE_CHECKING:
    from pandas import DataFrame


class SweepResult:
    """A sweep, read back from its folder. Needs no MPI."""

    def __init__(self, folder: Path) -> None:
        if (found := sweep_folders(folder)) != [folder]:
            raise InputError(f"{folder} holds no sweep" + (f" of its own; load {listing(found)}" if found else ""))
        self.folder, self._index = folder, read_index(folder)

    def __repr__(self) -> str:
        done = sum(row.status == "done" for row in self._index.runs)
        return f"<SweepResult in {self.folder}: {done} of {len(self._index.runs)} runs done>"

    def table(self, name: str = "results") -> dict[str, Array]:
        """results.csv or tuning.csv, as a dictionary of columns."""
        if (file := f"{name.removesuffix('.csv')}.csv") not in {RESULTS, TUNING} & set(self._index.files):
            raise InputError(f"the sweep has no table {name!r}, only {listing(self._index.files)}")
        with (self.folder / file).open(newline="", encoding="utf-8") as lines:
            header, *rows = csv.reader(lines)
        return {title: _column([row[place] for row in rows]) for place, title in enumerate(header)}

    @cached_property
    def results(self) -> dict[str, Array]:
        return self.table()

    def frame(self, name: str = "results") -> "DataFrame":
        """The same table as a DataFrame. Needs pandas."""
        import pandas

        return pandas.DataFrame(self.table(name))

    def runs(self, where: Mapping[str, object] | None = None, **more: object) -> list[Result]:
        """The finished runs, or those with the given seed and values on the grid's axes."""
        wanted = {**(where or {}), **more}
        if unknown := wanted.keys() - {"seed", *self._index.axes}:
            raise InputError(f"the sweep has no axis {min(unknown)!r}, only {listing([*self._index.axes, 'seed'])}")
        return [
            Result(self.folder / row.run)
            for row in self._index.runs
            if row.status == "done" and wanted.items() <= (row.labels | {"seed": row.seed}).items()
        ]


def _column(cells: list[str]) -> Array:
    if set(cells) <= {"True", "False"}:
        return np.array(cells) == "True"
    if all(cell.isdecimal() for cell in cells):
        return np.array(cells, dtype=np.int64)
    try:
        return np.array([{"": "nan", "True": "1", "False": "0"}.get(cell, cell) for cell in cells], dtype=float)
    except ValueError:
        return np.array(list(map(unguarded, cells)))


def load_sweep(folder: str | Path) -> SweepResult:
    return SweepResult(Path(folder).expanduser())


def sweep(
    content: Mapping[str, Any] | str | Path,
    *overrides: str,
    out: str | Path,
    quick: bool = False,
    comm: startup.Comm | None = None,
    progress: bool = True,
) -> SweepResult:
    """Run a sweep's file, or a mapping with the same keys, in which objects may stand for files as in `run`.

    Under a launcher, every rank makes the same call. If some runs fail, the others are made and the tables written
    before the error is raised.
    """
    folder = Path(out).expanduser()
    with joined(comm, folder) as (team, files):
        from dog_mpi.experiments.sweep.runner import SweepJob

        named = team.on_all(lambda: _replace_objects(content, files) if isinstance(content, Mapping) else {})

        def read() -> list[Sweep]:
            if not isinstance(content, Mapping):
                return [read_sweep(Path(content).expanduser(), read_overrides(overrides), quick)]
            return [sweep_of(named, str(named.get("title") or "sweep"), Path(), read_overrides(overrides), quick)]

        _, summary = SweepJob(team, read, folder, show_progress=progress).execute()
        for note in summary.notes if summary else []:
            warnings.warn(note, stacklevel=2)
        team.on_root(lambda: check_outcomes(summary.rows if summary else []))
    return SweepResult(folder)


def _replace_objects(content: Mapping[str, Any], files: ObjectFiles) -> dict[str, Any]:
    def key_sets(parts: object) -> list[object]:
        """What the objects imply comes first, so that any part may override it."""
        replaced = [files.replace_objects(one) if isinstance(one, Mapping) else (one, {}) for one in as_list(parts)]
        plain = [str(one) if isinstance(one, Path) else one for one, _ in replaced]
        return [*(implied for _, implied in replaced if implied), *plain]

    def axis(values: object) -> object:
        if isinstance(values, np.ndarray | range | list | tuple):
            return [register(one) if is_code(one) else one for one in values]
        return values

    def named_sets(name: str, values: object) -> object:
        if name in GRAPH_KEYS and holds_graphs(values):
            example = '"grid": {"graph": {"mine": {"topology": W}, "ring": {"topology": "ring"}}}'
            raise InputError(f"a matrix or a networkx graph in a sweep's grid needs a name, as in {example}")
        if not isinstance(values, Mapping):
            return axis(values)
        if name in SECTIONS or name in KEYS:
            return {key: axis(own) for key, own in values.items()}
        return {label: key_sets(parts) for label, parts in values.items()}

    named = {key: _lists(value) for key, value in content.items() if key not in ("base", "grid")}
    grid = content.get("grid") or {}
    if not isinstance(grid, Mapping):
        raise InputError("grid must map each axis to its values")
    return named | {
        "base": key_sets(content.get("base")),
        "grid": {name: named_sets(name, own) for name, own in grid.items()},
    }


def _lists(value: object) -> object:
    """With plain lists for ranges and arrays, such as np.geomspace gives for steps."""
    if isinstance(value, Mapping):
        return {key: _lists(own) for key, own in value.items()}
    return np.asarray(value).tolist() if isinstance(value, np.ndarray | range) else value


def report(*results: Result | SweepResult | str | Path, out: str | Path | None = None, **options: object) -> Path:
    """Write the report on runs or sweeps, and return its page. The options are those of a sweep's `report`."""
    from dog_mpi.experiments.report import write_report

    folders = [one.folder if isinstance(one, Result | SweepResult) else Path(one).expanduser() for one in results]
    if not folders:
        raise InputError("report needs a run or a sweep")
    return write_report(folders, Path(out).expanduser() if out else folders[0] / "report", read_report_options(options))
