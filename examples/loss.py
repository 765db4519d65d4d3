"""A loss of your own: mpirun -n 4 python -m dog_mpi loss.name=examples/loss.py:SquaredHinge step.size=0.03"""

import numpy as np

import dog_mpi


class SquaredHinge(dog_mpi.Loss):
    """max(0, 1 - y s)^2. Scores have a last axis of outputs, here of length 1."""

    labels = "binary"

    def value(self, scores, labels):
        return np.maximum(0, 1 - labels * scores[..., 0]) ** 2

    def slope(self, scores, labels):
        return (-2 * labels * np.maximum(0, 1 - labels * scores[..., 0]))[..., None]
