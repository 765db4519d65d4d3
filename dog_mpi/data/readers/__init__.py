"""One reader for each format, all behind `open_table`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name

from dog_mpi.config.schema import Data
from dog_mpi.data.readers.formats import FORMATS, format_of
from dog_mpi.data.readers.table import TableFile
from dog_mpi.errors import InputError
from dog_mpi.support.compressed import READ_ERRORS


@contextmanager
def open_table(path: str, options: Data, by_header: bool = False) -> Iterator[TableFile]:
    """Whatever goes wrong with the file within the block is reported as the user's input.

    With `by_header`, the rows have no say in a CSV file's layout.
    """
    try:
        reader = FORMATS[options.format or format_of(path, options.encoding)].reader
        yield resolve_name(f"{__name__}.{reader}")(path, options, by_header)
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
