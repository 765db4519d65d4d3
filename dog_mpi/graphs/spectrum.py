"""rho: the factor by which one exchange shrinks the nodes' disagreement, at worst."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs, eigsh

from dog_mpi.arrays import Array, Matrix, Sparse
from dog_mpi.graphs.disagreement import Disagreement

DENSE_NODES = 400
MAX_NODES = 200_000  # Beyond this, rho is found only for lattices and graphs in pieces.
RESTARTS = 60
SLOW_DENSE_NODES = 2000  # Up to here, a dense solver takes over where the sparse ones fail.
LEAST_UNSCALED = 1e-6  # A smaller eigenvalue is not accurate beside the eigenvalue 1.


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
        return _rounded(second) ** (1 / len(matrices))  # Rounded first, since the root would magnify an error.
    if nodes > MAX_NODES:
        return None
    if not symmetric:
        rho = _unsymmetric(matrices)
    elif nodes <= DENSE_NODES:
        rho = np.sort(np.abs(np.linalg.eigvalsh(matrices[0].toarray())))[-2]
    else:
        rho = _lanczos(matrices[0])
    return None if rho is None else _rounded(rho)


def _rounded(modulus: float) -> float:
    return float(round(modulus) if modulus < 1e-13 or modulus > 1 - 1e-14 else modulus)


def _cycle(matrices: list[Sparse], values: Matrix) -> Matrix:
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
    """For a directed graph, or a cycle of graphs."""
    union: Sparse = sum(matrices)
    root = 1 / len(matrices)
    count, components = connected_components(union, connection="strong")
    receivers, senders = (components[ends] for ends in union.nonzero())
    sources = np.setdiff1d(components, receivers[receivers != senders])  # The components that hear from no other.
    if len(sources) > 1:  # Each has the eigenvalue 1.
        return 1.0
    if count == (nodes := len(components)):
        return np.sort(np.prod([weights.diagonal() ** root for weights in matrices], axis=0))[-2]
    if count > 1:
        # Edges between strong components change no eigenvalue, but long chains of them mislead the solvers.
        matrices = [_within(weights, components) for weights in matrices]
    disagreement = Disagreement(matrices, components == sources[0])
    if disagreement.is_wiped_out:
        return 0.0
    if disagreement.is_rounding:
        return None
    if nodes > DENSE_NODES:
        if (largest := _arnoldi(disagreement, nodes)) is not None:
            return disagreement.scale * largest**root
        second = _shift_invert(_cycle(matrices[1:], matrices[0]))
        if second is not None and second > LEAST_UNSCALED:
            return second**root
    if nodes > SLOW_DENSE_NODES:
        return None
    return disagreement.scale * np.abs(np.linalg.eigvals(disagreement(np.eye(nodes)))).max() ** root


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


def _arnoldi(disagreement: Disagreement, nodes: int) -> float | None:
    product = LinearOperator((nodes, nodes), disagreement, dtype=float)
    try:
        values = eigs(product, k=5, ncv=60, tol=1e-8, v0=_start(nodes), maxiter=RESTARTS, return_eigenvectors=False)
    except ArpackNoConvergence:
        return None
    return np.abs(values).max()
