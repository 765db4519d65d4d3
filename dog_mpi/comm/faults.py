"""Simulated faults. Draws are keyed by seed, edge or node, and round, so both ends of a link know its state."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import FaultKeys
from dog_mpi.kernels import draw_pairs
from dog_mpi.kernels.threefry import Purpose


class Faults:
    def __init__(self, keys: FaultKeys, seed: int) -> None:
        self._keys, self._seed = keys, seed
        self.silences_links = bool(keys.link_failure or keys.node_downtime)

    def is_down(self, nodes: Array, round: int) -> Array:
        return self._strikes(self._keys.node_downtime, Purpose.NODE_DOWNTIME, nodes, nodes, round)

    def is_silent(self, senders: Array, receivers: Array, round: int) -> Array:
        """For each edge, whether nothing is sent over it."""
        failed = self._strikes(self._keys.link_failure, Purpose.LINK_FAILURE, senders, receivers, round)
        return failed | self.is_down(senders, round) | self.is_down(receivers, round)

    def is_lost(self, senders: Array, receivers: Array, round: int) -> Array:
        return self._strikes(self._keys.message_loss, Purpose.MESSAGE_LOSS, senders, receivers, round)

    def _strikes(self, chance: float, purpose: Purpose, firsts: Array, seconds: Array, round: int) -> Array:
        if not chance:
            return np.zeros(len(firsts), dtype=bool)
        outage, is_both_ways = (round - 1) // self._keys.outage_rounds, purpose == Purpose.LINK_FAILURE
        return draw_pairs(firsts, seconds, outage, self._seed, purpose, is_both_ways) < chance
