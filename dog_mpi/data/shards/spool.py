"""Reads files, a chunk at a time, into numbers on scratch disk."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse

from dog_mpi.arrays import Array, Matrix, Sparse
from dog_mpi.config.schema import MAX_NODES, Data
from dog_mpi.data.columns.schema import Column, Schema
from dog_mpi.data.columns.spelling import missing_numbers, missing_words
from dog_mpi.data.columns.timeline import TimeKind
from dog_mpi.data.readers import open_table
from dog_mpi.data.readers.selection import choose_schema, label_doubt, match_columns
from dog_mpi.data.readers.table import ColumnEncoder, NoRowsError, ParsedRows, TableFile
from dog_mpi.data.readers.times import ClockReader
from dog_mpi.data.shards.doubts import Evidence
from dog_mpi.data.shards.scratch import ArrayFile
from dog_mpi.errors import InputError, listing

MOST_KEPT_GROUPS = 100_000


class Spool:
    """Rows in file order, in unnamed files in `folder`. `add` the files, `finish`, `take` rows, and `close`."""

    def __init__(self, options: Data, folder: Path, schema: Schema | None, is_trained: bool) -> None:
        """`is_trained` says that the schema is a trained model's, and not that of a file."""
        self._options, self._schema, self.folder = options, schema, folder
        self._model = "the data that the models were trained on" if is_trained else "the first file"
        self._numbers_file, self._words_file, self._row_numbers_file = (ArrayFile(folder) for _ in range(3))
        self._sparse_chunks: list[Sparse] = []
        self._group: Column | None = None
        self._clock: ClockReader | None = None
        self.counts: list[int] = []  # The rows that each `add` has kept.
        self.rows = self.dropped_rows = self.unknown_values = 0
        self.has_missing = False
        self.is_sparse: bool | None = None
        self.is_indexed = False
        self.doubt: str | None = None
        self.unmatched: str | None = None

    @property
    def schema(self) -> Schema:
        if self._schema is None:
            raise RuntimeError("a Spool has no schema until it is given one, or a file")
        return self._schema

    @property
    def time_kind(self) -> TimeKind | None:
        return self._clock.kind if self._clock else None

    @property
    def _word_columns(self) -> list[Column]:
        """In the order of a chunk's `words`. The time comes after them."""
        return [*self.schema.categories, self.schema.label, *filter(None, [self._group])]

    def add(self, paths: list[str], report: Callable[[int], None] = lambda rows: None) -> None:
        """Append the rows of files that follow each other."""
        before, read, evidence = self.rows, 0, Evidence()
        # On a clock, a site without rows only gossips.
        may_have_none = self._options.has_node_files and bool(self._options.tick)
        for path in paths:
            try:
                read += self._add_file(path, read, evidence, report)
            except NoRowsError:
                if not may_have_none:
                    raise
        if self.rows == before and not may_have_none:
            raise InputError(f"{listing(paths)} has no rows without missing values")
        if self.rows > before:
            self.doubt = self.doubt or evidence.doubt(self.schema, listing(paths))
            self.unmatched = self.unmatched or evidence.unmatched(self.schema, listing(paths))
        self.counts.append(self.rows - before)

    def _add_file(self, path: str, earlier_rows: int, evidence: Evidence, report: Callable[[int], None]) -> int:
        """Returns how many rows the file has, kept or not."""
        read = 0
        with open_table(path, self._options, bool(self._schema and self._schema.by_header)) as table:
            if self.is_sparse is None:
                self._begin_with(table)
            numbers, absent = self.schema.numbers, missing_words(self.schema.missing_values)
            encoders = [ColumnEncoder(column, absent) for column in self._word_columns]
            evidence.count_spellings(encoders[: len(self.schema.categories) + 1])
            if self._options.missing == "error" and self.schema.label.unknown == "add":
                encoders[len(self.schema.categories)].doubts_na = True
            encoders += self._clock.encoders if self._clock else []
            places = match_columns(table, self.schema, numbers + [one.column.name for one in encoders], self._model)
            for chunk in table.chunks(places[: len(numbers)], list(zip(places[len(numbers) :], encoders, strict=True))):
                evidence.count_codes(chunk.words[:, : len(self.schema.categories)])
                complete, kept = self._complete(self._with_one_time(chunk, table, read), table, read)
                self._append(complete, earlier_rows + table.row_numbers(read + np.flatnonzero(kept)))
                read += len(kept)
                report(self.rows)
            empty_rows = len(table.empty_rows)
            evidence.count_names(table, self.schema)
        if not read:
            raise NoRowsError(path)
        return read + empty_rows

    def _begin_with(self, table: TableFile) -> None:
        options = self._options
        self._schema = self._schema or choose_schema(table)
        self.doubt = label_doubt(table, self._schema)
        self.is_sparse, self.is_indexed = table.is_sparse, table.indexed
        if options.split == "column" and options.split_column is not None:
            name, known = table.names[table.find(options.split_column, "data.split_column")], self.schema.groups
            self._group = Column(name, list(known or []), "refuse" if known else "add", MAX_NODES)
        if options.time:
            names = [table.names[table.find(name, "data.time")] for name in options.time_columns]
            self._clock = ClockReader(names, options.time_format, missing_words(self.schema.missing_values))

    def _with_one_time(self, chunk: ParsedRows, table: TableFile, rows_before: int) -> ParsedRows:
        if not self._clock:
            return chunk
        others, parts = np.hsplit(chunk.words, [len(self._word_columns)])
        with table.locating(rows_before, self._clock.name):
            return ParsedRows(chunk.numbers, np.column_stack([others, self._clock.times(parts)]))

    def _blank_missing_numbers(self, chunk: ParsedRows) -> ParsedRows:
        """With NaN for the numbers in data.missing_values."""
        if not (codes := missing_numbers(self.schema.missing_values)):
            return chunk
        numbers, words = chunk.numbers.copy(), chunk.words.copy()
        if sparse.issparse(numbers) and 0 in codes:
            raise InputError("data.missing_values cannot hold 0 for a sparse file, which leaves its zeros out")
        values = numbers.data if sparse.issparse(numbers) else numbers
        values[np.isin(values, codes)] = np.nan
        if self.schema.label.levels is None:
            labels = words[:, len(self.schema.categories)]
            labels[np.isin(labels, codes)] = np.nan
        return ParsedRows(numbers, words)

    def _complete(self, chunk: ParsedRows, table: TableFile, rows_before: int) -> tuple[ParsedRows, Array]:
        """The chunk after `data.missing` is applied, and which rows were kept. Infinite values are always refused."""
        numbers, words = self._blank_missing_numbers(chunk)
        policy, names = self._options.missing, self.schema.numbers

        def refuse(rows: Array, columns: Array, names: list[str], problem: str) -> None:
            if len(rows):
                name = names[columns[0]] if names else str(columns[0])
                raise table.error(rows_before + rows[0], name, problem)

        word_names = [column.name for column in self._word_columns] + ([self._clock.name] if self._clock else [])
        rows, columns = _find(numbers, np.isnan)
        refuse(*_find(numbers, np.isinf), names, "the value is infinite")
        refuse(*_find(words, np.isinf), word_names, "the value is infinite")
        categories, is_missing = len(self.schema.categories), np.isnan(words)
        is_missing[:, categories] &= not self._options.keep_unlabelled
        if policy == "error":
            problem = (
                "the value is missing; set data.missing to drop, mean or zero "
                "(if NA is a category, list it in data.categories)"
            )
            refuse(rows, columns, names, problem)
            refuse(*_find(is_missing, np.asarray), word_names, problem)
        kept = np.asarray(~(is_missing if policy == "drop" else is_missing[:, categories:]).any(axis=1))
        self.unknown_values += int(np.count_nonzero(words[:, :categories] == -1))
        if policy == "drop":
            kept[rows] = False
        elif policy == "zero":
            np.nan_to_num(numbers.data if sparse.issparse(numbers) else numbers, copy=False)
            np.nan_to_num(words[:, :categories], copy=False, nan=-1)
        elif policy == "mean":
            self.has_missing |= bool(len(rows) or is_missing[kept].any())
        self.dropped_rows += int((~kept).sum())
        return ParsedRows(numbers, words) if kept.all() else ParsedRows(numbers[kept], words[kept]), kept

    def _append(self, chunk: ParsedRows, row_numbers: Array) -> None:
        numbers, words = chunk
        if self.is_sparse:
            self._sparse_chunks.append(sparse.csr_array(numbers))
        else:
            self._numbers_file.append(numbers.toarray() if sparse.issparse(numbers) else numbers)
        self._words_file.append(words)
        self._row_numbers_file.append(row_numbers)
        self.rows += len(words)

    def indices_in_use(self) -> Array:
        """LIBSVM: the distinct indices, as the files give them."""
        return np.unique(np.concatenate([np.empty(0, dtype=int), *(chunk.indices for chunk in self._sparse_chunks)]))

    def finish(self) -> None:
        """Fix the categories' order. For LIBSVM, `schema.indices` must be set."""
        words = self._words_file.mapped((self.rows, len(self._word_columns) + bool(self._clock)), writable=True)
        self.row_numbers = self._row_numbers_file.mapped((self.rows,), np.dtype(np.int64))
        for values, column in zip(words.T, self._word_columns, strict=False):
            if column.unknown == "add":
                known = values >= 0
                values[known] = np.array(column.sort_levels())[values[known].astype(int)]
        categories = len(self.schema.categories)
        self._codes, self.labels = words[:, :categories], words[:, categories]
        self.times = words[:, -1] if self._clock else None
        if self._group:
            self._number_groups(self._group, words[:, categories + 1].astype(np.int64))
        if self.is_sparse:
            first, end = self.schema.indices or (0, len(self.schema.numbers))
            entries = sum(chunk.nnz for chunk in self._sparse_chunks)
            for chunk in self._sparse_chunks:
                chunk.resize((chunk.shape[0], end))
            self._numbers = sparse.vstack(self._sparse_chunks or [sparse.csr_array((0, end))], format="csr")[:, first:]
            self.unknown_values += entries - self._numbers.nnz
            self._sparse_chunks = []
        else:
            self._numbers = self._numbers_file.mapped((self.rows, len(self.schema.numbers)))

    def _number_groups(self, column: Column, codes: Array) -> None:
        """The schema keeps the groups, so that a later file gives each node the same ones."""
        names = column.levels or []
        if column.unknown == "add":
            present, codes = np.unique(codes, return_inverse=True)
            names = [names[code] for code in present]
            self.schema.groups = names if len(names) <= MOST_KEPT_GROUPS else None
        self.groups, self.group_count = codes, len(names)

    def close(self) -> None:
        for file in (self._numbers_file, self._words_file, self._row_numbers_file):
            file.close()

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
