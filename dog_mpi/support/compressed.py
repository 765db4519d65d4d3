"""Opens the user's files, whether or not they are compressed."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO, Any

from dog_mpi.errors import InputError, listing
from dog_mpi.support.unnamed_files import is_made_up, open_held

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
READ_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, tarfile.TarError)
DESCRIPTIONS = (".names", ".md", ".html", ".pdf")  # Public sets come with such files beside the data.


def is_compressed(path: str) -> bool:
    return Path(path).suffix.lower() in (*OPENERS, ".zip")


def uncompressed_name(path: str) -> str:
    """The name that the content would have as a file of its own."""
    name = Path(path).name
    if name.lower().endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            name = PurePosixPath(_only_member(path, archive)).name
    return Path(name).stem if Path(name).suffix.lower() in OPENERS else name


def open_text(path: str, encoding: str) -> IO[str]:
    return io.TextIOWrapper(open_compressed(path), encoding)


def open_compressed(path: str) -> IO[bytes]:
    if is_made_up(path):
        return open_held(path)
    if (suffix := Path(path).suffix.lower()) != ".zip":
        return OPENERS.get(suffix, open)(path, "rb")
    with zipfile.ZipFile(path) as archive:  # The member keeps the file open.
        name = _only_member(path, archive)
        try:
            member = archive.open(name)
        except RuntimeError as error:  # It is encrypted, or packed by a method that Python lacks.
            raise InputError(f"cannot unpack {path}: {error}") from error
    opener = OPENERS.get(PurePosixPath(name).suffix.lower())
    return opener(member) if opener else member


def _only_member(path: str, archive: zipfile.ZipFile) -> str:
    def is_data(name: str) -> bool:
        base = PurePosixPath(name).name.lower()
        is_description = base == "index" or base.startswith(("readme", "license")) or base.endswith(DESCRIPTIONS)
        return not (name.endswith("/") or name.startswith("__MACOSX/") or base.startswith(".") or is_description)

    if len(names := list(filter(is_data, archive.namelist()))) != 1:
        raise InputError(f"{path} must hold one data file, but holds {listing(names) or 'none'}; unpack it")
    return names[0]
