"""Names for the array types used throughout, and small helpers for arrays."""

from collections.abc import Iterator, Mapping
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]
Sparse = Any  # A SciPy CSR array. Workers on dense data never import SciPy.
Matrix = Any  # Either.
RowType = np.dtype[Any]  # Of models, and of the rows that channels carry: float64 or float32.
Shape = tuple[int, ...]

FLOAT64: RowType = np.dtype(np.float64)
FLOAT32: RowType = np.dtype(np.float32)

ROW_COUNTS = ".row_counts"  # See `ragged`.


class SparseRows(NamedTuple):
    """Several nodes' samples, as views of one CSR matrix."""

    starts: Array  # Where each sample's entries begin. After each node's samples, one more says where its last ends.
    columns: Array
    values: Array
    width: int
    intercept: bool  # Whether the last column is 1 in every row, without being stored.

    def dense(self, nodes: Array, places: Array) -> Array:
        """As `rows_at` gives them."""
        firsts, ends = (self.starts.reshape(-1)[nodes + places + after] for after in (0, 1))
        rows = np.zeros((*firsts.shape, self.width))
        for place in np.ndindex(firsts.shape):
            entries = slice(firsts[place], ends[place])
            rows[place][self.columns[entries]] = self.values[entries]
        rows[..., -1] += self.intercept
        return rows


def widened(values: Array) -> Array:
    """As float64, which is the array itself unless it has another type."""
    return np.asarray(values, dtype=float)


def first_places(labels: Array, counts: Array) -> Array:
    """Where each node's samples begin, counting through all of `labels`. They may be padded or packed: see Samples."""
    return np.arange(len(counts)) * labels.shape[1] if len(labels) == len(counts) else counts.cumsum() - counts


def joined_ranges(firsts: Array, lengths: Array) -> Array:
    """For each pair, so many successive numbers from the first on; all in one array."""
    return np.repeat(firsts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def isolating_slices(is_marked: Array, longest: int) -> Iterator[slice]:
    """Slices of at most that length that cover all places. Each marked place has one to itself."""
    marked, count = np.flatnonzero(is_marked), len(is_marked)
    edges = np.unique(np.concatenate([np.arange(0, count, longest), marked, marked + 1, [count]]))
    return starmap(slice, pairwise(edges.tolist()))


def rows_at(features: Array | SparseRows, nodes: Array, places: Array) -> Array:
    """The features at places that count as those of `first_places` do, and that belong to these nodes."""
    if isinstance(features, SparseRows):
        return features.dense(nodes, places)
    return features.reshape(-1, features.shape[-1])[places]


def under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays whose names begin with the prefix, by the rest of their names."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def ragged(name: str, rows: Array, starts: Array) -> dict[str, Array]:
    """How a checkpoint holds an array in which hosted node i has the rows from starts[i] to starts[i + 1]."""
    return {name: rows, name + ROW_COUNTS: np.diff(starts)}


def prefixed(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}
