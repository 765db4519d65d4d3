"""What an algorithm carries over between rounds."""

import numpy as np

from dog_mpi.arrays import FLOAT64, Array, RowType, ragged
from dog_mpi.errors import ContractError
from dog_mpi.learning.algorithms import Algorithm
from dog_mpi.support.state import DeclaredState


def curve_values(algorithm: Algorithm) -> Array:
    """As they are now: (curves, nodes)."""
    values = np.empty((len(type(algorithm).curves), len(algorithm.models)))
    for name, out in zip(type(algorithm).curves, values, strict=True):
        own = getattr(algorithm, name, None)
        if not (isinstance(own, np.ndarray) and own.shape == out.shape and own.dtype.kind in "biuf"):
            found = f"{own.dtype} of shape {own.shape}" if isinstance(own, np.ndarray) else type(own).__name__
            raise ContractError(
                f"{type(algorithm).__name__}.curves names {name!r}, which from __init__ on must be an array with one "
                f"number for each hosted node, of shape {out.shape}, not {found}"
            )
        out[:] = own
    return values


class AlgorithmState(DeclaredState):
    """It always covers its curves, and the models, which must stay the one array that the loop scores."""

    def __init__(self, algorithm: Algorithm, shape: tuple[int, int], row_type: RowType = FLOAT64) -> None:
        self._starts = algorithm.context.edges.starts.copy() if algorithm.edge_state else np.zeros(1, dtype=int)
        self._of_edges = DeclaredState(algorithm, self._starts[-1], declaration="edge_state", rows="edges")
        curve_values(algorithm)
        kept = [name for name in type(algorithm).curves if name in vars(algorithm)]  # A property keeps nothing.
        super().__init__(algorithm, shape[0], always=["models", *kept])
        self._shape, models = shape, self.arrays()["models"]
        if models.shape != shape or models.dtype != row_type or not models.flags.c_contiguous:
            raise ContractError(f"{self._owner}.models must be the array that __init__ was given, of shape {shape}")

    def arrays(self) -> dict[str, Array]:
        arrays = super().arrays()
        for name, rows in self._of_edges.arrays().items():
            arrays |= ragged(name, rows, self._starts) if rows.ndim else {name: rows}
        return arrays

    def restore(self, saved: dict[str, Array]) -> None:
        if (models := saved["models"]).shape != self._shape:
            raise ContractError(f"the saved models have the shape {models.shape}, not {self._shape}")
        present = self.arrays()
        row_type = present["models"].dtype
        if models.dtype != row_type:  # They were saved in the other type, and with them the arrays that follow theirs.
            alike = [name for name, array in present.items() if array.ndim and array.dtype == row_type]
            saved = saved | {name: saved[name].astype(row_type) for name in alike if saved[name].dtype == models.dtype}
        super().restore(saved)
        self._of_edges.restore(saved)
