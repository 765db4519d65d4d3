"""Names for the array types used throughout."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Sparse = Any  # A SciPy CSR array. Workers on dense data never import SciPy.
Matrix = Any  # Either.
