"""A constraint: python -m dog_mpi nodes=8 algorithm=examples/budget.py:PrimalDual domain=examples/budget.py:box"""

import numpy as np

import dog_mpi


def box(model, limit=1.0):
    return np.clip(model, -limit, limit)


class PrimalDual(dog_mpi.Algorithm):
    """DOG under a long-term constraint: on average over the rounds, a model's entries sum to at most `budget`."""

    state = ("models", "price")
    curves = ("violation",)  # The excess over the budget, summed over the rounds so far.
    sound_with = dog_mpi.EVERYTHING - {"directed graph", "harsh codec"}

    def __init__(self, models, gossip, budget=3.0):
        super().__init__(models, gossip)
        self.budget, self.price, self.violation = budget, np.zeros(len(models)), np.zeros(len(models))

    def learn(self, gradient, step):
        self.gossip.send(self.models)
        excess = self.models.sum(axis=1) - self.budget
        self.violation += excess
        self.price[:] = np.maximum(self.price + step * excess / 100, 0)
        self.gossip.mix(self.models, gradient + self.price[:, None], step)
