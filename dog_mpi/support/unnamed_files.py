"""Tables and graphs that were handed over in Python, under made-up paths that only this process can open.

Their bytes lie in one temporary file without a name, so a killed process leaves no row behind, and thousands of tables
need one descriptor.
"""

import io
import os
import tempfile
from collections.abc import Callable
from typing import IO, Any

from dog_mpi.errors import InputError
from dog_mpi.support.files import writing
from dog_mpi.support.plugins import IN_MEMORY

FOLDER = f"/{IN_MEMORY}/"
Writer = Callable[[IO[bytes]], object]

_holders: dict[str, "UnnamedFiles"] = {}


def is_made_up(path: str) -> bool:
    return path.startswith(FOLDER)


def is_held(path: str) -> bool:
    return path in _holders


def open_held(path: str) -> IO[bytes]:
    if path not in _holders:
        raise InputError(
            f"{path} was a table in the memory of the program that ran it; "
            "give it again, as in dog_mpi.run(config, data=table), or save it in a file"
        )
    return _holders[path].open(path)


class UnnamedFiles:
    """Each is written when it is first opened, so that a rank pays only for those that it reads."""

    def __init__(self) -> None:
        self._writers: dict[str, Writer] = {}
        self._spans: dict[str, tuple[int, int]] = {}
        self._file: IO[bytes] | None = None

    def add(self, path: str, write: Writer) -> None:
        self._writers[path], _holders[path] = write, self

    @writing("a table's temporary file")
    def open(self, path: str) -> IO[bytes]:
        self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        if path not in self._spans:
            start = self._file.seek(0, os.SEEK_END)
            with io.BufferedWriter(_Span(self._file, start, start)) as file:
                self._writers[path](file)
            self._spans[path] = start, self._file.seek(0, os.SEEK_END)
        return io.BufferedReader(_Span(self._file, *self._spans[path]))

    def close(self) -> None:
        for path in self._writers:
            del _holders[path]
        if self._file:
            self._file.close()


class _Span(io.RawIOBase):
    """A part of a file, which acts as a whole one."""

    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self._file, self._start, self._end, self._at = file, start, end, start

    def readable(self) -> bool:
        return True

    writable = seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(self._start, (self._start, self._at, self._end)[whence] + offset)
        return self._at - self._start

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._file.fileno(), [memoryview(buffer)[: max(0, self._end - self._at)]], self._at)
        self._at += count
        return count

    def write(self, content: Any) -> int:
        count = os.pwrite(self._file.fileno(), content, self._at)
        self._at += count
        self._end = max(self._end, self._at)
        return count
