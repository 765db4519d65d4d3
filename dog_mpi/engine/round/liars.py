"""The liars among one rank's nodes."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

import numpy as np

from dog_mpi.arrays import Array, prefixed, under
from dog_mpi.config.plugins import instance
from dog_mpi.config.schema import LiarKeys
from dog_mpi.data.samples import Samples, SparseSamples
from dog_mpi.errors import InputError
from dog_mpi.graphs.links import Links
from dog_mpi.learning.attacks import ATTACK, Attack, is_aimed
from dog_mpi.learning.attacks.lies import NodeByNodeLie, RankWideLie
from dog_mpi.learning.context import NodeContext
from dog_mpi.support.memory import Budget
from dog_mpi.support.plugins import is_plugin

AIMED_COPIES = 7  # Of the hosted rows, at most: a second table, the aimed rows and what they are made from.


class Liars:
    """Every rank of a run with liars has one, even if it hosts none of them."""

    def __init__(
        self,
        keys: LiarKeys,
        node_count: int,
        nodes: Array,
        context_of: Callable[[Array], NodeContext],
        classes: int | None,
    ) -> None:
        """`classes` is their number, if the labels are 0, 1, and so on."""
        self._keys, self._nodes, self._context_of, self._classes = keys, nodes, context_of, classes
        self._is_liar_by_number = np.isin(np.arange(node_count), keys.nodes)
        self._is_liar, self._kind = self._is_liar_by_number[nodes], ATTACK.find(keys.attack)
        self._options = ATTACK.options(self._kind, keys.attack, keys.options if is_plugin(keys.attack) else {})
        self.change_rows = self._kind.send is not Attack.send or is_aimed(self._kind)
        self._lies: list[RankWideLie] = []

    def _attack(self, nodes: Array) -> Attack:
        attributes = {"scale": self._keys.scale, "context": self._context_of(nodes)}
        return instance(self._kind, attributes, **deepcopy(self._options))

    def make_lie(self, graphs: list[Links], owner: str, budget: Budget, width: int, is_partial: bool) -> RankWideLie:
        """For a channel, or for the means over all nodes. `owner` is the algorithm's class, for messages."""
        is_by_node = is_plugin(self._keys.attack) or self._kind.state
        if is_aimed(self._kind):
            if is_partial:
                raise InputError(
                    f"liars.attack={self._keys.attack} sends each neighbour another row, but "
                    f"{owner} has a partial channel, whose neighbours all keep one copy of what a "
                    "node last sent"
                )
            rows = AIMED_COPIES * len(self._nodes) + max(links.most_rows[1] for links in graphs)
            if is_by_node:  # Each edge from a liar has a row of its own, and a copy in the table.
                rows += 2 * max(int(self._is_liar_by_number[links.senders].sum()) for links in graphs)
            budget.add(8 * rows * width, "the rows that the liars aim at one rank")
        kind = NodeByNodeLie if is_by_node else RankWideLie
        self._lies.append(kind(self._kind, self._attack, self._is_liar_by_number, self._nodes))
        return self._lies[-1]

    def save(self) -> dict[str, Array]:
        parts = (prefixed(f"{place}.", lie.save()) for place, lie in enumerate(self._lies))
        return {name: array for part in parts for name, array in part.items()}

    def restore(self, saved: dict[str, Array]) -> None:
        for place, lie in enumerate(self._lies):
            lie.restore(under(f"{place}.", saved))

    def as_learnt(self, samples: Samples | SparseSamples) -> Samples | SparseSamples:
        """The hosted nodes' samples, with the labels that they learn from."""
        if not self._kind.learns_wrong_labels:
            return samples
        wrong = (samples.labels + 1) % self._classes if self._classes else -samples.labels
        return replace(samples, labels=np.where(samples.for_each_sample(self._is_liar), wrong, samples.labels))
