"""The hot path: compiled where a compiler was found, else the NumPy definitions. DOG_MPI_KERNELS=numpy forces those."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

_is_built = find_spec("dog_mpi.kernels._compiled") is not None
KERNELS = "compiled" if _is_built and os.environ.get("DOG_MPI_KERNELS") != "numpy" else "numpy"

if TYPE_CHECKING or KERNELS == "numpy":
    from dog_mpi.kernels.definitions import *  # noqa: F403
else:
    from dog_mpi.kernels._compiled import *  # noqa: F403
