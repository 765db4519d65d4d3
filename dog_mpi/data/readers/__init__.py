"""One reader for each format, all behind `open_table`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from dog_mpi.config.schema import Data
from dog_mpi.data.readers.formats import format_of
from dog_mpi.data.readers.table import TableFile
from dog_mpi.errors import InputError
from dog_mpi.support.compressed import READ_ERRORS


@contextmanager
def open_table(path: str, options: Data, by_header: bool = False) -> Iterator[TableFile]:
    """Whatever goes wrong with the file within the block is reported as the user's input.

    With `by_header`, the rows have no say in a CSV file's layout.
    """
    try:
        yield _reader(options.format or format_of(path, options.encoding), by_header)(path, options)
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {options.encoding} text; set data.encoding, to utf-16 or cp1252 say"
        ) from error
    except LookupError as error:
        if "encoding" not in str(error):
            raise
        raise InputError(f"data.encoding: {error}") from error
    except READ_ERRORS as error:
        raise InputError(f"while reading {path}: {getattr(error, 'strerror', None) or error}") from error


def _reader(format: str, by_header: bool) -> Callable[[str, Data], TableFile]:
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

    return partial(DelimitedTable, by_header=by_header)
