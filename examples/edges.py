"""A message for each edge: mpirun -n 2 python -m dog_mpi nodes=8 algorithm.name=examples/edges.py:EdgeAdmm"""

import numpy as np

import dog_mpi


class EdgeAdmm(dog_mpi.Algorithm):
    """ADMM in which each edge keeps a target for its node, and a lost message leaves that as it is."""

    uses_edges, needs_graph = True, "symmetric"
    edge_state = ("targets",)
    sound_with = frozenset({"skipped rounds", "link failure", "one-way loss", "domain", "privacy"})

    def __init__(self, models, gossip, penalty: float = 1.0):
        super().__init__(models, gossip)
        self.edges, self.penalty = self.context.edges, penalty
        self.channel = gossip.open_edges(models.shape[1])
        self.targets = models[self.edges.owners]

    def learn(self, gradient, step):
        x, pull, degrees = self.models, step * self.penalty, np.diff(self.edges.starts)[:, None]
        x[:] = (x - step * gradient + pull * self.edges.sum(self.targets)) / (1 + pull * degrees)
        self.channel.send(2 * x[self.edges.owners] - self.targets)
        arrived = self.channel.receive(heard := np.empty_like(self.targets)) > 0
        self.targets[arrived] = (self.targets + heard)[arrived] / 2
