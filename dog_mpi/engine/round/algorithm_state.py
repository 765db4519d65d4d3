"""What an algorithm carries over between rounds."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.errors import ContractError
from dog_mpi.learning.algorithms import Algorithm

NUMBER_KINDS = "biufc"


class AlgorithmState:
    """The attributes named in `state`, and always the models: arrays with a row for each node, and numbers."""

    def __init__(self, algorithm: Algorithm, shape: tuple[int, int]) -> None:
        self._algorithm, self._nodes, self._owner = algorithm, shape[0], type(algorithm).__name__
        if isinstance(algorithm.state, str) or not all(isinstance(name, str) for name in algorithm.state):
            raise ContractError(f"{self._owner}.state must be a tuple of names, such as ('models', 'velocity')")
        self.names = list(dict.fromkeys(["models", *algorithm.state]))
        models = self.arrays()["models"]
        if models.shape != shape or models.dtype != float or not models.flags.c_contiguous:
            raise ContractError(f"{self._owner}.models must be the array that __init__ was given, of shape {shape}")

    def arrays(self) -> dict[str, Array]:
        """Numbers become arrays with no axis."""
        return {name: self._checked(name) for name in self.names}

    def _checked(self, name: str) -> Array:
        if not hasattr(self._algorithm, name):
            raise ContractError(f"{self._owner}.state names {name!r}, which __init__ does not set")
        value = getattr(self._algorithm, name)
        array = np.asarray(value if isinstance(value, np.ndarray | np.generic | int | float) else None)
        if array.dtype.kind not in NUMBER_KINDS or array.shape[:1] not in ((), (self._nodes,)):
            found = f"{value.dtype} of shape {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__
            raise ContractError(
                f"{self._owner}.state names {name!r}, which must be a number, or an array of numbers with one row for "
                f"each of the {self._nodes} hosted nodes, not {found}"
            )
        return array

    def restore(self, saved: dict[str, Array]) -> None:
        for name in self.names:
            present, value = getattr(self._algorithm, name), saved[name]
            if (
                isinstance(present, np.ndarray)
                and present.shape == value.shape
                and (present.dtype == value.dtype or name == "models")
            ):
                present[...] = value  # In place, since other attributes may be views of it.
            elif name == "models":
                raise ContractError(f"the saved models have the shape {value.shape}, not {present.shape}")
            else:
                setattr(self._algorithm, name, value.copy() if value.ndim else value.item())
