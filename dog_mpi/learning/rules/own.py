"""A mixing rule of the user's own. docs/robustness.md explains it."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.routes.mixing_rule import ChannelFacts, MixingRule
from dog_mpi.config.plugins import instance
from dog_mpi.errors import ContractError
from dog_mpi.graphs.links import Links
from dog_mpi.kernels.definitions.rules import Heard
from dog_mpi.learning.context import NodeContext
from dog_mpi.support.kept_state.node_objects import NodeObjects, NodePart


class RuleContext(NodeContext):
    senders: Array  # During `mix`: the number of the node that sent each row.


class Rule(NodePart):
    """How one node mixes on one channel. The parameters of `__init__` are its options."""

    context: RuleContext  # It is there before `__init__` runs.

    def mix(self, own: Array, rows: Array, weights: Array) -> Array:
        """The node's new row. The plain mean is `own + weights @ (rows - own)`.

        `rows` are those that arrived from its neighbours, in the order of their numbers, and `weights` are their
        entries of W. There is at least one row, and a liar's may hold any value, even NaN.
        """
        raise NotImplementedError


class NodeByNode(MixingRule):
    """Calls a `Rule` of its own for each hosted node."""

    needs_senders = True

    def __init__(self, channel: ChannelFacts, kind: type[Rule], options: dict[str, Any]) -> None:
        super().__init__(channel)
        self._contexts: list[RuleContext] = list(map(channel.context_of, channel.nodes[:, None]))
        rules = (instance(kind, {"context": context}, **deepcopy(options)) for context in self._contexts)
        self._rules = NodeObjects(dict(enumerate(rules)), len(channel.nodes))

    def save(self) -> dict[str, Array]:
        return self._rules.save()

    def restore(self, saved: dict[str, Array]) -> None:
        self._rules.restore(saved)

    def add_pull(self, out: Array, heard: Heard, graph: int, links: Links, factor: float) -> None:
        arrived = np.flatnonzero(heard.weights)
        slots, weights, senders = heard.slots[arrived], heard.weights[arrived], links.senders[arrived]
        for node, (first, end) in enumerate(pairwise(np.searchsorted(arrived, heard.starts).tolist())):
            if first == end:
                continue
            own, rule = heard.own[node], self._rules.by_row[node]
            self._contexts[node].senders = senders[first:end].copy()
            mixed = rule.mix(own.copy(), heard.table.take(slots[first:end], 0), weights[first:end].copy())
            if np.shape(mixed) != own.shape:  # Broadcasting would hide it until it gave a wrong number.
                owner = type(rule).__name__
                raise ContractError(f"{owner}.mix must give one row of the shape {own.shape}, not {np.shape(mixed)}")
            out[node] += factor * (mixed - own)
        self._rules.note_use()
