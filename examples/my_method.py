"""The new method of docs/tutorial-method.md."""

import numpy as np

import dog_mpi


class AdaptiveDog(dog_mpi.Algorithm):
    """DOG with RMSProp's steps: each entry of the gradient is divided by its recent root mean square."""

    state = ("models", "squares")

    def __init__(self, models, gossip, decay=0.99):
        super().__init__(models, gossip)
        self.decay, self.squares = decay, np.ones_like(models)

    def share(self):
        self.gossip.send(self.models)

    def learn(self, gradient, step):
        self.squares += (1 - self.decay) * (gradient**2 - self.squares)
        self.gossip.mix(self.models, gradient / np.sqrt(self.squares + 1e-8), step)
