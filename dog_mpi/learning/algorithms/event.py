from typing import Annotated

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.config.options import Option
from dog_mpi.kernels import are_far, combine, descend
from dog_mpi.learning.algorithms.base import Algorithm, Consensus, Gradient, takes_factored_gradient

Threshold = Annotated[float, Option("how far a model moves before it is sent again", at_least=0)]


class Event(Algorithm):
    """Event-triggered gossip, after SPARQ-SGD (Singh et al.): a node sends only when its model has moved far enough.

        x[i] <- x[i] - eta grad f[i](x[i])
        if |x[i] - p[i]| > threshold, node i sends x[i], and p[i] <- x[i]
        x[i] <- x[i] + consensus sum_j W[i,j] (p[j] - p[i])

    Try: python -m dog_mpi nodes=64 algorithm.name=event algorithm.options.threshold=0.3
    """

    state = ("models", "public")
    sound_with = frozenset({"skipped rounds", "delay", "domain", "privacy", "mixing rule"})
    model_copies = 2

    def __init__(self, models: Array, gossip: Gossip, consensus: Consensus, threshold: Threshold = 0.5) -> None:
        super().__init__(models, gossip)
        self.consensus, self.squared_threshold = consensus, threshold**2
        self.channel = gossip.open(models.shape[1], partial=True, start=self.context.start)
        self.public, self.mixed = np.zeros((2, *models.shape), models.dtype)
        self.public += self.context.start

    @takes_factored_gradient
    def learn(self, gradient: Gradient, step: float) -> None:
        x, channel = self.models, self.channel
        descend(x, gradient, step)
        if channel.talks:
            sent = channel.send(x, are_far(x, self.public, self.squared_threshold))
            combine(self.public, 1, sent)
            channel.mix(self.mixed)  # x + (W - I) p
            combine(x, 1 - self.consensus, x, self.consensus, self.mixed)
