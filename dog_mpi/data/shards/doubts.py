"""Signs, in the rows of one node's files, that the defaults misread them.

They are kept beside the shards and not raised, since a run that has begun must be able to read its files again.
"""

import re
from collections import Counter, defaultdict
from statistics import median

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.columns.spelling import folded, missing_words
from dog_mpi.data.readers.table import TELLING_VALUES, ColumnEncoder, ColumnKind, TableFile
from dog_mpi.errors import listing

LEAST_KNOWN_SHARE = 0.05
# Row names are no category unless most have so many rows. With more of them, the file is read no further.
LEAST_REPEATS, MOST_NAMES = 3, 20_000
# Codes such as a and A, or AA, Aa and aa, in which letter case may matter. In these flags it does not; u is unknown.
LETTER_CODE = re.compile(r"\w|(?:([^\W\d])\1)+")
FLAGS = ({"y", "n", "u"}, {"t", "f"}, {"m", "f", "u", "x"})
LEAST_SPELLING_SHARE = 0.1  # A rarer spelling is a slip.


class Evidence:
    def __init__(self) -> None:
        self._known = self._unknown = np.zeros(1, dtype=int)  # For each category, its values that the schema has.
        self._names: dict[str, Counter[object]] = defaultdict(Counter)
        self._spellings: dict[str, Counter[object]] = defaultdict(Counter)

    def count_spellings(self, encoders: list[ColumnEncoder]) -> None:
        """From now on, in the columns whose values were not declared."""
        for encoder in encoders:
            if encoder.column.unknown == "add":
                encoder.spellings = self._spellings[encoder.column.name]

    def count_names(self, table: TableFile, schema: Schema) -> None:
        """A file that goes through many stores day by day repeats none in its first rows."""
        for place, name in enumerate(table.names):
            if schema.left_out.get(name) == ColumnKind.NAME.value and len(self._names[name]) <= MOST_NAMES:
                for cells in table.guessed_names(place):
                    self._names[name].update(cells)
                    if len(self._names[name]) > MOST_NAMES:
                        break

    def count_codes(self, codes: Array) -> None:
        self._known, self._unknown = self._known + (codes >= 0).sum(axis=0), self._unknown + (codes == -1).sum(axis=0)

    def doubt(self, schema: Schema, files: str) -> str | None:
        """Why the columns that were chosen for these rows may be wrong, if they may."""
        absent = missing_words(schema.missing_values)
        for name, cells in self._names.items():
            counts = [count for cell, count in cells.items() if cell is not None and folded(str(cell)) not in absent]
            if counts and len(cells) <= MOST_NAMES and median(counts) >= LEAST_REPEATS:
                return (
                    f"{files}: the column {name!r} begins like row names, but its {len(counts):,} values recur; "
                    f"make it a category with data.categories={{{name}: []}}, or leave it out with data.drop"
                )
        for name, cells in self._spellings.items():
            if codes := _cased_codes(cells):
                return (
                    f"{files}: the column {name!r} has {listing(codes)}, which differ only in letter case; in "
                    f"{'data.classes' if name == schema.label.name else 'data.categories'}, list each spelling to "
                    "keep them apart, or one to merge them"
                )
        return None

    def unmatched(self, schema: Schema, files: str) -> str | None:
        """Why a trained model's categories do not fit these rows, if they do not."""
        for column, known, unknown in zip(schema.categories, self._known, self._unknown, strict=False):
            if unknown >= TELLING_VALUES and known < LEAST_KNOWN_SHARE * (known + unknown):
                return (
                    f"data.test: {unknown:,} of the {known + unknown:,} values of {column.name!r} in {files} are none "
                    f"that training had ({listing(column.levels or [])}); spell them alike, or put it in data.drop"
                )
        return None


def _cased_codes(cells: Counter[object]) -> list[str]:
    """In a column of mostly letter codes, the common spellings of the first that has several."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, count in cells.items():
        if LETTER_CODE.fullmatch(code := folded(text := str(cell).strip().removesuffix("."))):
            spellings[code][text] += count
    coded = sum(own.total() for own in spellings.values())
    if 2 * coded <= cells.total() or any(spellings.keys() <= flags for flags in FLAGS):
        return []
    for own in spellings.values():
        if len(common := sorted(text for text in own if own[text] >= LEAST_SPELLING_SHARE * own.total())) > 1:
            return common
    return []
