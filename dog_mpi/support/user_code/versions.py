"""Tells the versions of a file apart. It is read only if its size and times leave a doubt."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

ANY_NAME = "*"  # `folder/*.npy` stands for the list of such files in a folder.
PIECE_BYTES = 1 << 20


class Stamp(NamedTuple):
    size: int
    modified: int
    changed: int = 0


_checksums: dict[tuple[str, Stamp], str] = {}


class Version(NamedTuple):
    """A file as it was at some moment."""

    path: str
    stamp: Stamp | None  # None if there was no such file.

    def checksum(self) -> str | None:
        """None if this content was never read here, and is gone. It may still be the beginning of a file that grew."""
        if self.stamp is None or is_listing(self.path):
            return None
        if (self.path, self.stamp) not in _checksums:
            now = version_of(self.path).stamp
            if now and (now == self.stamp or now.size > self.stamp.size):
                self.remember(_checksum_of_beginning(self.path, self.stamp.size))
        return _checksums.get((self.path, self.stamp))

    def remember(self, checksum: str | None) -> None:
        if self.stamp and checksum:
            _checksums[self.path, self.stamp] = checksum

    def is_current(self, *, may_grow: bool = False) -> bool:
        now = version_of(self.path)
        if now.stamp == self.stamp or not (now.stamp and self.stamp):
            return now.stamp == self.stamp
        if (known := _checksums.get((self.path, self.stamp))) is None:
            return False
        if now.stamp.size == self.stamp.size:
            return now.checksum() == known
        return may_grow and _checksum_of_beginning(self.path, self.stamp.size) == known


def is_listing(path: str) -> bool:
    return path.rpartition(os.sep)[2].partition(".")[0] == ANY_NAME


def version_of(path: str) -> Version:
    with suppress(OSError, ValueError):
        if is_listing(path):
            names = sorted(file.name for file in Path(path).parent.iterdir() if file.suffix == Path(path).suffix)
            return Version(path, Stamp(len(names), crc32(os.fsencode("/".join(names)))))
        if stat.S_ISREG((status := Path(path).stat()).st_mode):  # Reading a pipe would take the user's samples.
            return Version(path, Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return Version(path, None)


def _checksum_of_beginning(path: str, size: int) -> str | None:
    total = hashlib.sha256()
    try:
        with Path(path).open("rb") as file:
            for done in range(0, size, PIECE_BYTES):
                total.update(file.read(min(PIECE_BYTES, size - done)))
    except OSError:
        return None
    return total.hexdigest()
