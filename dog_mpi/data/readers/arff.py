"""ARFF, dense or sparse, by liac-arff."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import arff
import numpy as np
from scipy import sparse

from dog_mpi.arrays import Array, Matrix, Sparse
from dog_mpi.data.columns.schema import Column
from dog_mpi.data.readers.table import CHUNK_VALUES, ColumnEncoder, ColumnKind, NoRowsError, ParsedRows, TableFile
from dog_mpi.errors import InputError

DATE_ATTRIBUTE = re.compile(r"""(@attribute\s+(?:'[^']*'|"[^"]*"|\S+))\s+date\b.*""", re.IGNORECASE)
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
VALUE = re.compile(rf"{QUOTED}|[^\s,]+")
BEFORE_COMMENT = re.compile(rf"""((?:{QUOTED}|[^'"%]|(?<![\s}}'"])%)*+)%.*""")
NOMINAL_ATTRIBUTE = re.compile(rf"(@attribute\s+(?:{QUOTED}|[^\s{{]+))\s*\{{(.*)\}}", re.IGNORECASE)
SPARSE_CHUNK_ROWS = 2048

Row = Any  # As liac-arff gives it: a list of cells or, for a sparse file, a mapping from places to cells.


def _mended_declaration(line: str) -> str:
    line = re.sub(r"^(@\w+)\s+", r"\1 ", line)
    if nominal := NOMINAL_ATTRIBUTE.fullmatch(line):
        values = nominal[2].strip().removesuffix(",")
        return f"{nominal[1]} {{{values if ',' in values else ','.join(VALUE.findall(values))}}}"
    return re.sub(r"\s+(integer|real|numeric)\s*(\[[^\]]*\])?$", " numeric", line, flags=re.IGNORECASE)


class ArffTable(TableFile):
    label_is_last = True

    def find_columns(self) -> None:
        self._dates: set[int] = set()
        with self.text() as file:
            rows = (line for line in map(str.strip, file) if line and not line.startswith(("@", "%")))
            first_row = next(rows, None)
        if first_row is None:
            raise NoRowsError(self.path)
        self.is_sparse = first_row.startswith("{")
        with self._decoded() as content:
            self.names = [name for name, _ in content["attributes"]]
            self._types = [kind for _, kind in content["attributes"]]

    def _lines(self, file: Iterable[str]) -> Iterator[str]:
        """The lines, mended where the library is stricter than the format, or would silently truncate."""
        attributes = 0
        for self._line, line in enumerate(file, 1):
            line = line.strip()
            if "%" in line and (commented := BEFORE_COMMENT.fullmatch(line)):
                line = commented[1].rstrip()
            if line.startswith("@"):
                line = _mended_declaration(line)
                if date := DATE_ATTRIBUTE.fullmatch(line):
                    self._dates.add(attributes)
                    line = f"{date[1]} string"
                attributes += line.lower().startswith("@attribute")
            elif line.startswith("{"):
                line = re.sub(r",\s*\}$", "}", line)
            elif line.count(",") != attributes - 1 and len(values := VALUE.findall(line)) == attributes:
                line = ",".join(values)  # For Weka, any run of spaces and commas separates values.
            yield line

    @contextmanager
    def _decoded(self) -> Iterator[dict[str, Any]]:
        self._line = 0
        with self.text() as file:
            try:
                shape = arff.LOD_GEN if self.is_sparse else arff.DENSE_GEN
                yield arff.load(self._lines(file), encode_nominal=True, return_type=shape)
            except arff.ArffException as error:
                cause = error.message.replace("%d", str(self._line))[:200]
                raise InputError(f"{self.path}, line {self._line} is not valid ARFF: {cause}") from error
            except (InputError, UnicodeError):
                raise
            except (ValueError, IndexError) as error:
                raise InputError(f"{self.path}, line {self._line} is not valid ARFF: {error}") from error

    def declared_kind(self, place: int, as_label: bool = False) -> ColumnKind:
        if self._types[place] == "STRING":
            return ColumnKind.TIME if place in self._dates else ColumnKind.CATEGORY if as_label else ColumnKind.NAME
        return ColumnKind.NUMBER if self._is_plain(place) else ColumnKind.CATEGORY

    def _is_plain(self, place: int) -> bool:
        """Whether the library's value is the number itself, as the codes of {0,1} are."""
        return self._types[place] in ("NUMERIC", "REAL", ["0", "1"])

    def levels(self, place: int) -> list[str] | None:
        if not isinstance(levels := self._types[place], list):
            return None
        if None in levels:
            raise InputError(f"{self.path}: the attribute {self.names[place]!r} lists ? or an empty value; remove it")
        return levels

    def chunks(self, numbers: list[int], words: list[tuple[int, ColumnEncoder]]) -> Iterator[ParsedRows]:
        size = SPARSE_CHUNK_ROWS if self.is_sparse else max(1, CHUNK_VALUES // len(self.names))
        recoded = {index: place for index, place in enumerate(numbers) if not self._is_plain(place)}
        done = 0
        with self._decoded() as content:
            while rows := list(islice(content["data"], size)):
                matrix = self._sparse(rows, numbers, recoded) if self.is_sparse else self._dense(rows, numbers, recoded)
                for index, place in recoded.items():
                    as_numbers = ColumnEncoder(Column(self.names[place]), self.missing_words)
                    matrix[:, [index]] = self._stored(rows, place, as_numbers, done)[:, None]
                stored = np.column_stack([self._stored(rows, place, encoder, done) for place, encoder in words])
                yield ParsedRows(matrix.tocsr() if self.is_sparse else matrix, stored)
                done += len(rows)

    @staticmethod
    def _dense(rows: list[Row], numbers: list[int], recoded: dict[int, int]) -> Matrix:
        cells = np.array(rows, dtype=object)[:, numbers]
        cells[:, list(recoded)] = 0
        return cells.astype(float)

    @staticmethod
    def _sparse(rows: list[Row], numbers: list[int], recoded: dict[int, int]) -> Sparse:
        index_of = {place: index for index, place in enumerate(numbers) if index not in recoded}
        cells = [(n, index_of[at], value) for n, row in enumerate(rows) for at, value in row.items() if at in index_of]
        row, column, value = np.array(cells, dtype=float).reshape(-1, 3).T
        matrix = sparse.csr_array((value, (row.astype(int), column.astype(int))), shape=(len(rows), len(numbers)))
        return matrix.tolil() if recoded else matrix

    def _stored(self, rows: list[Row], place: int, encoder: ColumnEncoder, done: int) -> Array:
        cells = [row.get(place, 0) if self.is_sparse else row[place] for row in rows]  # Left out means the first value.
        with self.locating(done, self.names[place]):
            if isinstance(levels := self._types[place], list):
                return encoder.encode([*levels, None], np.array([len(levels) if at is None else at for at in cells]))
            if self._types[place] == "STRING":
                return encoder.encode(cells, np.arange(len(cells)))
            return encoder.encode_numbers(np.array(cells, dtype=float))
