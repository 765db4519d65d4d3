"""Cuts a graph into parts of exactly the given sizes, with few edges between them."""

import math
import signal
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from dog_mpi.arrays import Array, Sparse
from dog_mpi.graphs.mixing_graph import MixingGraph

BEST_BY_NUMBER = ("ring", "complete", "star")
MOST_CUTS, MOST_TRIES = 4, 32  # Of each bisection, and of the whole. METIS is random, and the best one is kept.
PART_WORK = 2000  # A bisection's fixed cost, in edges.
# On a graph with no good cut, METIS is slowest and gains least. A larger graph than this is first tested for one.
LARGE_GRAPH_EDGES = 2_000_000  # Each counts in both directions.
GOOD_CUT_SHARE = 0.1

Bisection = Callable[[Array, int], Array]  # Flags so many of the given nodes.


def by_number(sizes: Array) -> Array:
    return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


class Partitioner:
    """The same graph and sizes always give the same parts."""

    def __init__(self, mixing: MixingGraph) -> None:
        self._mixing = mixing
        turns = [_without_weights(matrix) for matrix in mixing.matrices]
        messages = sum(turns[1:], turns[0])
        self._graph: Sparse = (messages + messages.T).tocsr()  # Both ways between two nodes, in a cycle of exchanges.

    def parts(self, nodes: Array, sizes: Array, work: int, *given: Array) -> Array:
        """The part of each of the nodes, which are in order. On a tie, the `given` parts win, and then those by number.

        METIS tries again for as long as it has visited fewer than about `work` edges.
        """
        best = [*given, by_number(sizes)]
        if _is_trivial(sizes):
            return best[0]
        graph = _among(self._graph, nodes)
        if all(_cut(graph, parts) for parts in best):
            best += self._candidates(graph, nodes, sizes, work)
        return min(best, key=partial(_cut, graph))

    def _candidates(self, graph: Sparse, nodes: Array, sizes: Array, work: int) -> Iterator[Array]:
        if self._mixing.name in BEST_BY_NUMBER:
            return
        lattice, is_small = self._mixing.lattice or (), self._graph.nnz <= LARGE_GRAPH_EDGES
        if is_torus := len(lattice) == 2:  # METIS's cuts of a large one are up to a quarter longer than straight ones.
            coordinates = np.array(np.unravel_index(nodes, lattice))
            yield _bisected(np.arange(len(nodes)), sizes, partial(_straight_cut, coordinates))
        if is_small:
            yield from _metis_parts(graph, sizes, work)
        elif not is_torus:
            order = self._breadth_first[nodes].argsort()  # METIS too is quicker if neighbours are close in memory.
            found = _metis_parts(graph[order][:, order], sizes, work) if self._has_good_cut else [by_number(sizes)]
            yield from (parts[order.argsort()] for parts in found)

    @cached_property
    def _breadth_first(self) -> Array:
        """Each node's place in an order that is quick to find, and keeps neighbours close."""
        return np.argsort(reverse_cuthill_mckee(self._graph, symmetric_mode=True))

    @cached_property
    def _has_good_cut(self) -> bool:
        halves = self._breadth_first < len(self._breadth_first) // 2
        return bool(_cut(self._graph, halves) < GOOD_CUT_SHARE * self._graph.data.sum())


def _without_weights(matrix: Sparse) -> Sparse:
    """A 1 for each edge. A node's own weight is none."""
    is_edge = matrix.indices != np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    edges = csr_array((is_edge.astype(np.int32), matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    edges.eliminate_zeros()
    return edges


def _among(graph: Sparse, nodes: Array) -> Sparse:
    return graph if len(nodes) == graph.shape[0] else graph[nodes][:, nodes]


def _cut(graph: Sparse, parts: Array) -> int:
    return int(graph.data[np.repeat(parts, np.diff(graph.indptr)) != parts[graph.indices]].sum())


def _is_trivial(sizes: Array) -> bool:
    """Whether all ways to cut are alike."""
    return len(sizes) == 1 or sizes.max() == 1


def _bisected(nodes: Array, sizes: Array, bisect: Bisection) -> Array:
    if _is_trivial(sizes):
        return by_number(sizes)
    half, parts = len(sizes) // 2, np.empty(len(nodes), dtype=np.int32)
    is_later = bisect(nodes, int(sizes[half:].sum()))
    parts[~is_later] = _bisected(nodes[~is_later], sizes[:half], bisect)
    parts[is_later] = half + _bisected(nodes[is_later], sizes[half:], bisect)
    return parts


def _straight_cut(coordinates: Array, nodes: Array, count: int) -> Array:
    """Across the longer side of a piece of a grid."""
    along = max(coordinates[:, nodes], key=np.ptp)
    flags = np.zeros(len(nodes), dtype=bool)
    flags[np.argsort(along, kind="stable")[-count:]] = True
    return flags


def _metis_parts(graph: Sparse, sizes: Array, work: int) -> Iterator[Array]:
    passes = max(1, int(work / (graph.nnz * math.log2(len(sizes)) + PART_WORK * len(sizes))))
    cuts = min(math.isqrt(passes), MOST_CUTS)
    for seed in range(min(passes // cuts, MOST_TRIES)):
        yield _bisected(np.arange(graph.shape[0]), sizes, partial(_metis_cut, graph, cuts, seed))


def _metis_cut(whole: Sparse, cuts: int, seed: int, nodes: Array, count: int) -> Array:
    import pymetis

    graph, share = _among(whole, nodes), count / len(nodes)
    starts, ends, weights = (
        part.astype(pymetis.zero_copy_dtype()) for part in (graph.indptr, graph.indices, graph.data)
    )
    options = pymetis.Options(ncuts=cuts, seed=seed + 1)  # C's generator takes the seed 0 for 1.
    adjacency = pymetis.CSRAdjacency(starts, ends)
    bisect = partial(pymetis.part_graph, 2, adjacency, eweights=weights, tpwgts=[1 - share, share], options=options)
    try:
        found = bisect()
    except RuntimeError:  # While it runs, METIS takes SIGTERM for an error of its own, and leaves the signal blocked.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        signal.raise_signal(signal.SIGTERM)
        found = bisect()
    return _with_exactly(count, np.asarray(found.vertex_part) == 1, graph)


def _with_exactly(count: int, flags: Array, graph: Sparse) -> Array:
    """METIS may miss a size by a few nodes. Those change sides which have the most edges to the other one."""
    while excess := np.count_nonzero(flags) - count:
        may_move = flags == (excess > 0)
        losses = (graph @ np.where(may_move, 1, -1))[may_move]
        # A few at a time, since each move changes its neighbours' losses.
        flags[np.flatnonzero(may_move)[np.argsort(losses, kind="stable")[: math.ceil(abs(excess) / 4)]]] ^= True
    return flags
