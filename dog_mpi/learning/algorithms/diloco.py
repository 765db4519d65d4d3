from typing import Annotated, Any

import numpy as np

from dog_mpi import Algorithm, Gossip, Gradient, Option, takes_factored_gradient
from dog_mpi.kernels import combine, descend

Period = Annotated[int, Option("the rounds from one outer step to the next", at_least=1)]
OuterStep = Annotated[float, Option("the size of the outer step", above=0)]
Momentum = Annotated[float, Option("the momentum of the outer step", at_least=0, below=1)]


class Diloco(Algorithm):
    """DiLoCo (Douillard et al., 2023): nodes learn alone, and now and then take one Nesterov step from an anchor a.

        x <- x - eta g
        in every period-th round, with d = mean(x) - a:
            b <- momentum b + d
            x, a <- a + outer_step (d + momentum b)

    Try: python -m dog_mpi nodes=64 algorithm.name=diloco step.optimizer=adam
    """

    state = ("models", "anchor", "velocity")
    talks_to = "everyone"
    exact_mean = True
    sound_with = frozenset({"domain", "privacy"})
    model_copies = 2

    def __init__(
        self,
        models: np.ndarray,
        gossip: Gossip,
        period: Period = 10,
        outer_step: OuterStep = 0.7,
        momentum: Momentum = 0.9,
    ) -> None:
        super().__init__(models, gossip)
        self.sends_every, self.outer_step, self.momentum = period, outer_step, momentum
        self.anchor, self.velocity = models.copy(), np.zeros_like(models)

    @staticmethod
    def step_share(options: dict[str, Any]) -> float:
        """In the end a gradient goes outer_step / (1 - momentum) times as far, but slowly, so the root suits."""
        return min(1, (1 - options.get("momentum", 0.9)) / options.get("outer_step", 0.7)) ** 0.5

    @takes_factored_gradient
    def learn(self, gradient: Gradient, step: float) -> None:
        x, a, b = self.models, self.anchor, self.velocity
        descend(x, gradient, step)
        if self.context.round % self.sends_every == 0:
            combine(x, 1, np.broadcast_to(self.gossip.mean(x), x.shape), -1, a)  # x holds d for now.
            combine(b, self.momentum, b, 1, x)
            combine(a, 1, a, self.outer_step, x, self.outer_step * self.momentum, b)
            combine(x, 1, a)
