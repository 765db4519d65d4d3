"""Which nodes count in the results."""

import math

import numpy as np

from dog_mpi.arrays import Array


class NodeSet:
    """Some of a run's nodes. Its methods take arrays with a row for each hosted node, and keep them if all are in it.

    Another node's values may be NaN, so they are replaced, and never multiplied by 0.
    """

    def __init__(self, flags: Array, count: int) -> None:
        self.flags, self.count = flags, count  # The count is that on all ranks together.
        self.rows = slice(None) if flags.all() else np.flatnonzero(flags)

    def zeroed(self, values: Array) -> Array:
        """With 0 for the other nodes."""
        return self._with(0, values)

    def blanked(self, values: Array) -> Array:
        """With NaN for the other nodes."""
        return self._with(math.nan, values)

    def _with(self, filler: float, values: Array) -> Array:
        return values if isinstance(self.rows, slice) else np.where(self.flags, values.T, filler).T


class Honest(NodeSet):
    """The nodes that are no liars."""

    def __init__(self, node_count: int, liars: list[int], nodes: Array) -> None:
        super().__init__(~np.isin(nodes, liars), node_count - len(liars))
