"""A neighbour that works out samples from the models that it receives: python tests/curious_neighbour.py

Two nodes run DOG. Node 0 has, in each round, one of two opposite samples that are as far apart as clipping allows.
Node 1 knows both, and guesses which.
"""

import tempfile
from typing import NamedTuple

import numpy as np
from scipy import stats

import dog_mpi
from dog_mpi.learning.noise import gaussian_deviation

ROUNDS, FEATURES, STEP, DELTA = 6000, 20, 1e-6, 1e-5
RANDOM = np.random.default_rng(0)
CANDIDATES, SECRETS = RANDOM.normal(size=(ROUNDS, FEATURES)), RANDOM.choice([-1.0, 1.0], ROUNDS)


class Findings(NamedTuple):
    cosine: float  # Between the recovered sample and the true one, on average.
    right: float  # The share of right guesses.


def samples(node):
    for candidate, secret in zip(CANDIDATES, SECRETS, strict=True):
        yield (candidate * secret if node == 0 else candidate), 1


class Eavesdrops(dog_mpi.Algorithm):
    """DOG, in which node 1 notes what node 0 has sent. It sees only its own row of the mixed models."""

    notes = None

    def learn(self, gradient, step):
        own = self.gossip.send(self.models)[1].copy()
        self.gossip.mix(self.models)
        Eavesdrops.notes.append((2 * self.models[1] - own, self.models[1].copy()))
        self.models -= step * gradient


def attack(epsilon):
    Eavesdrops.notes = []
    keys = {"nodes": 2, "algorithm": Eavesdrops, "data.stream": samples, "step.size": STEP, "loss.l2": 0}
    with tempfile.TemporaryDirectory() as folder:
        dog_mpi.run(keys | {"privacy": {"epsilon": epsilon, "delta": DELTA}}, out=folder, progress=False)
    theirs, mixed = np.array(Eavesdrops.notes).swapaxes(0, 1)
    recovered, truth = theirs[1:] - mixed[:-1], (CANDIDATES * SECRETS[:, None])[:-1]
    cosines = (recovered * truth).sum(axis=1) / np.linalg.norm(recovered, axis=1) / np.linalg.norm(truth, axis=1)
    return Findings(cosines.mean(), (cosines > 0).mean())


def best_guess(epsilon):
    """The most that any test can get right against this noise."""
    return stats.norm.cdf(1 / (2 * gaussian_deviation(epsilon, DELTA)))


def guaranteed(epsilon):
    """The most that (epsilon, delta) allows."""
    return (np.exp(epsilon) + DELTA) / (1 + np.exp(epsilon))


if __name__ == "__main__":
    print("none", attack(None))
    for epsilon in (8, 4, 1, 0.5):
        print(epsilon, attack(epsilon), f"best {best_guess(epsilon):.3f}, allowed {guaranteed(epsilon):.4f}")
