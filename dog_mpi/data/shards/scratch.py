"""Files and folders that are being made, and that no other job may see or remove meanwhile."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.support.files import for_owner, writing
from dog_mpi.support.locks import is_running, process_tag

ABANDONED_AFTER_SECONDS = 14 * 86_400  # For what a job on another host left, since nothing shows whether it runs.


class ArrayFile:
    """A file that arrays are appended to, and that is then mapped.

    Without a name it is unlinked from the start, so a killed job leaves no rows behind. It needs no folder of its own
    either, which NFS could not remove while the file is mapped.
    """

    def __init__(self, folder: Path, name: str | None = None) -> None:
        self._what = f"the staged data in {folder}"
        with writing(self._what):
            if name:
                self._file = open(folder / name, "w+b", 0, opener=for_owner)  # noqa: SIM115
            else:
                self._file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115

    def write(self, content: bytes) -> None:
        self.append(np.frombuffer(content, dtype=np.uint8))

    def append(self, values: Array) -> None:
        rest = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        with writing(self._what):
            while len(rest):
                rest = rest[self._file.write(rest.data) :]

    def mapped(self, shape: tuple[int, ...], dtype: np.dtype = np.dtype(float), writable: bool = False) -> Array:  # noqa: B008
        """The last values that were appended. The map outlives `close`."""
        size = int(np.prod(shape)) * dtype.itemsize
        if not size:
            return np.empty(shape, dtype)
        offset = self._file.seek(0, os.SEEK_END) - size
        return np.asarray(np.memmap(self._file, dtype, "r+" if writable else "r", offset, shape))

    def close(self) -> None:
        with writing(self._what):
            self._file.close()


def own_name(prefix: str) -> str:
    """A new name that says which process made it."""
    return f"{prefix}.{os.urandom(4).hex()}.{process_tag()}"


def is_abandoned(path: Path) -> bool:
    """Whether the process that gave something its `own_name` has ended."""
    running = is_running(path.suffix[1:])
    with suppress(OSError):
        return time.time() - path.stat().st_mtime > ABANDONED_AFTER_SECONDS if running is None else not running
    return False


def remove_abandoned(parent: Path, prefix: str) -> None:
    """The folders that killed jobs left there, under an `own_name` with this prefix, which may be a pattern."""
    for leftover in filter(is_abandoned, parent.glob(f"{prefix}.*")):
        shutil.rmtree(leftover, ignore_errors=True)


def partial_name(folder: Path) -> Path:
    return folder.with_name(own_name(f".{folder.name}.partial-shards"))


@contextmanager
def appearing_whole(folder: Path) -> Iterator[Path]:
    """A hidden folder to fill, which gets its name at the end. Only its owner may enter it."""
    remove_abandoned(folder.parent, ".*.partial-shards")
    partial = partial_name(folder)
    partial.mkdir(0o700)
    try:
        yield partial
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
