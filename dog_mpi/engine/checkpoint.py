"""Checkpoints: one folder for each, whole once its manifest exists.

checkpoints/round-N/rank-R.npz     `nodes`, and the rows of their state
checkpoints/round-N/root.npz       each node's rank, and the loss curve
checkpoints/round-N/manifest.json  the version, every file's SHA-256, and rank 0's other records
"""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team
from dog_mpi.errors import InputError
from dog_mpi.files import checksum, digest, read_versioned, replacing, write_json, writing

FORMAT_VERSION = 1
KEPT = 2  # The older one serves if the newer is damaged later.
FOLDER = "checkpoints"


class RootState(NamedTuple):
    arrays: dict[str, Array]  # With `owners`.
    records: dict[str, Any]


def save(
    team: Team, run: Path, round: int, nodes: Array, state: dict[str, Array], root: Callable[[], RootState]
) -> None:
    folder = run / FOLDER / f"round-{round:012d}"

    @writing(f"the checkpoint {folder}")
    def write(name: str, arrays: dict[str, Any]) -> tuple[str, str]:
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name, "wb", durable=True) as file:
            np.savez(file, **arrays)
        return name, checksum(folder / name)

    @writing(f"the checkpoint {folder}")
    def seal() -> None:
        arrays, records = root()
        content = {"round": round, "files": dict([*files, write("root.npz", arrays)]), "records": records}
        write_json(
            folder / "manifest.json",
            {"format_version": FORMAT_VERSION, "digest": digest(content), **content},
            durable=True,
        )
        for old in _folders(run)[KEPT:]:
            shutil.rmtree(old)

    files = team.gather(team.on_all(lambda: write(f"rank-{team.rank}.npz", {"nodes": nodes, **state})))
    team.on_root(seal)


class Restored(NamedTuple):
    round: int
    root: RootState | None  # On rank 0.
    skipped: list[str]  # Newer checkpoints that were damaged.


def restore(team: Team, run: Path, nodes: Array, state: dict[str, Array]) -> Restored:
    """Fill `state` from the newest whole checkpoint, whatever ranks wrote it. With none, the round is 0."""
    skipped: list[str] = []
    for folder in team.from_root(lambda: _folders(run)):
        manifest = team.from_root(partial(_manifest, folder))
        if manifest is not None and _all_intact(team, folder, manifest["files"]):
            return Restored(manifest["round"], _load(team, folder, manifest, nodes, state), skipped)
        skipped.append(folder.name)
        team.on_root(partial(shutil.rmtree, folder))
    return Restored(0, None, skipped)


def _folders(run: Path) -> list[Path]:
    return sorted((run / FOLDER).glob("round-*"), reverse=True)


def _manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = read_versioned(folder / "manifest.json", FORMAT_VERSION)
    except InputError as error:
        if isinstance(error.__cause__, FileNotFoundError | ValueError | KeyError | TypeError):
            return None
        raise  # A later release's checkpoint, or one that we may not read, is not damaged.
    content = {key: manifest.get(key) for key in ("round", "files", "records")}
    return manifest if manifest.get("digest") == digest(content) else None


def _all_intact(team: Team, folder: Path, files: dict[str, str]) -> bool:
    share = list(files)[team.rank :: team.size]
    return not team.largest(
        any(not (folder / name).is_file() or checksum(folder / name) != files[name] for name in share)
    )


def _load(
    team: Team, folder: Path, manifest: dict[str, Any], nodes: Array, state: dict[str, Array]
) -> RootState | None:
    with np.load(folder / "root.npz") as saved:
        owners = saved["owners"][nodes]
        root = RootState(dict(saved), manifest["records"]) if team.is_root else None
    for rank in np.unique(owners):
        with np.load(folder / f"rank-{rank}.npz") as saved:
            rows = np.searchsorted(saved["nodes"], nodes[owners == rank])
            for name, array in state.items():
                array[owners == rank] = saved[name][rows]
    return root
