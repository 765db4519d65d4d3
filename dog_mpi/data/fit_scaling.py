"""Finds the features' means and deviations over the rows of all nodes."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.scaling import Statistics
from dog_mpi.data.samples import Tile
from dog_mpi.data.streams.base import Stream
from dog_mpi.support.memory import require_memory

BYTES_PER_FEATURE = 400  # For three exact sums, their masks and their terms.

# Sums, over all nodes, terms that come as one row for each node, a group of nodes at a time.
SumOverNodes = Callable[[Iterator[Array], int], Array]


def require_room_to_scale(features: int) -> None:
    require_memory(BYTES_PER_FEATURE * features, f"standardising {features:,} features", "set data.standardize=false")


def measure_features(raw: Stream, length: int, total: SumOverNodes, used: Array | None = None) -> Statistics:
    """Means and deviations (ddof=1) over all rows of all nodes, in two passes so that nothing cancels.

    `used` lists the features of sparse data that are not always 0, if those are few.
    """
    width = raw.width if used is None else len(used)

    def narrowed(tile: Tile) -> Tile:
        return tile if used is None else replace(tile, matrix=tile.matrix[:, used])  # type: ignore[type-var,attr-defined]

    def moments(centre: Array) -> Array:
        groups = raw.groups(length, 3 * width)
        terms = (np.asarray(sum(narrowed(tile).moments(centre) for _, tile in tiles)) for tiles in groups)
        return total(terms, 3 * width).reshape(3, -1)

    def widened(values: Array, elsewhere: float) -> Array:
        full = np.full(raw.width, elsewhere)
        full[slice(None) if used is None else used] = values
        return full

    counts, sums, _ = moments(np.zeros(width))
    rough = sums / np.maximum(counts, 1)
    _, sums, squares = moments(rough)
    correction = sums / np.maximum(counts, 1)
    mean = rough + correction
    deviation = np.sqrt(np.maximum(squares - sums * correction, 0) / np.maximum(counts - 1, 1))
    deviation[deviation <= 1e-15 * np.abs(mean) + 1e-20] = 0
    return Statistics(widened(counts, 1.0), widened(mean, 0.0), widened(deviation, 0.0))
