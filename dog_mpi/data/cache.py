"""Shards made on demand, and found again by what they were made from."""

import os
import shutil
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from dog_mpi.config.schema import Data
from dog_mpi.data.schema import Schema
from dog_mpi.data.shards import FORMAT_VERSION
from dog_mpi.errors import InputError
from dog_mpi.files import checksum, digest
from dog_mpi.version import __version__

READING_KEYS = ("format", "encoding", "delimiter", "decimal", "header", "skip_rows", "features", "missing")
COLUMN_KEYS = ("label", "classes", "columns", "drop", "categories")
SPLIT_KEYS = ("split", "stochastic_share", "alpha", "split_column")


def file_checksum(path: str) -> str:
    try:
        status = Path(path).stat()
        if not Path(path).is_file():
            raise InputError(f"{path} is not a regular file")
        return _checksum_once(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


@cache
def _checksum_once(path: str, *status: int) -> str:
    return checksum(Path(path))


def origin_of(options: Data, nodes: int, seed: int) -> dict[str, Any]:
    """All that decides what the shards hold."""
    origin = {key: getattr(options, key) for key in READING_KEYS + COLUMN_KEYS + SPLIT_KEYS}
    uses_seed = options.split not in ("round-robin", "column")
    return origin | {
        "nodes": nodes,
        "seed": seed if uses_seed else None,
        "sha256": list(map(file_checksum, options.paths)),
    }


def cached_shards(options: Data, nodes: int, seed: int, schema: Schema | None = None) -> Path:
    """Shards in the cache, named by their origin. Of jobs that start together, one makes them and the others wait."""
    from filelock import FileLock

    root = Path(options.cache or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dog_mpi")
    name = digest([FORMAT_VERSION, __version__, origin_of(options, nodes, seed), msgspec.to_builtins(schema)])
    folder = root / name
    if not folder.exists():
        from dog_mpi.data.staging import make_shards  # A hit needs none of the readers.

        try:
            root.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(root / f"{name}.lock"):
                for abandoned in root.glob(f".{name}-*"):
                    shutil.rmtree(abandoned)
                if not folder.exists():
                    make_shards(folder, options, nodes, seed, schema)
        except OSError as error:
            raise InputError(f"cannot write shards under {root}: {error.strerror}; set data.cache") from error
    return folder
