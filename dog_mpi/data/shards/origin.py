"""What shards were made from: the files' checksums and the keys that shape them."""

from functools import cache
from pathlib import Path

from dog_mpi.config.keys import significant
from dog_mpi.config.schema import Data
from dog_mpi.config.schema.base import Trait
from dog_mpi.errors import InputError
from dog_mpi.support.files import checksum, read_checksum
from dog_mpi.support.unnamed_files import is_held, is_made_up, open_held


def file_checksum(path: str) -> str:
    if is_made_up(path):
        return _checksum_once(path, is_held(path))
    try:
        status = Path(path).stat()
        if not Path(path).is_file():
            raise InputError(f"{path} is not a regular file")
        return _checksum_once(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


@cache
def _checksum_once(path: str, *status: int) -> str:
    return read_checksum(open_held(path)) if is_made_up(path) else checksum(Path(path))


def origin_of(options: Data, nodes: int, seed: int) -> dict[str, object]:
    uses_seed = options.split not in ("round-robin", "column")
    return significant(options, Trait.SHARDS) | {
        "nodes": nodes,
        "seed": seed if uses_seed else None,
        "sha256": list(map(file_checksum, options.paths)),
    }
