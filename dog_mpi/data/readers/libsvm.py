"""LIBSVM, by scikit-learn."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from scipy.sparse import csr_array
from sklearn.datasets import load_svmlight_file

from dog_mpi.arrays import Array, Sparse
from dog_mpi.config.schema.data import MAX_FEATURES
from dog_mpi.data.columns.spelling import are_long_ids
from dog_mpi.data.readers.table import ColumnEncoder, ColumnKind, ParsedRows, TableFile
from dog_mpi.errors import InputError

CHUNK_CHARACTERS = 1 << 22
PAST_LIMIT = f"a feature index is past the limit of {MAX_FEATURES:,}"


class LibsvmTable(TableFile):
    is_sparse = indexed = True

    def find_columns(self) -> None:
        self.names = ["label"]

    def kind_by_rows(self, place: int, as_label: bool = False) -> ColumnKind:
        with self.text() as file:
            return ColumnKind.CATEGORY if are_long_ids(_label_texts(islice(file, 500))) else ColumnKind.NUMBER

    def chunks(self, numbers: list[int], words: list[tuple[int, ColumnEncoder]]) -> Iterator[ParsedRows]:
        lines_done = rows_done = 0
        with self.text() as file:
            while lines := file.readlines(CHUNK_CHARACTERS):
                try:
                    matrix, labels = _parse(lines)
                except ValueError:
                    raise self._first_fault(lines, lines_done) from None
                with self.locating(rows_done, "label"):
                    columns = [_stored(labels, lines, encoder) for _, encoder in words]
                yield ParsedRows(matrix, np.column_stack(columns))
                lines_done, rows_done = lines_done + len(lines), rows_done + len(labels)

    def _first_fault(self, lines: list[str], lines_done: int) -> InputError:
        while len(lines) > 1:
            half = len(lines) // 2
            lines, lines_done = (
                (lines[:half], lines_done) if _fault(lines[:half]) else (lines[half:], lines_done + half)
            )
        cause = "it has several labels" if re.match(r"\s*\d+,\d", lines[0]) else _fault(lines)
        return InputError(f"{self.path}, line {lines_done + 1} is not valid LIBSVM: {cause}")


def _label_texts(lines: Iterable[str]) -> list[str]:
    return [words[0] for line in lines if (words := line.partition("#")[0].split(maxsplit=1))]


def _stored(labels: Array, lines: list[str], encoder: ColumnEncoder) -> Array:
    if encoder.column.levels is None:
        return encoder.encode_numbers(labels)
    return encoder.encode_each(np.array(_label_texts(lines)))


def _parse(lines: list[str]) -> tuple[Sparse, Array]:
    try:
        # Indices are kept as written; whether they start at 0 is settled over all files and nodes.
        matrix, labels = load_svmlight_file(io.BytesIO("".join(lines).encode()), zero_based=True)
    except OverflowError:
        raise ValueError(PAST_LIMIT) from None
    if matrix.shape[1] > MAX_FEATURES + 1:
        raise ValueError(PAST_LIMIT)
    return csr_array(matrix), labels


def _fault(lines: list[str]) -> str:
    try:
        _parse(lines)
    except ValueError as error:
        return str(error)
    return ""
