"""Users' rules and attacks that keep state."""

from collections import defaultdict, deque

import numpy as np

import dog_mpi


class CenteredClipping(dog_mpi.Rule):
    state = ("centre",)

    def __init__(self, radius=0.2):
        self.radius, self.centre = radius, None

    def mix(self, own, rows, weights):
        centre = own if self.centre is None else self.centre
        differences = np.vstack([own, rows]) - centre
        lengths = np.linalg.norm(differences, axis=1, keepdims=True)
        self.centre = centre + (differences * self.radius / np.maximum(lengths, self.radius)).mean(axis=0)
        return self.centre


class Undeclared(dog_mpi.Rule):
    """It names nothing, and changes all in place: for each sender, through a view, and in a generator."""

    def __init__(self):
        self.recent, self.both = defaultdict(lambda: deque(maxlen=3)), np.zeros(2)
        self.calls, self.random = self.both[1:], np.random.default_rng(self.context.nodes)

    def mix(self, own, rows, weights):
        for sender, row in zip(self.context.senders, rows, strict=True):
            self.recent[sender].append(row)
        self.calls[:] += self.random.random()
        smooth = np.array([np.mean(self.recent[sender], axis=0) for sender in self.context.senders])
        return own + weights @ (smooth - own) * np.cos(self.both.sum()) ** 2


class Stale(dog_mpi.Attack):
    """A liar lags behind its own row, and each receiver also gets a share of the honest mean that it last heard."""

    state = ("last",)

    def __init__(self):
        self.last = 0.0

    def send(self, row):
        self.last = (self.last + row) / 2
        return self.last

    def send_to(self, receiver):
        last, self.last = self.last, receiver.mean
        return receiver.liar_rows - self.scale * last * (1 + receiver.liars[:, None])
