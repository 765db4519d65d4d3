"""DOG on ranks whose work takes a random time."""

import time

import dog_mpi

MEAN_SECONDS = 0.002


class Uneven(dog_mpi.Algorithm):
    """The work is uniform between 0 and twice its mean."""

    def share(self):
        self.gossip.send(self.models)

    def learn(self, gradient, step):
        time.sleep(2 * MEAN_SECONDS * self.context.uniform(1)[0, 0])
        self.gossip.mix(self.models, gradient, step)
