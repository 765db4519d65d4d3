"""The liars among one rank's nodes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config import ResolvedConfig
from dog_mpi.data.samples import Samples, SparseSamples
from dog_mpi.errors import ContractError
from dog_mpi.kernels import Clock
from dog_mpi.kernels.threefry import Purpose
from dog_mpi.learning.attacks import attack_class, changes_rows, make_attacks
from dog_mpi.learning.context import NodeContext
from dog_mpi.support.plugins import is_plugin


class Liars:
    """Every rank of a run with liars has one, even if it hosts none of them."""

    def __init__(self, config: ResolvedConfig, nodes: Array, clock: Clock, label_kind: str, outputs: int) -> None:
        self._is_liar, self._classes = np.isin(nodes, config.liars.nodes), outputs if label_kind == "classes" else None
        self._kind, rows = attack_class(config.liars.attack), np.flatnonzero(self._is_liar)
        self.change_rows = changes_rows(self._kind)
        # A user's class is shown one liar, since a mean over those of a rank, say, would depend on the ranks.
        groups: Sequence[int | Array] = rows.tolist() if is_plugin(config.liars.attack) else [rows] * bool(len(rows))
        contexts = [NodeContext(config, np.atleast_1d(nodes[own]), clock, Purpose.ATTACK) for own in groups]
        self._attacks = list(zip(groups, make_attacks(self._kind, config.liars, contexts), strict=True))

    def as_sent(self, rows: Array) -> Array:
        """The hosted nodes' rows, with the liars' replaced. `rows` stays as it is."""
        sent = np.array(rows, dtype=float)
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
