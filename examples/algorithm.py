"""An algorithm of your own: mpirun -n 4 python -m dog_mpi algorithm.name=examples/algorithm.py:Momentum"""

import numpy as np

import dog_mpi


class Momentum(dog_mpi.Algorithm):
    """DOG along a running mean of each node's gradients."""

    state = ("models", "velocity")  # What a checkpoint keeps.

    def __init__(self, models, gossip, decay=0.5):
        super().__init__(models, gossip)
        self.decay, self.velocity = decay, np.zeros_like(models)

    def share(self):
        self.gossip.send(self.models)

    def learn(self, gradient, step):
        self.velocity += (1 - self.decay) * (gradient - self.velocity)
        self.gossip.mix(self.models, self.velocity, step)
