"""The files of predictions, which lie outside the run's folder. A run cuts only what it can show to be its own."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from zlib import crc32

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError, JobError
from dog_mpi.support.files import for_owner, replacing, writing


class PredictionFiles:
    """One for each hosted node. Before each append, their coming lengths and checksums go into the file `journal`."""

    def __init__(self, paths: list[Path], nodes: Array, journal: Path) -> None:
        self.paths, self._nodes, self._journal = paths, nodes, journal
        self.lengths, self.checksums = np.zeros((2, len(nodes)), dtype=np.int64)

    def append(self, texts: list[bytes]) -> None:
        lengths = self.lengths + list(map(len, texts))
        checksums = np.array(list(map(crc32, texts, self.checksums.tolist())))
        with writing(str(self._journal)):
            self._journal.parent.mkdir(exist_ok=True)
            with replacing(self._journal, "wb", owner_only=True) as file:
                np.save(file, np.column_stack([self._nodes, self.lengths, self.checksums, lengths, checksums]))
        for row, (path, text) in enumerate(zip(self.paths, texts, strict=True)):
            if text:
                self._append_to(path, text, self.lengths[row])
                self.lengths[row], self.checksums[row] = lengths[row], checksums[row]

    @staticmethod
    def _append_to(path: Path, text: bytes, length: int) -> None:
        with writing(f"the predictions in {path.parent}"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "ab", opener=for_owner) as file:
                if file.tell() != length:
                    raise JobError(f"output.predictions: something else has written to {path}, or removed it")
                file.write(text)

    def sync(self) -> None:
        for path in self.paths:
            with writing(f"the predictions in {path.parent}"), open(path, "ab", opener=for_owner) as file:
                os.fsync(file.fileno())

    def cut_back(self, lengths: Array | int, checksums: Array | int) -> None:
        """To what a checkpoint says, or to nothing if there is none."""
        self.lengths[:], self.checksums[:] = lengths, checksums
        doubtful = set()
        for path, node, length, checksum in zip(
            self.paths, self._nodes.tolist(), self.lengths, self.checksums, strict=True
        ):
            if _size(path) < length:
                raise InputError(f"cannot resume: {path} is missing, or shorter than it was at the checkpoint")
            if not _begins_with(path, length, checksum):
                raise InputError(f"cannot resume: {path} holds other predictions than this run wrote")
            if _size(path) > length and not self._is_vouched_for(path, node):
                if not length:
                    raise InputError(
                        f"cannot resume: {path} holds predictions that this run may not have written; move it away"
                    )
                doubtful.add(path)
        for path, length in zip(self.paths, self.lengths.tolist(), strict=True):
            with writing(f"the predictions in {path.parent}"):
                if path in doubtful:
                    shutil.copy(path, path.with_name(f"{path.name}.before-resume-{os.urandom(2).hex()}"))
                if path.exists():
                    os.truncate(path, length)

    def _is_vouched_for(self, path: Path, node: int) -> bool:
        """Only if this rank's own journal does not, as after a kill on other ranks, are all ranks' journals read."""
        if any(_is_as_entered(path, *entry) for entry in self._own_entries.get(node, [])):
            return True
        return any(_is_as_entered(path, *entry) for entry in self._all_entries.get(node, []))

    @cached_property
    def _own_entries(self) -> dict[int, list[list[int]]]:
        return self._entries([self._journal])

    @cached_property
    def _all_entries(self) -> dict[int, list[list[int]]]:
        return self._entries(self._journal.parent.glob("*.npy"))

    def _entries(self, journals: Iterable[Path]) -> dict[int, list[list[int]]]:
        """For each hosted node, its entries in these journals of earlier jobs."""
        entries: dict[int, list[list[int]]] = {}
        for journal in journals:
            with suppress(OSError, ValueError, EOFError):  # A damaged journal vouches for nothing.
                rows = np.load(journal)
                for node, *entry in rows[np.isin(rows[:, 0], self._nodes)].tolist():
                    entries.setdefault(node, []).append(entry)
        return entries

    def remove(self) -> None:
        for path, length, checksum in zip(self.paths, self.lengths, self.checksums, strict=True):
            if length and _size(path) == length and _begins_with(path, length, checksum):
                path.unlink()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _begins_with(path: Path, length: int, checksum: int) -> bool:
    return not length or crc32(np.memmap(path, mode="r", shape=length).data) == checksum


def _is_as_entered(path: Path, before: int, checksum_before: int, after: int, checksum_after: int) -> bool:
    """Whether the file is as it was after an append, before it, or when a kill cut it short."""
    if _size(path) == after:
        return _begins_with(path, after, checksum_after)
    return 0 < before <= _size(path) < after and _begins_with(path, before, checksum_before)
