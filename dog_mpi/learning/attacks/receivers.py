"""What an attack knows when it aims a row at an honest node."""

from functools import cached_property

import numpy as np

from dog_mpi.arrays import Array, joined_ranges, widened
from dog_mpi.kernels import add_differences
from dog_mpi.kernels.definitions.rules import Heard, edge_owners


class Targets:
    """The honest hosted nodes that hear a liar in one exchange, with their edges from liars and from honest nodes."""

    def __init__(self, heard: Heard, senders: Array, is_liar: Array, is_hosted_liar: Array) -> None:
        """`is_liar` has a flag for each node of the run."""
        owners, arrived = edge_owners(heard.starts), heard.weights != 0
        is_from_liar, hosted = is_liar[senders], len(heard.starts) - 1
        self.lying = np.flatnonzero(arrived & is_from_liar & ~is_hosted_liar[owners])
        lies = np.bincount(owners[self.lying], minlength=hosted)
        self.rows = np.flatnonzero(lies)  # Their places among the hosted nodes.
        self.honest = np.flatnonzero(arrived & ~is_from_liar & (lies > 0)[owners])
        self.lies, self.counts = lies[self.rows], np.bincount(owners[self.honest], minlength=hosted)[self.rows]
        self.lying_starts, self.starts = (np.append(0, own.cumsum()) for own in (self.lies, self.counts))
        self.slots, self.weights = heard.slots[self.honest], heard.weights[self.honest]
        self.liar_weights = np.bincount(owners[self.lying], heard.weights[self.lying], hosted)[self.rows, None]
        self.ones, self.shares = np.ones(len(self.honest)), np.repeat(1 / (self.counts + 1), self.counts)

    @cached_property
    def turns(self) -> Array:
        """For each edge from a liar, how many such edges of its receiver come before it."""
        return joined_ranges(np.zeros_like(self.lies), self.lies)


class Receivers:
    """All targets at once, for the built-in attacks. Each array has a row for each, and is as in `Receiver`."""

    def __init__(self, heard: Heard, targets: Targets) -> None:
        self.row, self.liar_weight, self._targets = heard.own.take(targets.rows, 0), targets.liar_weights, targets
        self._heard = Heard(self.row, heard.table, targets.starts, targets.slots, targets.weights)
        self._counts = targets.counts[:, None].astype(float)

    def _sum(self, weights: Array, is_squared: bool = False) -> Array:
        add_differences(total := np.zeros(self.row.shape), self._heard._replace(weights=weights), 1.0, is_squared)
        return total

    @cached_property
    def _shift(self) -> Array:
        """From the receiver's row to the mean. Sums around that row lose no digits when the nodes nearly agree."""
        return self._sum(self._targets.shares)

    @cached_property
    def mean(self) -> Array:
        return self.row + self._shift

    @cached_property
    def deviation(self) -> Array:
        squares = self._sum(self._targets.ones, is_squared=True)
        squares -= (self._counts + 1) * self._shift * self._shift
        squares /= np.maximum(self._counts, 1)
        return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)

    @cached_property
    def pull(self) -> Array:
        return self._sum(self._targets.weights)


class Receiver:
    """One honest node in one exchange. All rows are as they arrived, in the order of their senders' numbers."""

    def __init__(self, heard: Heard, senders: Array, targets: Targets, place: int) -> None:
        honest = targets.honest[targets.starts[place] : targets.starts[place + 1]]
        lying = targets.lying[targets.lying_starts[place] : targets.lying_starts[place + 1]]
        self.row = heard.own[targets.rows[place]].copy()
        self.senders, self.liars = senders[honest], senders[lying]
        self.rows, self.liar_rows = heard.table[heard.slots[honest]], heard.table[heard.slots[lying]]
        self.weights, self.liar_weights = heard.weights[honest], heard.weights[lying]

    @property
    def mean(self) -> Array:
        """Of its own row and its honest neighbours'."""
        return np.vstack([self.row, self.rows]).mean(axis=0, dtype=float)

    @property
    def deviation(self) -> Array:
        """Of the same rows, in each coordinate. It is 0 if there is only one."""
        return np.vstack([self.row, self.rows]).std(axis=0, dtype=float, ddof=min(len(self.rows), 1))

    @property
    def pull(self) -> Array:
        """What the honest neighbours add to its row under the plain mean."""
        return self.weights @ (widened(self.rows) - self.row)

    @property
    def liar_weight(self) -> float:
        return float(self.liar_weights.sum())
