"""Parquet, by Arrow."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from dog_mpi.config.schema import Data
from dog_mpi.data.readers.cells import ArrowTable
from dog_mpi.data.readers.table import CHUNK_VALUES, ColumnKind, open_file
from dog_mpi.errors import InputError


class ParquetTable(ArrowTable):
    def __init__(self, path: str, options: Data) -> None:
        self.path = path
        self._sample = next(self._read(None, 500), None)
        if self._sample is None:
            raise InputError(f"{path} has no rows")
        self._schema = self._sample.schema
        self.names = self._schema.names

    def _read(self, columns: list[str] | None, rows: int) -> Iterator[Any]:
        try:
            with open_file(self.path) as file:
                reader = parquet.ParquetFile(file, pre_buffer=False)
                yield from reader.iter_batches(rows, columns=columns, use_threads=False)
        except pa.ArrowException as error:
            raise InputError(f"{self.path} is not valid Parquet: {error}") from error

    def kind(self, place: int, as_label: bool = False) -> ColumnKind:
        if self.names[place].startswith("__index_level_"):
            return ColumnKind.NAME
        return ColumnKind.TIME if pa.types.is_temporal(self._schema.types[place]) else super().kind(place, as_label)

    def sample(self, place: int) -> list[Any]:
        return self._sample[place].to_pylist() if self._sample else []

    def batches(self, places: list[int]) -> Iterator[dict[int, Any]]:
        for place in places:
            if pa.types.is_nested(self._schema.types[place]):
                raise InputError(f"{self.path}: the column {self.names[place]!r} is nested; flatten or drop it")
        for batch in self._read([self.names[place] for place in places], max(1024, CHUNK_VALUES // len(places))):
            yield {place: batch[self.names[place]] for place in places}
