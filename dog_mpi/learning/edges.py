"""What an algorithm that sends each neighbour a row of its own knows of its nodes' edges."""

from collections.abc import Callable

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.errors import ContractError
from dog_mpi.graphs.edges import HostedEdges
from dog_mpi.kernels import Clock, sum_over_edges
from dog_mpi.kernels.definitions.rules import edge_owners
from dog_mpi.kernels.threefry import Purpose, normal_of_pairs, uniforms

MOST_DRAWS = 1 << 24
NUMBERS_AT_ONCE = 1 << 15  # Drawing takes several times the memory of its result.


class Edges:
    """An algorithm's `context.edges`. Each edge has two ends, and this lists the ends that lie at hosted nodes."""

    def __init__(self, hosted: HostedEdges, seed: int, clock: Clock) -> None:
        self._hosted, self._seed, self._clock = hosted, seed, clock
        self.nodes, self.neighbours = hosted.nodes.copy(), hosted.neighbours.copy()  # The numbers of its two nodes.
        self.starts = hosted.starts.copy()  # Hosted node i has the edges from starts[i] to starts[i + 1].
        self.owners = edge_owners(self.starts)  # Its node's row.
        self.turns = max(len(hosted.graphs), 1)  # How many graphs take turns.

    def __len__(self) -> int:
        return len(self.owners)

    def sum(self, rows: Array, weights: Array | None = None, out: Array | None = None) -> Array:
        """For each hosted node, the sum of its edges' rows, each perhaps times its weight. `out` may take it."""
        if np.ndim(rows) != 2 or len(rows) != len(self) or (weights is not None and np.shape(weights) != (len(self),)):
            raise ContractError(f"edges.sum takes a row, and perhaps a weight, for each of the {len(self)} edges")
        rows = np.ascontiguousarray(rows, np.float32 if rows.dtype == np.float32 else float)
        shape = len(self.starts) - 1, rows.shape[1]
        if out is None:
            out = np.empty(shape, rows.dtype)
        elif out.shape != shape or out.dtype not in (np.float32, np.float64):
            raise ContractError(f"the `out` of edges.sum must be floats of the shape {shape}, a row for each node")
        sum_over_edges(
            out, rows, self._hosted.starts, None if weights is None else np.ascontiguousarray(weights, float)
        )
        return out

    def uniform(self, count: int, draw: int = 0) -> Array:
        """(edges, count) numbers uniform on (0, 1), keyed by seed, edge and round, and so the same at both ends."""
        return self._in_pieces(count, lambda edges: self._uniform(edges, count, draw))

    def normal(self, count: int, draw: int = 0) -> Array:
        """Like `uniform`, but standard normal."""
        return self._in_pieces(count, lambda edges: normal_of_pairs(self._uniform(edges, 2 * count, draw)))

    def _in_pieces(self, count: int, piece: Callable[[slice], Array]) -> Array:
        numbers, length = np.empty((len(self), count)), 1 + NUMBERS_AT_ONCE // max(count, 1)
        for first in range(0, len(self), length):
            numbers[first : first + length] = piece(slice(first, first + length))
        return numbers

    def _uniform(self, edges: slice, count: int, draw: int) -> Array:
        if not 0 <= draw < MOST_DRAWS:
            raise ContractError(f"edges.uniform and edges.normal take a draw from 0 to {MOST_DRAWS - 1:,}")
        lower, higher = np.sort([self._hosted.nodes[edges], self._hosted.neighbours[edges]], axis=0)[..., None]
        times, slots = higher << 32 | self._clock.round, np.arange(-(-count // 4))
        numbers = uniforms(self._seed, Purpose.EDGE + (draw << 8), lower, times, slots)
        return np.moveaxis(numbers, 0, 2).reshape(len(lower), -1)[:, :count]
