"""A stream of your own: mpirun -n 4 python -m dog_mpi data.stream=examples/stream.py:drifting rounds=2000"""

import itertools

import numpy as np


def drifting(node, seed, start, speed=0.002):
    """Endless samples for one node, labelled by a rule that turns slowly.

    `seed`, `nodes` and `start` (the samples used before a checkpoint) are passed only if the function names them.
    """
    for time in itertools.count(start):
        # Keyed by the time, a sample is the same wherever the stream was started.
        features = np.random.default_rng([seed, node, time]).normal(size=2)
        rule = np.array([np.cos(speed * time), np.sin(speed * time)])
        yield features, features @ rule > 0
