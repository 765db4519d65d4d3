"""DOG on many nodes in one process, vectorised with NumPy and SciPy.

    python vectorised.py ROUNDS WEIGHTS.npz [SAMPLES.npz]

Each round draws its samples, unless a file supplies them. Prints the loop's seconds and the loss.
"""

import sys
import time

import numpy as np
from scipy import sparse, special

FEATURES, BETA, STEP, L2 = 10, 0.1, 0.3, 0.001

rounds, weights = int(sys.argv[1]), sparse.load_npz(sys.argv[2])
given = dict(np.load(sys.argv[3])) if sys.argv[3:] else None
nodes = weights.shape[0]
decayed = (weights - STEP * L2 * sparse.eye_array(nodes)).tocsr()  # The penalty's gradient, folded into the mixing.
random = np.random.default_rng(0)
lowest = BETA * (np.sin(np.arange(1, nodes + 1)) - 0.5)
x, a, u = np.zeros((3, nodes, FEATURES))
total = 0.0
began = time.perf_counter()
for t in range(rounds):
    if given:
        a[:], y = given["features"][:, t], given["labels"][:, t]
    else:
        y = 2.0 * random.integers(2, size=nodes) - 1
        random.standard_normal(out=a)
        random.random(out=u)
        a *= 1 - BETA
        u *= BETA
        a += u
        a += (lowest + (1 - BETA) * (y + 0.5 * np.sin(t + 1)))[:, None]
    margins = y * np.einsum("nj,nj->n", a, x)
    total += np.log1p(np.exp(-np.abs(margins))).sum() + np.maximum(-margins, 0).sum() + L2 / 2 * np.vdot(x, x)
    a *= (STEP * y * special.expit(-margins))[:, None]
    x = decayed @ x
    x += a
print(time.perf_counter() - began, total / rounds / nodes)
