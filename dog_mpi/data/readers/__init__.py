"""One reader for each format, all behind `open_table`."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from dog_mpi.config.schema import Data
from dog_mpi.data.readers.table import OPENERS, TableFile, open_file
from dog_mpi.errors import InputError

SUFFIXES = {
    "csv": (".csv", ".tsv", ".tab"),
    "arff": (".arff",),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
    "parquet": (".parquet", ".pq"),
    "numpy": (".npy", ".npz"),
}
UNREADABLE = (".xls", ".xlsx", ".ods", ".zip", ".rar", ".tar", ".json", ".jsonl", ".pkl", ".pickle", ".mat", ".h5")


@contextmanager
def open_table(path: str, options: Data) -> Iterator[TableFile]:
    """Whatever goes wrong with the file within the block is reported as the user's input."""
    try:
        yield _reader(options.format or _format_of(path, options))(path, options)
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {options.encoding} text; set data.encoding, to utf-16 or cp1252 say"
        ) from error
    except LookupError as error:
        if "encoding" not in str(error):
            raise
        raise InputError(f"data.encoding: {error}") from error
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"while reading {path}: {getattr(error, 'strerror', None) or error}") from error


def _format_of(path: str, options: Data) -> str:
    name = Path(path.lower())
    suffix = Path(name.stem).suffix if name.suffix in OPENERS else name.suffix
    if suffix in UNREADABLE:
        raise InputError(f"{path}: {suffix} files are not read; unpack it, or save it as {', '.join(SUFFIXES)}")
    for format, suffixes in SUFFIXES.items():
        if suffix in suffixes:
            return format
    with open_file(path, options.encoding) as file:
        lines = [line for line in islice(file, 200) if line.strip() and not line.startswith(("#", "%"))]
    if lines and lines[0].lstrip().lower().startswith("@relation"):
        return "arff"
    is_libsvm = any(re.fullmatch(r"\S*(\s+(qid|\d+):[^\s:,;]+)+\s*(#.*)?", line.rstrip()) for line in lines[:3])
    return "libsvm" if is_libsvm else "csv"


def _reader(format: str) -> type:
    """Each library is slow to import, so only the one that is needed is."""
    match format:
        case "arff":
            from dog_mpi.data.readers.arff import ArffTable

            return ArffTable
        case "libsvm":
            from dog_mpi.data.readers.libsvm import LibsvmTable

            return LibsvmTable
        case "parquet":
            from dog_mpi.data.readers.parquet import ParquetTable

            return ParquetTable
        case "numpy":
            from dog_mpi.data.readers.arrays import NumpyTable

            return NumpyTable
    from dog_mpi.data.readers.delimited import DelimitedTable

    return DelimitedTable
