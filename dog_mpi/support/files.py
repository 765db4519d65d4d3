"""Writing files whole or not at all, and the small formats that results use."""

import csv
import errno
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dog_mpi.errors import InputError, JobError


def for_owner(path: str, flags: int) -> int:
    """An opener for `open`, by which only its owner may read a new file."""
    return os.open(path, flags, 0o600)


@contextmanager
def replacing(path: Path, mode: str = "w", *, durable: bool = False, owner_only: bool = False) -> Iterator[IO[Any]]:
    """Write beside `path`, then rename. A durable file reaches the disk before it gets its name."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    as_text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    try:
        with open(partial, mode, opener=for_owner if owner_only else None, **as_text) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # A failed write does not say where.
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def writing(what: str) -> Iterator[None]:
    """A full or failing disk is no bug of ours, so it gets a message instead of a traceback."""
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT) and isinstance(error.filename, str)
        folder = str(Path(error.filename).absolute().parent) if is_full else ""
        where = "" if folder in what else f" in {folder}"
        raise JobError(f"cannot write {what}{where}: {error.strerror or error}") from error


def write_arrays(path: Path, arrays: Mapping[str, Any], *, durable: bool = False, owner_only: bool = False) -> None:
    """As an .npz file, whose folder is made if need be."""
    import numpy as np  # The command line limits the threads before NumPy loads.

    path.parent.mkdir(0o700 if owner_only else 0o777, parents=True, exist_ok=True)
    with replacing(path, "wb", durable=durable, owner_only=owner_only) as file:
        np.savez(file, **arrays)


def write_json(path: Path, content: Mapping[str, Any], *, durable: bool = False, owner_only: bool = False) -> None:
    with replacing(path, durable=durable, owner_only=owner_only) as file:
        file.write(json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """A JSON file of ours, unless it is damaged or comes from a later release."""
    try:
        content = json.loads(path.read_bytes())
        too_new = content["format_version"] > newest
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    if too_new:
        raise InputError(f"{path} has format version {content['format_version']}; upgrade dog_mpi to read it")
    return content


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    with replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(csv_cell, header))
        writer.writerows(map(csv_cell, row) for row in rows)


def csv_cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return "" if value != value else value


def checksum(path: Path) -> str:
    return read_checksum(path.open("rb"))


def read_checksum(file: Any) -> str:
    """Of a binary file that was just opened, and is then closed."""
    with file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(content: Any) -> str:
    """A short, stable name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]
