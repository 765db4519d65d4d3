"""Arithmetic between the hosted nodes' rows and those of their edges. Node i has the edges from starts[i] on.

A node's row is read as a matrix, row by row. The widths of the edges' arrays give its shape.
"""

import numpy as np

from dog_mpi.arrays import Array, widened
from dog_mpi.kernels.definitions.rules import edge_owners


def sum_over_edges(out: Array, rows: Array, starts: Array, weights: Array | None = None) -> None:
    """Set each node's row of `out` to the sum of its edges' rows, each perhaps times its weight."""
    terms = widened(rows) if weights is None else weights[:, None] * rows
    np.add.at(sums := np.zeros(out.shape), edge_owners(starts), terms)
    out[:] = sums


def multiply_by_edges(out: Array, matrices: Array, vectors: Array, starts: Array, transposed: bool = False) -> None:
    """Set each edge's row of `out` to X @ vector, or to X.T @ vector, for its node's matrix X."""
    shape = (vectors.shape[1], out.shape[1]) if transposed else (out.shape[1], vectors.shape[1])
    own = widened(matrices).reshape(-1, *shape)[edge_owners(starts)]
    out[:] = np.einsum("erc,er->ec" if transposed else "erc,ec->er", own, vectors)


def add_outer_products(matrices: Array, lefts: Array, rights: Array, starts: Array) -> None:
    """Add to each node's matrix the sum over its edges of outer(left, right)."""
    products = widened(lefts)[:, :, None] * rights[:, None, :]
    np.add.at(sums := np.array(matrices, dtype=float), edge_owners(starts), products.reshape(-1, matrices.shape[1]))
    matrices[:] = sums
