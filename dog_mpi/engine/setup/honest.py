"""Which nodes count in the results."""

import math

import numpy as np

from dog_mpi.arrays import Array


class Honest:
    """The nodes that are no liars. Its methods take arrays with a row for each of `nodes`, and keep them if all count.

    A liar's values may be NaN, so they are replaced, and never multiplied by 0.
    """

    def __init__(self, node_count: int, liars: list[int], nodes: Array) -> None:
        self.flags = ~np.isin(nodes, liars)
        self.count = node_count - len(liars)  # On all ranks together.
        self.rows = slice(None) if self.flags.all() else np.flatnonzero(self.flags)

    def zeroed(self, values: Array) -> Array:
        """With 0 for the liars."""
        return self._with(0, values)

    def blanked(self, values: Array) -> Array:
        """With NaN for the liars."""
        return self._with(math.nan, values)

    def _with(self, filler: float, values: Array) -> Array:
        return values if isinstance(self.rows, slice) else np.where(self.flags, values.T, filler).T
