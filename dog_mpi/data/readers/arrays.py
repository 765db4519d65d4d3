"""NumPy files: a 2-D .npy with the label in one column, or an .npz with the arrays X and y."""

import io
from collections.abc import Iterator

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.spelling import are_long_ids
from dog_mpi.data.readers.table import CHUNK_VALUES, ColumnEncoder, ColumnKind, ParsedRows, TableFile
from dog_mpi.errors import InputError, listing
from dog_mpi.support.compressed import is_compressed, open_compressed
from dog_mpi.support.units import counted
from dog_mpi.support.unnamed_files import is_made_up, open_held

FEATURE_NAMES = ("x", "features", "data")
LABEL_NAMES = ("y", "label", "labels", "target")


class NumpyTable(TableFile):
    def find_columns(self) -> None:
        path = self.path
        try:
            self._matrix, self._labels = self._load()
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{path} is not a plain NumPy array (pickles are never loaded): {error}") from error
        if self._matrix.ndim != 2 or self._matrix.dtype.kind not in "biuf":
            raise InputError(f"{path}: expected a 2-D array of numbers, not {self._matrix.dtype} {self._matrix.shape}")
        self.names = [str(place) for place in range(self._matrix.shape[1])]
        self.has_names = self._labels is not None
        if self._labels is not None:
            self.names.append("y")
            self._labels = self._one_for_each_row(self._labels)

    def _one_for_each_row(self, labels: Array) -> Array:
        rows = len(self._matrix)
        if labels.ndim and labels.size not in labels.shape:
            advice = "; for classes in one-hot form, store y.argmax(axis=1)" * (labels.shape[:-1] == (rows,))
            raise InputError(
                f"{self.path}: y must hold one label for each of the {rows:,} rows, but has the shape {labels.shape}"
                + advice
            )
        if labels.size != rows:
            raise InputError(f"{self.path}: {counted(rows, 'row')} of features, but {counted(labels.size, 'label')}")
        if labels.dtype.kind in "cV":
            raise InputError(f"{self.path}: y must hold real numbers or words, not {labels.dtype}")
        return labels.ravel()

    def _load(self) -> tuple[Array, Array | None]:
        content: Array | np.lib.npyio.NpzFile
        if is_made_up(self.path):
            content = np.load(open_held(self.path))
        elif is_compressed(self.path):
            with open_compressed(self.path) as file:
                content = np.load(io.BytesIO(file.read()))
        else:
            content = np.load(self.path, mmap_mode="r")
        if isinstance(content, np.ndarray):
            return content, None
        with content:
            features, labels = (
                [key for key in content if key.lower() in names] for names in (FEATURE_NAMES, LABEL_NAMES)
            )
            if len(features) != 1 or len(labels) != 1:
                raise InputError(f"{self.path} must hold the arrays X and y, not {listing(content)}")
            return content[features[0]], content[labels[0]]

    def kind_by_rows(self, place: int, as_label: bool = False) -> ColumnKind:
        values = self._column(slice(500), place)
        is_words = values.dtype.kind in "US" or (as_label and are_long_ids(list(map(str, values.tolist()))))
        return ColumnKind.CATEGORY if is_words else ColumnKind.NUMBER

    def number_style(self, place: int) -> str | None:
        return "True" if self._column(slice(0), place).dtype.kind == "b" else None

    def _column(self, rows: slice, place: int) -> Array:
        return (
            self._matrix[rows, place] if self._labels is None or place < self._matrix.shape[1] else self._labels[rows]
        )

    def chunks(self, numbers: list[int], words: list[tuple[int, ColumnEncoder]]) -> Iterator[ParsedRows]:
        size = max(1, CHUNK_VALUES // len(self.names))
        for first in range(0, len(self._matrix), size):
            rows = slice(first, first + size)
            columns = [self._stored(rows, place, encoder) for place, encoder in words]
            yield ParsedRows(self._matrix[rows].take(numbers, axis=1).astype(float), np.column_stack(columns))

    def _stored(self, rows: slice, place: int, encoder: ColumnEncoder) -> Array:
        values = self._column(rows, place)
        with self.locating(rows.start, self.names[place]):
            is_words = values.dtype.kind in "US"
            return encoder.encode_each(values.astype(str)) if is_words else encoder.encode_numbers(values)
