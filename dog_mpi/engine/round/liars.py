"""The liars among one rank's nodes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dog_mpi.arrays import FLOAT32, Array, ragged
from dog_mpi.config.schema import LiarKeys
from dog_mpi.data.samples import Samples, SparseSamples
from dog_mpi.errors import ContractError
from dog_mpi.learning.attacks import ATTACK, Attack, make_attacks
from dog_mpi.learning.context import NodeContext
from dog_mpi.support.plugins import is_plugin
from dog_mpi.support.state import DeclaredState


class Liars:
    """Every rank of a run with liars has one, even if it hosts none of them."""

    def __init__(
        self, keys: LiarKeys, nodes: Array, context_of: Callable[[Array], NodeContext], classes: int | None
    ) -> None:
        """`classes` is their number, if the labels are 0, 1, and so on."""
        self._is_liar, self._classes = np.isin(nodes, keys.nodes), classes
        self._kind, rows = ATTACK.find(keys.attack), np.flatnonzero(self._is_liar)
        self.change_rows, is_users = self._kind.send is not Attack.send, is_plugin(keys.attack)
        # A user's class is shown one liar, since a mean over those of a rank, say, would depend on the ranks.
        groups: Sequence[int | Array] = rows.tolist() if is_users else [rows]
        attacks = make_attacks(self._kind, keys, [context_of(np.atleast_1d(nodes[own])) for own in groups])
        self._attacks = list(zip(groups, attacks, strict=True)) if len(rows) else []
        self.state = DeclaredState(Attack() if is_users else attacks[0], len(rows))

    def save(self) -> dict[str, Array]:
        """Only the liars have rows in an attack's state."""
        saved, starts = self.state.arrays(), np.append(0, self._is_liar.cumsum())
        for name, rows in list(saved.items()):
            saved |= ragged(name, rows, starts)
        return saved

    def as_sent(self, rows: Array) -> Array:
        """The hosted nodes' rows, with the liars' replaced. `rows` stays as it is."""
        sent = np.array(rows, dtype=FLOAT32 if rows.dtype == FLOAT32 else float)
        for own, attack in self._attacks:
            shape, lie = (true := sent[own]).shape, attack.send(true)
            if np.shape(lie) not in (shape, (1, *shape)):  # Broadcasting would hide it until it gave a wrong number.
                raise ContractError(
                    f"{self._kind.__name__}.send must give a row of the shape {shape}, not {np.shape(lie)}"
                )
            sent[own] = lie
        return sent

    def as_learnt(self, samples: Samples | SparseSamples) -> Samples | SparseSamples:
        """The hosted nodes' samples, with the labels that they learn from."""
        if not self._kind.learns_wrong_labels:
            return samples
        wrong = (samples.labels + 1) % self._classes if self._classes else -samples.labels
        return replace(samples, labels=np.where(samples.for_each_sample(self._is_liar), wrong, samples.labels))
