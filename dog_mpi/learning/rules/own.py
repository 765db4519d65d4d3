"""A mixing rule of the user's own. docs/robustness.md explains it."""

from itertools import pairwise

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.routes.mixing_rule import ChannelFacts, MixingRule
from dog_mpi.errors import ContractError
from dog_mpi.kernels.definitions.rules import Heard
from dog_mpi.learning.stateless import Stateless


class Rule(Stateless):
    """How one node mixes. The parameters of `__init__` are its options."""

    def mix(self, own: Array, rows: Array, weights: Array) -> Array:
        """The node's new row. The plain mean is `own + weights @ (rows - own)`.

        `rows` are those that arrived from its neighbours, in the order of their numbers, and `weights` are their
        entries of W. There is at least one row, and a liar's may hold any value, even NaN.
        """
        raise NotImplementedError


class NodeByNode(MixingRule):
    """Calls a `Rule` for each hosted node."""

    def __init__(self, channel: ChannelFacts, rule: Rule) -> None:
        super().__init__(channel)
        self._rule = rule.sealed()

    def add_pull(self, out: Array, heard: Heard, graph: int, factor: float) -> None:
        arrived = np.flatnonzero(heard.weights)
        slots, weights = heard.slots[arrived], heard.weights[arrived]
        for node, (first, end) in enumerate(pairwise(np.searchsorted(arrived, heard.starts).tolist())):
            if first == end:
                continue
            own = heard.own[node]
            mixed = self._rule.mix(own.copy(), heard.table[slots[first:end]], weights[first:end].copy())
            if np.shape(mixed) != own.shape:  # Broadcasting would hide it until it gave a wrong number.
                owner = type(self._rule).__name__
                raise ContractError(f"{owner}.mix must give one row of the shape {own.shape}, not {np.shape(mixed)}")
            out[node] += factor * (mixed - own)
