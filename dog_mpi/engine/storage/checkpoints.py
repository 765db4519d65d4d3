"""Checkpoints: one folder for each, whole once its manifest exists.

round-N/group-G/rank-R.npz  `nodes`, the rows of their state, the numbers that all ranks share, and R's `ledger`
round-N/root.npz            each node's rank, how many `senders` the ledger names, and rank 0's curves
round-N/manifest.json       the version, every file's SHA-256, and rank 0's other records
"""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dog_mpi.arrays import ROW_COUNTS, Array, joined_ranges
from dog_mpi.comm.ledger import NO_ENTRIES, SENDER, keepers
from dog_mpi.comm.team import Team
from dog_mpi.engine.storage.teamwork import remove_folder, share_out
from dog_mpi.errors import InputError, listing, on_every_rank
from dog_mpi.support.files import checksum, digest, read_versioned, write_arrays, write_json, writing

FORMAT_VERSION = 5
KEPT = 2  # The older one serves if the newer is damaged later.
GROUP = 64  # So many ranks' files share a folder, since a parallel file system makes one file at a time in each.
FOLDER = "checkpoints"
MANIFEST = "manifest.json"


@dataclass
class Snapshot:
    """A run's state after a round, as one rank sees it."""

    round: int = 0
    nodes: dict[str, Array] = field(default_factory=dict)  # Rows for the hosted nodes, perhaps `ragged`, or a number.
    root: dict[str, Any] = field(default_factory=dict)  # Arrays, or what JSON can hold. Only rank 0's is kept.
    version: int = FORMAT_VERSION
    ledger: Array = field(default_factory=NO_ENTRIES.copy)  # The entries of which this rank is the keeper.


class _Fault(NamedTuple):
    text: str
    lacks_files: bool = False


def _ungrouped(rank: int) -> str:
    return f"rank-{rank}.npz"


def _grouped(rank: int) -> str:
    return f"group-{rank // GROUP}/rank-{rank}.npz"


def read_rows(
    folder: Path, owners: Array, nodes: Array, file_of: Callable[[int], str] = _ungrouped
) -> dict[str, Array]:
    """These nodes' rows of all arrays in the files rank-R.npz, given the rank that wrote each node's."""
    arrays: dict[str, Array] = {}
    ragged_parts: dict[str, list[Array]] = defaultdict(list)
    for rank in np.unique(owners):
        with np.load(folder / file_of(rank)) as saved:
            rows = np.searchsorted(saved["nodes"], nodes[owners == rank])
            for name in set(saved) - {"nodes", "ledger"}:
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
    """Those of one run. Only a checkpoint that this job wrote, or read whole, is ever deleted.

    All ranks call each method together.
    """

    def __init__(self, team: Team, run: Path, nodes: Array) -> None:
        self._team, self._folder, self._nodes = team, run / FOLDER, nodes
        self._whole: list[Path] = []  # Oldest first.
        self.notes: list[str] = []

    def save(self, snapshot: Snapshot, owners: Array | None, owner_only: bool) -> None:
        team = self._team
        folder = team.from_root(partial(self._new_folder, snapshot.round, owner_only))
        senders = team.largest(snapshot.ledger[:, SENDER].max(initial=-1) + 1)  # An earlier job may have been larger.

        @writing(f"the checkpoint {folder}")
        def write(name: str, arrays: dict[str, Any]) -> tuple[str, str]:
            write_arrays(folder / name, arrays, durable=True, owner_only=owner_only)
            return name, checksum(folder / name)

        @writing(f"the checkpoint {folder}")
        def seal() -> None:
            arrays = {name: value for name, value in snapshot.root.items() if isinstance(value, np.ndarray)}
            records = {name: value for name, value in snapshot.root.items() if name not in arrays}
            sums = dict([*files, write("root.npz", {"owners": owners, "senders": senders, **arrays})])
            content = {"round": snapshot.round, "files": sums, "records": records}
            manifest = {"format_version": FORMAT_VERSION, "digest": digest(content), **content}
            write_json(folder / MANIFEST, manifest, durable=True, owner_only=owner_only)

        own = {"nodes": self._nodes, "ledger": snapshot.ledger, **snapshot.nodes}
        files = team.gather(team.on_all(partial(write, _grouped(team.rank), own)))
        team.on_root(seal)
        self._whole.append(folder)
        while len(self._whole) > KEPT:
            self._remove(self._whole.pop(0))

    def _new_folder(self, round: int, owner_only: bool) -> Path:
        """A damaged checkpoint of the same round keeps its name."""
        folder = self._folder / f"round-{round:012d}"
        while os.path.lexists(folder):
            folder = folder.with_name(f"{folder.name}+")
        with writing(f"the checkpoint {folder}"):
            folder.mkdir(0o700 if owner_only else 0o777, parents=True)
        return folder

    def restore(self) -> Snapshot:
        """The newest whole checkpoint, whatever ranks wrote it. With none, the round is 0."""
        team, newest, incomplete = self._team, None, None
        for folder in team.from_root(lambda: sorted(self._folder.glob("round-*"), reverse=True)):
            manifest = team.on_root(partial(_manifest, folder))
            if not (fault := self._fault(folder, manifest)):
                self._whole.insert(0, folder)
                newest = newest or (folder, manifest)
            elif newest is None:
                self.notes.append(f"the checkpoint {folder.name} {fault.text}, so it was not used; it is left as it is")
                incomplete = incomplete or (f"{folder} {fault.text}" if fault.lacks_files else None)
        if newest is None and incomplete:
            advice = "copy what is missing, or move that folder away to begin again from round 1"
            raise on_every_rank(InputError(f"cannot resume: the checkpoint {incomplete}; {advice}"))
        return self._load(*newest) if newest else Snapshot()

    def _fault(self, folder: Path, manifest: dict[str, Any] | None) -> _Fault | None:
        """Why a checkpoint is not whole. Only rank 0 has its manifest, and the ranks share the reading."""
        team = self._team
        files = dict(share_out(team, lambda: list(manifest["files"].items()) if manifest else []))

        def own_faults() -> dict[str, bool]:
            try:
                absent = {name: not (folder / name).is_file() for name in files}
                return {name: absent[name] for name in files if absent[name] or checksum(folder / name) != files[name]}
            except OSError as error:
                raise InputError(f"cannot read {error.filename}: {error.strerror}") from error

        faults = sorted(item for own in team.gather(team.on_all(own_faults)) for item in own.items())

        def worst() -> _Fault | None:
            if missing := [name for name, absent in faults if absent]:
                return _Fault(f"lacks {listing(missing)}", lacks_files=True)
            if faults:
                return _Fault(f"has a damaged {listing([name for name, _ in faults])}")
            return None if manifest else _Fault(f"has no whole {MANIFEST}")

        return team.from_root(worst)

    def _load(self, folder: Path, manifest: dict[str, Any] | None) -> Snapshot:
        round, version = self._team.broadcast(manifest and (manifest["round"], manifest["format_version"]))
        with np.load(folder / "root.npz") as saved:
            owners, senders = saved["owners"], int(saved.get("senders", 0))
            root = dict(saved) | manifest["records"] if manifest else {}
        nodes = read_rows(folder, owners[self._nodes], self._nodes, _grouped if version >= 5 else _ungrouped)
        return Snapshot(round, nodes, root, version, self._read_ledger(folder, int(owners.max()) + 1, senders))

    def _read_ledger(self, folder: Path, writers: int, senders: int) -> Array:
        """The entries that this rank is to keep, from the files of those that kept them before."""
        team, parts = self._team, [NO_ENTRIES]
        for writer in {sender % writers for sender in range(team.rank, senders, team.size)}:
            with np.load(folder / _grouped(writer)) as saved:
                entries = saved["ledger"]
            parts.append(entries[keepers(entries, team.size) == team.rank])
        return np.vstack(parts)

    def discard(self) -> None:
        """Once the run is finished."""
        while self._whole:
            self._remove(self._whole.pop(0))
        if self._team.is_root:
            with suppress(OSError):
                self._folder.rmdir()

    def _remove(self, folder: Path) -> None:
        """The manifest goes first: a kill in between must not leave what looks like a half-copied checkpoint."""

        def unseal() -> bool:
            with suppress(OSError):
                (folder / MANIFEST).unlink(missing_ok=True)
                return True
            return False

        if self._team.from_root(unseal):
            remove_folder(self._team, folder)


def _manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = read_versioned(folder / MANIFEST, FORMAT_VERSION)
    except InputError as error:
        if isinstance(error.__cause__, FileNotFoundError | NotADirectoryError | ValueError | KeyError | TypeError):
            return None
        raise  # A later release's checkpoint, or one that we may not read, is not damaged.
    content = {key: manifest.get(key) for key in ("round", "files", "records")}
    return manifest if manifest.get("digest") == digest(content) else None
