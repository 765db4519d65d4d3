"""A function of graphs, which dog_mpi and methods.py both call in every round."""

import numpy as np
from scipy import sparse


def pushes(nodes, round, random):
    """Each node sends to 4 others, drawn with repeats, and takes the plain mean of its own row and those it hears."""
    receivers = (np.arange(nodes)[:, None] + random.integers(1, nodes, (nodes, 5)) * (np.arange(5) > 0)).ravel() % nodes
    weights = 1 / np.bincount(receivers)[receivers]
    return sparse.csc_array((weights, receivers, np.arange(0, 5 * nodes + 1, 5)), shape=(nodes, nodes))
