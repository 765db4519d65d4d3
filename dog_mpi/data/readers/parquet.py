"""Parquet, by Arrow. A column of equally long lists of numbers counts as that many columns."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from dog_mpi.data.readers.cells import ArrowTable
from dog_mpi.data.readers.table import CHUNK_VALUES, ColumnKind, NoRowsError
from dog_mpi.errors import InputError
from dog_mpi.support.compressed import open_compressed

# pandas stores a period as a count of its unit since 1970. NumPy counts these units in the same way.
PERIOD_UNITS = {"Y-DEC": "Y", "A-DEC": "Y", "M": "M", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m"}
PERIOD_UNITS |= {"s": "s", "S": "s", "ms": "ms", "L": "ms"}


class Field(NamedTuple):
    """Where a column's values are in the file."""

    name: str
    element: int | None = None  # Its place in each row's list,
    length: int | None = None  # and that list's length.


class ParquetTable(ArrowTable):
    def find_columns(self) -> None:
        sample = next(self._read(None, 500), None)
        if sample is None:
            raise NoRowsError(self.path)
        self._sample, self._fields = sample, []
        self._periods = {field.name: unit for field in sample.schema if (unit := _period_unit(field))}
        for name, cells in zip(sample.schema.names, sample.columns, strict=True):
            length = None if name in self.options.drop else _common_length(cells)
            self._fields += [Field(name, at, length) for at in range(length)] if length else [Field(name)]
        self.names = [name if at is None else f"{name}[{at}]" for name, at, _ in self._fields]
        index = (sample.schema.pandas_metadata or {}).get("index_columns", [])
        self._index = [name for name in index if name != self.options.label]

    def _read(self, columns: list[str] | None, rows: int) -> Iterator[pa.RecordBatch]:
        try:
            with open_compressed(self.path) as file:
                reader = parquet.ParquetFile(file, pre_buffer=False)
                yield from reader.iter_batches(rows, columns=columns, use_threads=False)
        except pa.ArrowException as error:
            raise InputError(f"{self.path} is not valid Parquet: {error}") from error

    def _cells(self, batch: pa.RecordBatch, place: int) -> pa.Array:
        name, element, _ = self._fields[place]
        return batch[name] if element is None else pc.list_element(batch[name], element)

    def declared_kind(self, place: int, as_label: bool = False) -> ColumnKind | None:
        type = self._cells(self._sample, place).type
        if self.names[place] in self._periods:
            return ColumnKind.TIME
        if self.names[place] in self._index or self.names[place].startswith("__index_level_"):
            return ColumnKind.TIME if pa.types.is_temporal(type) else ColumnKind.NAME
        if pa.types.is_nested(type):  # Numbers in it are refused when they are read, and never left out unasked.
            return ColumnKind.NUMBER if _holds_numbers(type) else ColumnKind.NESTED
        if self._fields[place].element is not None:
            return ColumnKind.NUMBER
        return ColumnKind.TIME if pa.types.is_temporal(type) else None

    def sample(self, place: int) -> list[object]:
        return self._cells(self._sample, place).to_pylist()

    def batches(self, places: list[int]) -> Iterator[dict[int, pa.Array]]:
        for place in places:
            if pa.types.is_nested(self._cells(self._sample, place).type):
                raise InputError(
                    f"{self.path}: the column {self.names[place]!r} is nested; flatten it, or see data.drop"
                )
        lengths, done = {self._fields[place].name: self._fields[place].length for place in places}, 0
        for batch in self._read(list(lengths), max(1024, CHUNK_VALUES // len(places))):
            for name, length in lengths.items():
                if length and _common_length(batch[name]) != length:
                    row = next(row for row, cell in enumerate(batch[name].to_pylist()) if len(cell or ()) != length)
                    raise self.error(done + row, name, f"the list does not have {length} numbers, as the first ones do")
            yield {place: self._without_periods(self._cells(batch, place), self.names[place]) for place in places}
            done += len(batch)

    def _without_periods(self, cells: pa.Array, name: str) -> pa.Array:
        """A period becomes the time at which it begins."""
        if name not in self._periods:
            return cells
        if (unit := PERIOD_UNITS.get(self._periods[name].lstrip("0123456789"))) is None:
            raise InputError(
                f"{self.path}: the column {name!r} holds periods of {self._periods[name]}, which are not read; "
                "save it as time stamps, which pandas's to_timestamp() gives"
            )
        counts = getattr(cells, "storage", cells).to_pylist()
        return pa.array(np.array(counts, dtype=f"datetime64[{unit}]").astype("datetime64[us]"))


def _period_unit(field: pa.Field) -> str | None:
    """Arrow knows pandas's type only once pandas has told it, and otherwise leaves a remark on the field."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return field.type.freq
    remarks = field.metadata or {}
    is_period = remarks.get(b"ARROW:extension:name") == b"pandas.period"
    return json.loads(remarks[b"ARROW:extension:metadata"])["freq"] if is_period else None


def _common_length(cells: pa.Array) -> int | None:
    """That of every cell, if they are all lists of numbers."""
    type = cells.type
    is_list = pa.types.is_list(type) or pa.types.is_large_list(type) or pa.types.is_fixed_size_list(type)
    if not is_list or pa.types.is_nested(type.value_type) or not _holds_numbers(type):
        return None
    lengths = pc.unique(pc.list_value_length(cells)).to_pylist()
    return lengths[0] if len(lengths) == 1 else None


def _holds_numbers(type: pa.DataType) -> bool:
    if pa.types.is_nested(type):
        return any(_holds_numbers(type.field(place).type) for place in range(type.num_fields))
    return any(
        test(type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    )
