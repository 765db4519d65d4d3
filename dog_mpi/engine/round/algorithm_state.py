"""What an algorithm carries over between rounds."""

import numpy as np

from dog_mpi.arrays import FLOAT64, Array, RowType, ragged
from dog_mpi.errors import ContractError
from dog_mpi.learning.algorithms import Algorithm
from dog_mpi.support.state import DeclaredState


class AlgorithmState(DeclaredState):
    """It always covers the models, which must stay the one array that the loop scores."""

    def __init__(self, algorithm: Algorithm, shape: tuple[int, int], row_type: RowType = FLOAT64) -> None:
        self._starts = algorithm.context.edges.starts.copy() if algorithm.edge_state else np.zeros(1, dtype=int)
        self._of_edges = DeclaredState(algorithm, self._starts[-1], declaration="edge_state", rows="edges")
        super().__init__(algorithm, shape[0], always=["models"])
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
