"""Finds the features' means and deviations over the rows of all nodes, or over each node's own."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.scaling import Statistics
from dog_mpi.data.samples import Tile
from dog_mpi.data.streams.base import Stream
from dog_mpi.support.memory import require_memory

BYTES_PER_FEATURE = 400  # For three exact sums, their masks and their terms.
BYTES_PER_NODE_FEATURE = 120  # For the moments of two passes, and what is made of them.

# Sums, over all nodes, terms that come as one row for each node, a group of nodes at a time.
SumOverNodes = Callable[[Iterator[Array], int], Array]


def require_room_to_scale(features: int) -> None:
    require_memory(BYTES_PER_FEATURE * features, f"standardising {features:,} features", "set data.standardize=false")


def measure_features(raw: Stream, length: int, total: SumOverNodes, used: Array | None = None) -> Statistics:
    """Means and deviations (ddof=1) over all rows of all nodes.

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

    counts, mean, deviation = _in_two_passes(moments, np.zeros(width))
    return Statistics(widened(counts, 1.0), widened(mean, 0.0), widened(deviation, 0.0))


def measure_each_node(raw: Stream, length: int) -> Statistics:
    """Like `measure_features`, with a row for each hosted node."""
    shape = len(raw.nodes), raw.width
    require_memory(BYTES_PER_NODE_FEATURE * shape[0] * shape[1], "data.standardize=node")

    def moments(centres: Array) -> Array:
        found, first = np.zeros((shape[0], 3, shape[1])), 0
        for tiles in raw.groups(length, 3 * raw.width):
            for _, tile in tiles:
                rows = slice(first, first + len(tile.counts))
                found[rows] += tile.moments(centres[rows, None])
            first = rows.stop
        return found.swapaxes(0, 1)

    return _in_two_passes(moments, np.zeros(shape))


def _in_two_passes(moments: Callable[[Array], Array], zero: Array) -> Statistics:
    """The second pass is centred on the first one's means, so that nothing cancels."""
    counts, sums, _ = moments(zero)
    rough = sums / np.maximum(counts, 1)
    _, sums, squares = moments(rough)
    correction = sums / np.maximum(counts, 1)
    mean = rough + correction
    deviation = np.sqrt(np.maximum(squares - sums * correction, 0) / np.maximum(counts - 1, 1))
    deviation[deviation <= 1e-15 * np.abs(mean) + 1e-20] = 0
    return Statistics(counts, mean, deviation)
