"""Which sums of a mixing matrix are 1, which decides the algorithms that can use it."""

from typing import Literal

import numpy as np

from dog_mpi.arrays import Array, Sparse

# With rows that sum to 1, a node takes an average. With columns that do, the nodes' sum is kept.
Balance = Literal["symmetric", "doubly stochastic", "row-stochastic", "column-stochastic"]
TOLERANCE = 1e-6  # Of a sum, whose weights may have been 32-bit floats.
MOST_ASYMMETRY = 1e-14


def balance_of(matrix: Sparse) -> Balance | None:
    return balance_of_sums(np.array([matrix.sum(axis=1), matrix.sum(axis=0)]))


def balance_of_sums(sums: Array) -> Balance | None:
    """None if neither all rows nor all columns sum to 1. It leaves symmetry to `refined`, which takes longer."""
    rows, columns = (sums.min(axis=1) >= 1 - TOLERANCE) & (sums.max(axis=1) <= 1 + TOLERANCE)
    if rows:
        return "doubly stochastic" if columns else "row-stochastic"
    return "column-stochastic" if columns else None


def refined(matrix: Sparse, balance: Balance) -> Balance:
    is_symmetric = balance == "doubly stochastic" and abs(matrix - matrix.T).max() <= MOST_ASYMMETRY
    return "symmetric" if is_symmetric else balance
