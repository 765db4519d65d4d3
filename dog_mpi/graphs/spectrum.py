"""rho: the factor by which one exchange shrinks the nodes' disagreement, at worst."""

from functools import reduce

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs, eigsh

from dog_mpi.arrays import Array, Sparse

DENSE_NODES = 400
MAX_NODES = 200_000  # Beyond this, rho is found only for lattices and graphs in pieces.
RESTARTS = 60
SLOW_DENSE_NODES = 2000  # Up to here, a dense solver takes over where the sparse ones fail.


def find_rho(matrices: list[Sparse], symmetric: bool, lattice: tuple[int, ...] | None) -> float | None:
    """The second largest modulus among the eigenvalues; for a cycle of graphs, its product's, per exchange."""
    nodes = matrices[0].shape[0]
    if nodes == 1:
        return 0.0
    if connected_components(sum(matrices), connection="weak", return_labels=False) > 1:
        return 1.0
    if lattice is not None:
        impulse = np.eye(1, nodes).ravel()
        second = np.abs(np.fft.fftn(_cycle(matrices, impulse).reshape(lattice))).ravel()[1:].max()
    elif nodes <= DENSE_NODES:
        product = _cycle(matrices, np.eye(nodes))
        second = np.sort(np.abs(np.linalg.eigvalsh(product) if symmetric else np.linalg.eigvals(product)))[-2]
    elif nodes <= MAX_NODES:
        second = _lanczos(matrices[0]) if symmetric else _unsymmetric(matrices)
    else:
        second = None
    if second is None:
        return None
    if second < 1e-13 or second > 1 - 1e-14:  # Rounding, which the root below would magnify.
        return float(round(second))
    return float(second ** (1 / len(matrices)))


def _cycle(matrices: list[Sparse], values: Array) -> Array:
    for weights in matrices:
        values = weights @ values
    return values


def _start(nodes: int) -> Array:
    return np.random.default_rng(0).normal(size=nodes)


def _lanczos(weights: Sparse) -> float:
    options = {"v0": _start(weights.shape[0]), "return_eigenvectors": False}
    without_mean = LinearOperator(weights.shape, lambda x: weights @ x - x.mean(), dtype=float)
    try:
        return abs(eigsh(without_mean, k=1, ncv=40, tol=1e-8, maxiter=RESTARTS, **options)[0])
    except ArpackNoConvergence:
        # Eigenvalues crowd towards 1 on long, thin graphs, which are also the ones that factorise cheaply.
        matrix = sparse.csc_array(weights)
        second = eigsh(matrix, k=2, sigma=1 + 1e-12, **options).min()
        lowest_possible = 2 * weights.diagonal().min() - 1
        if -lowest_possible <= second:
            return second
        return max(second, -eigsh(matrix, k=1, sigma=lowest_possible - 1e-12, **options)[0])


def _unsymmetric(matrices: list[Sparse]) -> float | None:
    count, components = connected_components(sum(matrices), connection="strong")
    if count > 1:
        # Edges between strong components change no eigenvalue, but long chains of them mislead the solvers.
        matrices = [_within(weights, components) for weights in matrices]
        product = reduce(lambda so_far, weights: weights @ so_far, matrices)
        is_closed = np.ones(count, dtype=bool)
        is_closed[components[np.abs(product.sum(axis=0) - 1) > 1e-9]] = False
        if is_closed.sum() > 1:  # Each has the eigenvalue 1, whose repeats Arnoldi's method can miss.
            return 1.0
        if count == len(components):
            return np.sort(product.diagonal())[-2]
    second = _arnoldi(matrices)
    if second is None:
        second = _shift_invert(reduce(lambda so_far, weights: weights @ so_far, matrices))
    if second is None and len(components) <= SLOW_DENSE_NODES:
        second = np.sort(np.abs(np.linalg.eigvals(_cycle(matrices, np.eye(len(components))))))[-2]
    return second


def _within(weights: Sparse, components: Array) -> Sparse:
    entries = weights.tocoo()
    inside = components[entries.row] == components[entries.col]
    return sparse.csr_array((entries.data[inside], (entries.row[inside], entries.col[inside])), shape=weights.shape)


def _shift_invert(weights: Sparse) -> float | None:
    """From the eigenvalues nearest to 1, where they crowd on a long directed ring.

    With d the least entry of the diagonal, Gershgorin's discs give |z|^2 <= 1 - |1 - z|^2 d / (1 - d) for every
    eigenvalue z. That shows when none of those further from 1 can be larger.
    """
    least, start = weights.diagonal().min(), _start(weights.shape[0])
    for count in (8, 64):
        try:
            values = eigs(
                sparse.csc_array(weights), count, sigma=1 + 1e-9, v0=start, maxiter=RESTARTS, return_eigenvectors=False
            )
        except ArpackNoConvergence:
            return None
        second = np.sort(np.abs(values))[-2]
        if np.abs(1 - values).max() ** 2 * least >= (1 - second**2) * (1 - least):
            return second
    return None


def _arnoldi(matrices: list[Sparse]) -> float | None:
    product = LinearOperator(matrices[0].shape, lambda x: _cycle(matrices, x), dtype=float)
    start = _start(product.shape[0])
    try:
        values = eigs(product, k=6, ncv=60, tol=1e-8, v0=start, maxiter=RESTARTS, return_eigenvectors=False)
    except ArpackNoConvergence:
        return None
    return np.sort(np.abs(values))[-2]
