"""Signs, in the rows of one node's files, that the defaults misread them.

They are kept beside the shards and not raised, since a run that has begun must be able to read its files again.
"""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.readers.table import TELLING_VALUES
from dog_mpi.errors import listing

LEAST_KNOWN_SHARE = 0.05


class Evidence:
    def __init__(self) -> None:
        self._known = self._unknown = np.zeros(1, dtype=int)  # For each category, its values that the schema has.

    def count_codes(self, codes: Array) -> None:
        self._known, self._unknown = self._known + (codes >= 0).sum(axis=0), self._unknown + (codes == -1).sum(axis=0)

    def unmatched(self, schema: Schema, files: str) -> str | None:
        """Why a trained model's categories do not fit these rows, if they do not."""
        for column, known, unknown in zip(schema.categories, self._known, self._unknown, strict=False):
            if unknown >= TELLING_VALUES and known < LEAST_KNOWN_SHARE * (known + unknown):
                return (
                    f"data.test: {unknown:,} of the {known + unknown:,} values of {column.name!r} in {files} are none "
                    f"that training had ({listing(column.levels or [])}); spell them alike, or put it in data.drop"
                )
        return None
