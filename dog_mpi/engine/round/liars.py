"""The liars among one rank's nodes."""

from dataclasses import replace

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config import ResolvedConfig
from dog_mpi.data.samples import Samples, SparseSamples
from dog_mpi.errors import ContractError
from dog_mpi.kernels import Clock
from dog_mpi.kernels.threefry import Purpose
from dog_mpi.learning.attacks import changes_rows, make_attack
from dog_mpi.learning.context import NodeContext


class Liars:
    """Every rank of a run with liars has one, even if it hosts none of them."""

    def __init__(self, config: ResolvedConfig, nodes: Array, clock: Clock, label_kind: str, outputs: int) -> None:
        self._is_liar, self._classes = np.isin(nodes, config.liars.nodes), outputs if label_kind == "classes" else None
        self._attack = make_attack(config.liars, NodeContext(config, nodes[self._is_liar], clock, Purpose.ATTACK))
        self.change_rows = changes_rows(type(self._attack))

    def as_sent(self, rows: Array) -> Array:
        """The hosted nodes' rows, with the liars' replaced. `rows` stays as it is."""
        if not self._is_liar.any():
            return rows
        sent = np.array(rows, dtype=float)
        own = sent[self._is_liar]
        if np.shape(lies := self._attack.send(own)) != own.shape:
            owner = type(self._attack).__name__
            raise ContractError(f"{owner}.send must give the shape {own.shape} of its rows, not {np.shape(lies)}")
        sent[self._is_liar] = lies
        return sent

    def as_learnt(self, samples: Samples | SparseSamples) -> Samples | SparseSamples:
        """The hosted nodes' samples, with the labels that they learn from."""
        if not self._attack.learns_wrong_labels:
            return samples
        wrong = (samples.labels + 1) % self._classes if self._classes else -samples.labels
        return replace(samples, labels=np.where(samples.for_each_sample(self._is_liar), wrong, samples.labels))
