"""A researcher's own convex models, domains and curves."""

import numpy as np

import dog_mpi
from dog_mpi.learning.algorithms.dog import Dog


class Squares(dog_mpi.Model):
    """Linear in its parameters, on the features and their squares."""

    is_convex = True

    def start(self, random):
        return np.full(2 * self.features, 0.01)

    def scores(self, parameters, rows):
        return np.hstack([rows, rows**2]) @ parameters[:, None]

    def pullback(self, parameters, rows, slopes):
        return slopes[:, 0] @ np.hstack([rows, rows**2])


class Distance(dog_mpi.Model):
    """Not linear: the score is a smooth distance from the row. Its square is convex for labels of at most 0."""

    is_convex = True

    def start(self, random):
        return random.normal(size=self.features)

    def scores(self, parameters, rows):
        return np.sqrt(1 + ((rows - parameters) ** 2).sum(axis=1, keepdims=True))

    def pullback(self, parameters, rows, slopes):
        return (slopes * (parameters - rows) / self.scores(parameters, rows)).sum(axis=0)


def box(model, limit=0.2):
    return np.clip(model, -limit, limit)


def ball(model, radius=0.4):
    """Given a matrix, it would take the norm of all its rows together."""
    return model * radius / max(np.linalg.norm(model), radius)


def half_space(model):
    """It takes a matrix, but the product then rounds a row in another way."""
    normal = np.sin(np.arange(1, model.shape[-1] + 1))
    return model - np.multiply.outer(np.maximum(model @ normal + 0.1, 0), normal) / (normal @ normal)


class Watched(Dog):
    """Its curves have names that other columns hold. One is a sum that `state` does not name, and one a property."""

    curves = ("loss", "latest_test_accuracy_worst")

    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        self.loss = np.zeros(len(models))

    @property
    def latest_test_accuracy_worst(self):
        return self.models[:, 0].astype(float)

    def learn(self, gradient, step):
        self.loss += self.models[:, 1]
        super().learn(gradient, step)
