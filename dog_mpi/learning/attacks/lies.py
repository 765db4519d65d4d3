"""An attack at work on one channel of one rank."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dog_mpi.arrays import FLOAT32, Array
from dog_mpi.errors import ContractError
from dog_mpi.graphs.links import Links
from dog_mpi.kernels.definitions.rules import Heard
from dog_mpi.learning.attacks import Attack, is_aimed
from dog_mpi.learning.attacks.receivers import Receiver, Receivers, Targets
from dog_mpi.support.kept_state.node_objects import NodeObjects
from dog_mpi.support.memory import keep_freed_memory


class RankWideLie:
    """A built-in attack, whose one object serves the rank. `make` is given the nodes that an object stands for."""

    def __init__(self, kind: type[Attack], make: Callable[[Array], Attack], is_liar: Array, nodes: Array) -> None:
        self._kind, self._is_liar, self._is_hosted_liar = kind, is_liar, is_liar[nodes]
        self.is_aimed, self.replaces_sent = is_aimed(kind), kind.send is not Attack.send
        self._senders = np.flatnonzero(self._is_hosted_liar & self.replaces_sent)
        # For each graph: what was last heard, its targets, the places of their lies, and the slots that lead to those.
        self._latest: dict[int, tuple[Heard, Targets, Array, Array]] = {}
        self._make_objects(make, nodes)
        if self.is_aimed:
            keep_freed_memory()

    def _make_objects(self, make: Callable[[Array], Attack], nodes: Array) -> None:
        self._attack = make(nodes[self._senders])

    def save(self) -> dict[str, Array]:
        return {}

    def restore(self, saved: dict[str, Array]) -> None:
        pass

    def as_sent(self, rows: Array) -> Array:
        if not len(self._senders):
            return rows
        sent = np.array(rows, dtype=FLOAT32 if rows.dtype == FLOAT32 else float)
        self._replace_rows(sent)
        return sent

    def _replace_rows(self, sent: Array) -> None:
        sent[self._senders] = self._attack.send(sent[self._senders])

    def as_heard(self, heard: Heard, graph: int, links: Links, coded: Callable[[Array], Array] | None) -> Heard:
        """The aimed rows go below the table, and the liars' edges are bent to them."""
        if graph not in self._latest or self._latest[graph][0] is not heard:  # As after faults.
            targets, slots = Targets(heard, links.senders, self._is_liar, self._is_hosted_liar), heard.slots.copy()
            slots[targets.lying] = len(heard.table) + (places := self._places(targets))
            self._latest[graph] = heard, targets, places, slots
        _, targets, places, slots = self._latest[graph]
        if not len(targets.rows):
            return heard
        rows = self._aimed_rows(heard, links, targets)
        table = np.concatenate([heard.table, rows], dtype=heard.table.dtype, casting="same_kind")
        if coded:  # A codec takes one row for each hosted node, so a receiver's liars take turns.
            aimed, owners = table[len(heard.table) :], np.repeat(targets.rows, targets.lies)
            for turn in range(1 if len(rows) == len(targets.rows) else targets.lies.max()):
                hosted, now = heard.own.copy(), targets.turns == turn
                hosted[owners[now]] = aimed[places[now]]
                aimed[places[now]] = coded(hosted)[owners[now]]
        return heard._replace(table=table, slots=slots)

    def _places(self, targets: Targets) -> Array:
        """For each edge from a liar, the place of its row among the aimed ones."""
        return np.repeat(np.arange(len(targets.rows)), targets.lies)

    def _aimed_rows(self, heard: Heard, links: Links, targets: Targets) -> Array:
        receivers: Any = Receivers(heard, targets)
        return self._attack.send_to(receivers)


class NodeByNodeLie(RankWideLie):
    """A user's class is shown one node, since a mean over those of a rank, say, would depend on the ranks."""

    def _make_objects(self, make: Callable[[Array], Attack], nodes: Array) -> None:
        rows = [*self._senders.tolist(), *np.flatnonzero(~self._is_hosted_liar & self.is_aimed).tolist()]
        self._attacks = NodeObjects({row: make(nodes[[row]]) for row in rows}, len(nodes))

    def save(self) -> dict[str, Array]:
        return self._attacks.save()

    def restore(self, saved: dict[str, Array]) -> None:
        self._attacks.restore(saved)

    def _replace_rows(self, sent: Array) -> None:
        for row in self._senders.tolist():
            sent[row] = self._checked(self._attacks.by_row[row].send(sent[row].copy()), "send", 1, sent.shape[1])
        self._attacks.note_use()

    def _places(self, targets: Targets) -> Array:
        return np.arange(len(targets.lying))

    def _aimed_rows(self, heard: Heard, links: Links, targets: Targets) -> Array:
        rows, starts = np.empty((len(targets.lying), heard.table.shape[1])), targets.lying_starts.tolist()
        for place, row in enumerate(targets.rows.tolist()):
            own = rows[starts[place] : starts[place + 1]]
            lie = self._attacks.by_row[row].send_to(Receiver(heard, links.senders, targets, place))
            own[:] = self._checked(lie, "send_to", *own.shape)
        self._attacks.note_use()
        return rows

    def _checked(self, lie: Array, method: str, liars: int, width: int) -> Array:
        """Broadcasting would hide a wrong shape until it gave a wrong number."""
        if np.shape(lie) not in ((width,), (1, width), (liars, width)):
            each = ", or one for each of the receiver's liars" * (method == "send_to")
            raise ContractError(
                f"{self._kind.__name__}.{method} must give a row of the shape {(width,)}{each}, not {np.shape(lie)}"
            )
        return lie
