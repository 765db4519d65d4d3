import math
from typing import Annotated, Any

import numpy as np

from dog_mpi import Algorithm, Gossip, Option
from dog_mpi.kernels import combine

Momentum = Annotated[float, Option("the weight of the buffer m in a step", at_least=0, below=1)]
Decay = Annotated[float, Option("the share of m that is kept in a round", at_least=0, below=1)]


class QuasiGlobal(Algorithm):
    """Quasi-global momentum (Lin, Karimireddy, Stich and Jaggi, 2021), for unlike nodes.

    The buffer m follows the model's whole move, with the neighbours' pull, and not the node's own gradients.

        x' = W (x - eta (g + momentum m))
        m <- decay m + (1 - decay) (x - x') / eta
        x <- x'

    After a short step, the neighbours' pull over eta makes m huge. So when eta rises, m shrinks by as much, unless eta
    has never fallen since round 1: the nodes then differ only by what those short steps did.

    Try: python -m dog_mpi nodes=64 algorithm.name=quasi-global
    """

    state = ("models", "buffer", "last_steps", "peak")
    state_assumes = ("step",)
    sound_with = frozenset(
        {"changing graph", "skipped rounds", "repeated gossip", "link failure", "one-way loss"}
        | {"domain", "privacy", "mixing rule"}
    )
    model_copies = 2

    def __init__(self, models: np.ndarray, gossip: Gossip, momentum: Momentum = 0.9, decay: Decay = 0.9) -> None:
        super().__init__(models, gossip)
        self.momentum, self.decay = momentum, decay
        self.buffer, self.moved = np.zeros((2, *models.shape), models.dtype)
        self.last_steps = np.zeros((len(models), 1))  # One for each node, since a node that is down misses a change.
        self.peak = -1.0  # The last step while none has fallen, and infinite from then on.

    @staticmethod
    def step_share(options: dict[str, Any]) -> float:
        """In the end a gradient goes 1 / (1 - momentum) times as far, but slowly, so the root of that suits."""
        return (1 - options.get("momentum", 0.9)) ** 0.5

    def learn(self, gradient: np.ndarray, step: float) -> None:
        x, m, moved = self.models, self.buffer, self.moved
        self.peak = step if step >= self.peak and (self.peak >= 0 or self.context.round == 1) else math.inf
        if self.peak == math.inf and step > self.last_steps.min():
            m *= np.minimum(self.last_steps / step, 1)
        combine(moved, 1, x, -step, gradient, -step * self.momentum, m)
        self.gossip.send(moved)
        self.gossip.mix(moved)
        if step:  # A user's schedule may give 0.
            rate = (1 - self.decay) / step
            combine(m, rate, x, -rate, moved, self.decay, m)
            self.last_steps.fill(step)
        combine(x, 1, moved)
