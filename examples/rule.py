"""A rule of your own: mpirun -n 4 python -m dog_mpi gossip.rule=examples/rule.py:ClippedGossip liars.nodes=1"""

import numpy as np

import dog_mpi


class ClippedGossip(dog_mpi.Rule):
    """Each difference from the node's own row is cut to the length `radius` (He, Karimireddy and Jaggi, 2022)."""

    def __init__(self, radius=0.1):
        self.radius = radius

    def mix(self, own, rows, weights):
        differences = rows - own
        lengths = np.linalg.norm(differences, axis=1)
        finite = np.isfinite(lengths)  # A liar may send anything.
        shares = self.radius / np.maximum(lengths[finite], self.radius)
        return own + (weights[finite] * shares) @ differences[finite]
