"""Users' functions of graphs."""

import networkx as nx
import numpy as np
from scipy import sparse


def regular(nodes, round, random, degree=2):
    """EL-Oracle, of Epidemic Learning (de Vos et al., 2023)."""
    return nx.random_regular_graph(degree, nodes, seed=random)


def _random_pushes(nodes, random, peers):
    """Entry (i, j) is 1 if j sends to i, or is i."""
    receivers = np.argsort(random.random((nodes, nodes)) - np.eye(nodes), axis=0)[: peers + 1]
    np.put_along_axis(heard := np.zeros((nodes, nodes)), receivers, 1, axis=0)
    return heard


def local(nodes, round, random, peers=2):
    """EL-Local."""
    heard = _random_pushes(nodes, random, peers)
    return sparse.coo_array(heard / heard.sum(axis=1, keepdims=True))


def pushes(nodes, round, random, peers=2):
    return nx.from_numpy_array(_random_pushes(nodes, random, peers).T, create_using=nx.DiGraph)


def growing(nodes, round):
    """No edge at first, and then ever more, so that the first buffers are too small."""
    return nx.to_numpy_array(nx.circulant_graph(nodes, range(1, 1 + round // 18)))


def shifts(nodes, round):
    return (np.eye(nodes) + np.roll(np.eye(nodes), 2 ** ((round - 1) % (nodes - 1).bit_length()), axis=0)) / 2
