from typing import Annotated, Any

import numpy as np

from dog_mpi import Algorithm, Gossip, Gradient, Option, takes_factored_gradient
from dog_mpi.kernels import combine, descend

Period = Annotated[int, Option("the rounds from one outer step to the next", at_least=1)]
OuterStep = Annotated[float, Option("the size of the outer step", above=0)]
Momentum = Annotated[float, Option("the momentum of the outer step", at_least=0, below=1)]


class Noloco(Algorithm):
    """NoLoCo (Kolehmainen et al., 2025): `diloco` with gossip in the place of the mean over all nodes.

        x <- x - eta g
        in every period-th round, with d = W x - a:
            b <- momentum b + d
            x, a <- a + outer_step b

    Try: python -m dog_mpi nodes=64 algorithm.name=noloco topology.name=random-matching
    """

    state = ("models", "anchor", "velocity")
    sound_with = frozenset(
        {"changing graph", "repeated gossip", "link failure", "one-way loss", "domain", "privacy", "mixing rule"}
    )
    model_copies = 2

    def __init__(
        self,
        models: np.ndarray,
        gossip: Gossip,
        period: Period = 10,
        outer_step: OuterStep = 0.7,
        momentum: Momentum = 0.5,
    ) -> None:
        super().__init__(models, gossip)
        self.sends_every, self.outer_step, self.momentum = period, outer_step, momentum
        self.anchor, self.velocity = models.copy(), np.zeros_like(models)

    @staticmethod
    def step_share(options: dict[str, Any]) -> float:
        return min(1, (1 - options.get("momentum", 0.5)) / options.get("outer_step", 0.7))

    @takes_factored_gradient
    def learn(self, gradient: Gradient, step: float) -> None:
        x, a, b = self.models, self.anchor, self.velocity
        descend(x, gradient, step)
        if self.context.round % self.sends_every == 0:
            self.gossip.send(x)
            self.gossip.mix(x)
            combine(b, 1, x, -1, a, self.momentum, b)
            combine(a, 1, a, self.outer_step, b)
            combine(x, 1, a)
