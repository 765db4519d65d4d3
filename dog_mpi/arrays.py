"""Names for the array types used throughout."""

from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]
Sparse = Any  # A SciPy CSR array. Workers on dense data never import SciPy.
Matrix = Any  # Either.


class SparseRows(NamedTuple):
    """Several nodes' samples, as views of one CSR matrix."""

    starts: Array  # (nodes, samples + 1): where each sample's entries begin.
    columns: Array
    values: Array
    width: int
    intercept: bool  # Whether the last column is 1 in every row, without being stored.

    def dense(self, nodes: Array, samples: Array) -> Array:
        """As `features[nodes, samples]` would be."""
        firsts, ends = self.starts[nodes, samples], self.starts[nodes, samples + 1]
        rows = np.zeros((*firsts.shape, self.width))
        for place in np.ndindex(firsts.shape):
            entries = slice(firsts[place], ends[place])
            rows[place][self.columns[entries]] = self.values[entries]
        rows[..., -1] += self.intercept
        return rows


def under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    """The arrays whose names begin with the prefix, by the rest of their names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def prefixed(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}
