"""Reads files, a chunk at a time, into numbers on scratch disk."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from dog_mpi.arrays import Array, Matrix, Sparse
from dog_mpi.config.schema import MAX_NODES, Data
from dog_mpi.data.readers import open_table
from dog_mpi.data.readers.table import Chunk, ColumnEncoder, TableFile
from dog_mpi.data.schema import Column, Schema
from dog_mpi.data.selection import ColumnFinder, choose_schema, match_columns
from dog_mpi.errors import InputError


class Spool:
    """Rows in file order. `add` the files, `close`, then `take` rows as features."""

    def __init__(self, options: Data, scratch: Path, schema: Schema | None = None) -> None:
        self._options, self._schema = options, schema
        self._numbers_file, self._words_file = scratch / "numbers", scratch / "words"
        self._sparse_chunks: list[Sparse] = []
        self._group = Column(options.split_column or "", [], "add", MAX_NODES) if options.split == "column" else None
        self.rows = self.dropped_rows = 0
        self.has_missing = False
        self.is_sparse: bool | None = None
        self.is_indexed = False

    @property
    def schema(self) -> Schema:
        assert self._schema is not None
        return self._schema

    @property
    def _word_columns(self) -> list[Column]:
        return [*self.schema.categories, self.schema.label, *([self._group] if self._group else [])]

    def add(self, path: str, report: Callable[[int], None] = lambda rows: None) -> int:
        """Append a file's rows, and return how many were kept."""
        before = self.rows
        with open_table(path, self._options) as table:
            self._schema = self._schema or choose_schema(table, self._options)
            if self._group and not before:
                self._group.name = table.names[ColumnFinder(table).find(self._group.name, "data.split_column")]
            if self.is_sparse is None:
                self.is_sparse, self.is_indexed = table.is_sparse, table.indexed
            numbers, words = self.schema.numbers, self._word_columns
            places = match_columns(table, self.schema, numbers + [column.name for column in words])
            word_places = list(zip(places[len(numbers) :], map(ColumnEncoder, words), strict=True))
            read = 0
            for chunk in table.chunks(places[: len(numbers)], word_places):
                self._append(self._complete(chunk, table, read))
                read += len(chunk.words)
                report(self.rows)
        if self.rows == before:
            raise InputError(f"{path} has no rows" + (" without missing values" if read else ""))
        return self.rows - before

    def _complete(self, chunk: Chunk, table: TableFile, rows_before: int) -> Chunk:
        """The chunk after `data.missing` has had its say. Infinite values are always refused."""
        numbers, words = chunk
        policy, names = self._options.missing, self.schema.numbers

        def refuse(rows: Array, columns: Array, names: list[str], problem: str) -> None:
            if len(rows):
                name = names[columns[0]] if names else str(columns[0])
                raise table.error(rows_before + rows[0], name, problem)

        word_names = [column.name for column in self._word_columns]
        rows, columns = _find(numbers, np.isnan)
        refuse(*_find(numbers, np.isinf), names, "the value is infinite")
        refuse(*_find(words, np.isinf), word_names, "the value is infinite")
        if policy == "error":
            problem = (
                "the value is missing; set data.missing to drop, mean or zero "
                "(if NA is a category, list it in data.categories)"
            )
            refuse(rows, columns, names, problem)
            refuse(*_find(words, np.isnan), word_names, problem)
        categories = len(self.schema.categories)
        kept: Any = ~np.isnan(words if policy == "drop" else words[:, categories:]).any(axis=1)
        if policy == "drop":
            kept[rows] = False
        elif policy == "zero":
            np.nan_to_num(numbers.data if sparse.issparse(numbers) else numbers, copy=False)
            np.nan_to_num(words, copy=False, nan=-1)
        elif policy == "mean":
            self.has_missing |= bool(len(rows) or np.isnan(words[kept]).any())
        self.dropped_rows += int((~kept).sum())
        return chunk if kept.all() else Chunk(numbers[kept], words[kept])

    def _append(self, chunk: Chunk) -> None:
        numbers, words = chunk
        if self.is_sparse:
            self._sparse_chunks.append(sparse.csr_array(numbers))
        else:
            with self._numbers_file.open("ab") as file:
                file.write(np.ascontiguousarray(numbers.toarray() if sparse.issparse(numbers) else numbers).data)
        with self._words_file.open("ab") as file:
            file.write(np.ascontiguousarray(words).data)
        self.rows += len(words)

    def indices_in_use(self) -> tuple[bool, int]:
        """LIBSVM: whether index 0 occurs, and the largest index."""
        chunks = [chunk.indices for chunk in self._sparse_chunks if chunk.nnz]
        return any(indices.min() == 0 for indices in chunks), max((int(indices.max()) for indices in chunks), default=0)

    def close(self) -> None:
        """Fix the categories' order. For LIBSVM, `schema.indices` must be set."""
        words = np.memmap(self._words_file, dtype=float, mode="r+").reshape(self.rows, -1)
        for values, column in zip(words.T, self._word_columns, strict=True):
            if column.unknown == "add":
                known = values >= 0
                values[known] = np.array(column.sort_levels())[values[known].astype(int)]
        categories = len(self.schema.categories)
        self._codes, self.labels, self.groups = words[:, :categories], words[:, categories], words[:, -1]
        if self.is_sparse:
            first, end = self.schema.indices or (0, len(self.schema.numbers))
            for chunk in self._sparse_chunks:
                chunk.resize((chunk.shape[0], end))
            self._numbers = sparse.vstack(self._sparse_chunks, format="csr")[:, first:]
            self._sparse_chunks = []
        elif self.schema.numbers:
            self._numbers = np.memmap(self._numbers_file, dtype=float, mode="r").reshape(self.rows, -1)
        else:
            self._numbers = np.empty((self.rows, 0))

    def take(self, rows: Array) -> Matrix:
        parts = [self._numbers[rows]]
        for codes, column in zip(self._codes[rows].T, self.schema.categories, strict=True):
            parts.append(np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == column.hot_levels))
        if len(parts) == 1:
            return parts[0]
        return sparse.hstack(list(map(sparse.csr_array, parts)), format="csr") if self.is_sparse else np.hstack(parts)

    def pieces(self, rows: Array) -> list[Array]:
        """The rows in pieces whose features take a few megabytes."""
        dense_width = self.schema.width - (self._numbers.shape[1] if self.is_sparse else 0)
        size = max(1, (1 << 20) // max(dense_width, 16))
        return np.split(rows, range(size, len(rows), size))


def _find(matrix: Matrix, test: Callable[[Array], Array]) -> tuple[Array, Array]:
    """The rows and columns of the entries that pass the test, in reading order."""
    if not sparse.issparse(matrix):
        return np.divmod(np.flatnonzero(test(matrix)), max(matrix.shape[1], 1))
    entries = matrix.tocoo()
    found = test(entries.data)
    return entries.row[found], entries.col[found]
