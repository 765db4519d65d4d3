"""Shards made on demand, found again by what they were made from, and evicted when the cache is too large.

NAME/                        the shards; the folder's time is that of their last use
NAME.lock                    held while they are made, so that jobs that start together share the work
NAME.in-use.RANDOM.HOST-PID  one for each run that reads them, which keeps them from eviction

Locks only save work here: where they do not reach other hosts, two jobs make the same shards, and the first one's stay.
"""

import os
import re
import shutil
import weakref
from contextlib import suppress
from pathlib import Path

import msgspec

from dog_mpi.config.schema import Data
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.shards.format import FORMAT_VERSION, MANIFEST
from dog_mpi.data.shards.origin import origin_of
from dog_mpi.data.shards.scratch import is_abandoned, own_name, partial_name
from dog_mpi.errors import InputError, JobError
from dog_mpi.support.files import digest
from dog_mpi.support.locks import exclusively
from dog_mpi.version import __version__

EVICTION_LOCK = "eviction.lock"


class CacheEntry:
    """Shards in the cache. They are not evicted while this object lives."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        mark = folder.with_name(own_name(f"{folder.name}.in-use"))
        # A cache that is read-only or full can still be read.
        with suppress(OSError), exclusively(folder.with_name(EVICTION_LOCK), wait=True, optional=True):
            mark.touch()
            weakref.finalize(self, _remove, mark)
            os.utime(folder)


def _remove(mark: Path) -> None:
    with suppress(OSError):
        mark.unlink()


def cached_shards(options: Data, nodes: int, seed: int, schema: Schema | None = None) -> CacheEntry:
    root = Path(options.cache or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "dog_mpi")
    folder = root / digest([FORMAT_VERSION, __version__, origin_of(options, nodes, seed), msgspec.to_builtins(schema)])
    try:
        root.mkdir(parents=True, exist_ok=True, mode=0o700)
        entry = CacheEntry(folder)
        if not folder.exists():
            _make(folder, options, nodes, seed, schema)
            if options.cache_gigabytes is not None:
                evict(root, options.cache_gigabytes * 1e9)
    except OSError as error:
        raise InputError(f"cannot write shards under {root}: {error.strerror}; set data.cache") from error
    return entry


def _make(folder: Path, options: Data, nodes: int, seed: int, schema: Schema | None) -> None:
    from dog_mpi.data.shards.staging import make_shards  # A hit needs none of the readers.

    with exclusively(folder.with_suffix(".lock"), wait=True, optional=True):
        try:
            if not folder.exists():
                make_shards(folder, options, nodes, seed, schema)
        except OSError:
            if not (folder / MANIFEST).exists():
                raise
        except JobError as error:
            if isinstance(error.__cause__, OSError) and not isinstance(error, InputError):
                raise JobError(f"{error}; make room, or set data.cache") from error
            raise


def evict(root: Path, limit: float) -> None:
    """Remove the shards that were used longest ago, until the rest fit in `limit` bytes or are all in use."""
    entries = []
    for folder in root.iterdir():
        with suppress(OSError):  # Another job may be evicting it.
            if re.fullmatch("[0-9a-f]{20}", folder.name) and (folder / MANIFEST).exists():
                entries.append((folder.stat().st_mtime, sum(file.stat().st_size for file in folder.iterdir()), folder))
    excess = sum(size for _, size, _ in entries) - limit
    for _, size, folder in sorted(entries):
        if excess > 0 and _evict_if_unused(folder):
            excess -= size


def _evict_if_unused(folder: Path) -> bool:
    hidden = partial_name(folder)  # So that no job finds it half removed.
    with suppress(OSError):
        with exclusively(folder.with_name(EVICTION_LOCK), wait=True, optional=True):
            marks = list(folder.parent.glob(f"{folder.name}.in-use.*"))
            if not all(map(is_abandoned, marks)):
                return False
            folder.rename(hidden)
            for path in (*marks, folder.with_suffix(".lock")):
                _remove(path)
        shutil.rmtree(hidden, ignore_errors=True)
    return not folder.exists()
