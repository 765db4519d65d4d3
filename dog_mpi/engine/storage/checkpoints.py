"""Checkpoints: one folder for each, whole once its manifest exists.

checkpoints/round-N/rank-R.npz     `nodes`, the rows of their state, and the numbers that all ranks share
checkpoints/round-N/root.npz       each node's rank, and rank 0's curves
checkpoints/round-N/manifest.json  the version, every file's SHA-256, and rank 0's other records
"""

import os
import shutil
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dog_mpi.arrays import ROW_COUNTS, Array, joined_ranges
from dog_mpi.comm.team import Team
from dog_mpi.errors import InputError, listing, on_every_rank
from dog_mpi.support.files import checksum, digest, read_versioned, write_arrays, write_json, writing

FORMAT_VERSION = 4
KEPT = 2  # The older one serves if the newer is damaged later.
FOLDER = "checkpoints"
MANIFEST = "manifest.json"


@dataclass
class Snapshot:
    """A run's state after a round, as one rank sees it."""

    round: int = 0
    nodes: dict[str, Array] = field(default_factory=dict)  # Rows for the hosted nodes, perhaps `ragged`, or a number.
    root: dict[str, Any] = field(default_factory=dict)  # Arrays, or what JSON can hold. Only rank 0's is kept.
    version: int = FORMAT_VERSION


def read_rows(folder: Path, owners: Array, nodes: Array) -> dict[str, Array]:
    """These nodes' rows of all arrays in the files rank-R.npz, given the rank that wrote each node's."""
    arrays: dict[str, Array] = {}
    ragged_parts: dict[str, list[Array]] = defaultdict(list)
    for rank in np.unique(owners):
        with np.load(folder / f"rank-{rank}.npz") as saved:
            rows = np.searchsorted(saved["nodes"], nodes[owners == rank])
            for name in set(saved) - {"nodes"}:
                array = saved[name]
                if name + ROW_COUNTS in saved:
                    ragged_parts[name].append(_ragged_rows(array, saved[name + ROW_COUNTS], rows))
                elif array.ndim:
                    whole = arrays.setdefault(name, np.empty((len(nodes), *array.shape[1:]), dtype=array.dtype))
                    whole[owners == rank] = array[rows]
                else:
                    arrays[name] = array
    as_read = np.argsort(owners, kind="stable")
    for name, parts in ragged_parts.items():
        arrays[name] = _ragged_rows(np.concatenate(parts), arrays[name + ROW_COUNTS][as_read], np.argsort(as_read))
    return arrays


def _ragged_rows(array: Array, counts: Array, chosen: Array) -> Array:
    """Of an array in which the nodes have so many rows each: those of the chosen nodes."""
    return array[joined_ranges((counts.cumsum() - counts)[chosen], counts[chosen])]


class Checkpoints:
    """Those of one run. Only a checkpoint that this job wrote, or read whole, is ever deleted."""

    def __init__(self, team: Team, run: Path, nodes: Array) -> None:
        self._team, self._folder, self._nodes = team, run / FOLDER, nodes
        self._whole: list[Path] = []  # Oldest first.
        self.notes: list[str] = []

    def save(self, snapshot: Snapshot, owners: Array | None, owner_only: bool) -> None:
        team = self._team
        folder = team.from_root(partial(self._new_folder, snapshot.round))

        @writing(f"the checkpoint {folder}")
        def write(name: str, arrays: dict[str, Any]) -> tuple[str, str]:
            write_arrays(folder / name, arrays, durable=True, owner_only=owner_only)
            return name, checksum(folder / name)

        @writing(f"the checkpoint {folder}")
        def seal() -> None:
            arrays = {name: value for name, value in snapshot.root.items() if isinstance(value, np.ndarray)}
            records = {name: value for name, value in snapshot.root.items() if name not in arrays}
            sums = dict([*files, write("root.npz", {"owners": owners, **arrays})])
            content = {"round": snapshot.round, "files": sums, "records": records}
            manifest = {"format_version": FORMAT_VERSION, "digest": digest(content), **content}
            write_json(folder / MANIFEST, manifest, durable=True, owner_only=owner_only)
            self._whole.append(folder)
            while len(self._whole) > KEPT:
                _remove(self._whole.pop(0))

        files = team.gather(
            team.on_all(lambda: write(f"rank-{team.rank}.npz", {"nodes": self._nodes, **snapshot.nodes}))
        )
        team.on_root(seal)

    def _new_folder(self, round: int) -> Path:
        """A damaged checkpoint of the same round keeps its name."""
        folder = self._folder / f"round-{round:012d}"
        while os.path.lexists(folder):
            folder = folder.with_name(f"{folder.name}+")
        return folder

    def restore(self) -> Snapshot:
        """The newest whole checkpoint, whatever ranks wrote it. With none, the round is 0."""
        team, newest, incomplete = self._team, None, None
        for folder in team.from_root(lambda: sorted(self._folder.glob("round-*"), reverse=True)):
            manifest = team.from_root(partial(_manifest, folder))
            missing, damaged = self._faults(folder, manifest["files"]) if manifest else ([], [])
            if manifest and not missing and not damaged:
                self._whole.insert(0, folder)
                newest = newest or (folder, manifest)
            elif newest is None:
                fault = (
                    f"lacks {listing(missing)}"
                    if missing
                    else f"has a damaged {listing(damaged)}"
                    if damaged
                    else f"has no whole {MANIFEST}"
                )
                self.notes.append(f"the checkpoint {folder.name} {fault}, so it was not used; it is left as it is")
                incomplete = incomplete or (f"{folder} {fault}" if missing else None)
        if newest is None and incomplete:
            advice = "copy what is missing, or move that folder away to begin again from round 1"
            raise on_every_rank(InputError(f"cannot resume: the checkpoint {incomplete}; {advice}"))
        return self._load(*newest) if newest else Snapshot()

    def _faults(self, folder: Path, files: dict[str, str]) -> tuple[list[str], list[str]]:
        """The files that are missing, and those that are damaged. The ranks share the reading."""

        def own_faults() -> dict[str, bool]:
            names = list(files)[self._team.rank :: self._team.size]
            try:
                absent = {name: not (folder / name).is_file() for name in names}
                return {name: absent[name] for name in names if absent[name] or checksum(folder / name) != files[name]}
            except OSError as error:
                raise InputError(f"cannot read {error.filename}: {error.strerror}") from error

        found = self._team.broadcast(self._team.gather(self._team.on_all(own_faults)))
        faults = sorted(item for own in found for item in own.items())
        return [name for name, absent in faults if absent], [name for name, absent in faults if not absent]

    def _load(self, folder: Path, manifest: dict[str, Any]) -> Snapshot:
        with np.load(folder / "root.npz") as saved:
            owners = saved["owners"][self._nodes]
            root = dict(saved) | manifest["records"] if self._team.is_root else {}
        return Snapshot(manifest["round"], read_rows(folder, owners, self._nodes), root, manifest["format_version"])

    def discard(self) -> None:
        """On rank 0, once the run is finished."""
        with suppress(OSError):
            for folder in self._whole:
                _remove(folder)
            self._folder.rmdir()


def _remove(folder: Path) -> None:
    """The manifest goes first: a kill in between must not leave what looks like a half-copied checkpoint."""
    (folder / MANIFEST).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def _manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = read_versioned(folder / MANIFEST, FORMAT_VERSION)
    except InputError as error:
        if isinstance(error.__cause__, FileNotFoundError | NotADirectoryError | ValueError | KeyError | TypeError):
            return None
        raise  # A later release's checkpoint, or one that we may not read, is not damaged.
    content = {key: manifest.get(key) for key in ("round", "files", "records")}
    return manifest if manifest.get("digest") == digest(content) else None
