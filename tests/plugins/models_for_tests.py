"""Models of a user's own that need no PyTorch, and an oracle for networks that shares no code with the package."""

from itertools import pairwise

import numpy as np
from scipy.special import expit, softmax

import dog_mpi


class Tanh(dog_mpi.Model):
    """The parameters are each hidden unit's weights, and then the output's."""

    def __init__(self, features, outputs, units=2):
        super().__init__(features, outputs)
        self.units = units

    def start(self, random):
        return random.normal(size=self.units * (self.features + 1))

    def hidden(self, parameters, rows):
        return np.tanh(rows @ parameters[: -self.units].reshape(self.units, -1).T)

    def scores(self, parameters, rows):
        return self.hidden(parameters, rows) @ parameters[-self.units :, None]

    def pullback(self, parameters, rows, slopes):
        hidden = self.hidden(parameters, rows)
        inner = slopes * parameters[-self.units :] * (1 - hidden**2)
        return np.append(inner.T @ rows, slopes.T @ hidden)


class Pretrained(Tanh):
    def __init__(self, features, outputs, weights="start.npy"):
        super().__init__(features, outputs)
        self.weights = weights

    def start(self, random):
        return np.load(self.weights)


def tanh_scores(x, a):
    return np.tanh(x[:, :-2].reshape(len(x), 2, -1) @ a)[:, None] @ x[:, -2:, None]


def mlp_scores(*widths):
    """For a row of `x` for each of several models, which may be complex."""

    def scores(x, a):
        values = np.tile(a, (len(x), 1))
        for depth, (before, after) in enumerate(pairwise(widths)):
            weights, biases, x = np.hsplit(x, [before * after, (before + 1) * after])
            values = values * (values.real > 0) if depth else values
            values = np.einsum("mkj,mj->mk", weights.reshape(-1, after, before), values) + biases
        return values

    return scores


def loss_through(scores, name="logistic"):
    """As `oracle.learn` takes it. The scores' derivatives come from complex steps, which are exact to rounding."""

    def loss(x, a, y):
        stepped = scores(x + 1e-30j * np.eye(len(x)), a).reshape(len(x), -1)
        s, derivatives = stepped[0].real, stepped.imag / 1e-30
        if name == "softmax":
            return np.logaddexp.reduce(s) - s[int(y)], derivatives @ (softmax(s) - np.eye(len(s))[int(y)])
        if name == "squared":
            return (s[0] - y) ** 2 / 2, derivatives[:, 0] * (s[0] - y)
        return np.logaddexp(0, -y * s[0]), derivatives[:, 0] * -y * expit(-y * s[0])

    return loss


def sines(count):
    return 0.3 * np.sin(np.arange(1.0, count + 1) ** 2)
