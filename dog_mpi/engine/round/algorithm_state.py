"""What an algorithm carries over between rounds."""

from dog_mpi.arrays import Array
from dog_mpi.errors import ContractError
from dog_mpi.learning.algorithms import Algorithm
from dog_mpi.support.state import DeclaredState


class AlgorithmState(DeclaredState):
    """It always covers the models, which must stay the one array that the loop scores."""

    def __init__(self, algorithm: Algorithm, shape: tuple[int, int]) -> None:
        super().__init__(algorithm, shape[0], always=["models"])
        self._shape, models = shape, self.arrays()["models"]
        if models.shape != shape or models.dtype != float or not models.flags.c_contiguous:
            raise ContractError(f"{self._owner}.models must be the array that __init__ was given, of shape {shape}")

    def restore(self, saved: dict[str, Array]) -> None:
        if (models := saved["models"]).shape != self._shape:
            raise ContractError(f"the saved models have the shape {models.shape}, not {self._shape}")
        super().restore(saved | {"models": models.astype(float, copy=False)})
