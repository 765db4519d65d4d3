"""Work on a run's files that would be too much for rank 0 alone. All ranks call each function together."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from dog_mpi.comm.team import Team
from dog_mpi.support.files import replacing, writing

T = TypeVar("T")

TURN_BYTES = 1 << 22  # Rank 0 receives about so much of a file at a time.


def share_out(team: Team, find: Callable[[], list[T]]) -> list[T]:
    """This rank's share of what rank 0 finds."""
    found = team.on_root(find)
    return team.scatter(None if found is None else [found[rank :: team.size] for rank in range(team.size)])


def remove_files(team: Team, folder: Path, find: Callable[[], list[str]]) -> None:
    """Rank 0 finds their paths within the folder, and each rank removes its share. One that resists is left."""
    names = share_out(team, find)

    def remove() -> None:
        for name in names:
            with suppress(OSError):
                (folder / name).unlink()

    team.on_all(remove)


def remove_folder(team: Team, folder: Path) -> None:
    """With all that it holds. A parallel file system takes about a millisecond to remove a file."""
    emptied: list[str] = []  # On rank 0: the folders, each after those within it.

    def find() -> list[str]:
        names = []
        for parent, _, files in () if folder.is_symlink() else os.walk(folder, topdown=False):
            within = os.path.relpath(parent, folder)
            names += [f"{within}/{name}" for name in files]
            emptied.append(parent)
        return names

    def remove_emptied() -> None:
        for parent in emptied:
            with suppress(OSError):
                Path(parent).rmdir()

    remove_files(team, folder, find)
    team.on_root(remove_emptied)


def write_joined(team: Team, path: Path, text: bytes) -> None:
    """A file of all ranks' texts, in their order.

    Rank 0 copies them, a few at a time, since not every file system lets several hosts write one file.
    """
    turns = _in_turns(team, text)

    def take_part() -> None:
        try:
            if team.is_root:
                with writing(f"the results in {path.parent}"), replacing(path, "wb") as file:
                    file.writelines(turns)
        finally:
            for _ in turns:  # The other ranks go through all turns, even if the disk has filled up.
                pass

    team.on_all(take_part)


def _in_turns(team: Team, text: bytes) -> Iterator[bytes]:
    lengths = team.gather(len(text))
    own_turn = team.scatter((np.cumsum(lengths) // TURN_BYTES).tolist())
    for turn in range(team.largest(own_turn) + 1):
        yield from team.gather(text if turn == own_turn else b"")
