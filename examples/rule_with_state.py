"""A rule with state: mpirun -n 4 python -m dog_mpi gossip.rule=examples/rule_with_state.py:Wary liars.nodes=1"""

import numpy as np

import dog_mpi


class Wary(dog_mpi.Rule):
    """Leaves out the neighbour that has lately been farthest off."""

    state = ("distances",)

    def __init__(self, memory=0.9):
        self.memory = memory
        self.distances = {}  # For each sender.

    def mix(self, own, rows, weights):
        senders = self.context.senders
        for sender, row in zip(senders, rows, strict=True):
            distance = np.fmin(np.linalg.norm(row - own), 1e100)  # Also for NaN.
            self.distances[sender] = self.memory * self.distances.get(sender, 0) + distance
        kept = senders != max(senders, key=self.distances.get)
        return own + weights[kept] @ (rows[kept] - own)
