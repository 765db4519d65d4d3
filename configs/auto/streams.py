"""The paper's synthetic stream, for what the built-in source does not offer: flipped labels, and the softmax loss."""

import numpy as np


def paper(node, seed, beta, flip_odd_nodes=False, rounds=2000, features=10):
    random = np.random.default_rng([seed, node])
    labels = random.choice([-1, 1], rounds)
    adversarial = np.sin(node + 1) + random.uniform(-0.5, 0.5, (rounds, features))
    stochastic = random.normal((labels + 0.5 * np.sin(np.arange(1, rounds + 1)))[:, None], 1, (rounds, features))
    sign = -1 if flip_odd_nodes and node % 2 else 1
    yield from zip(beta * adversarial + (1 - beta) * stochastic, (sign * labels).tolist(), strict=True)
