"""A graph of your own: mpirun -n 4 python -m dog_mpi nodes=16 topology=examples/graph.py:encounters"""

import numpy as np


def encounters(nodes, round, random, radius=0.3):
    """In each round the nodes stand anywhere in the unit square, and talk to those within the radius."""
    places = random.random((nodes, 2))
    return np.linalg.norm(places[:, None] - places, axis=2) < radius
