"""The methods that send each neighbour its own message, edge by edge. s[name][i, j] is what node i keeps of node j."""

import math

import numpy as np

from dog_mpi.kernels.threefry import Purpose, uniforms


def relay_sum(s, g, eta, W):
    s["x"] = s["x"] - eta * g
    if not W.talks:
        return
    n, edges = len(g), np.argwhere(W.arrivals(True))
    own = np.column_stack([s["x"], np.ones(n)])
    before, heard = s.get("heard", np.zeros((n, *own.shape))), np.zeros((n, *own.shape))
    for j, i in edges:
        heard[j, i] = W.decoded(own[i] + np.delete(before[i], j, axis=0).sum(axis=0))
    sums, counts = np.hsplit(own + heard.sum(axis=1), [-1])
    s.update(x=(sums + (n - counts) * W.first) / n, heard=heard)


def first_vectors(i, j, sizes):
    """Each layer's p and q."""
    count = 2 * np.sum(sizes)
    draws = uniforms(0, Purpose.EDGE, min(i, j), max(i, j) << 32, np.arange(count)).T.ravel()[:count]
    normal = np.sqrt(-2 * np.log(draws[::2])) * np.cos(2 * np.pi * draws[1::2])
    vectors = [one / np.linalg.norm(one) for one in np.split(normal, np.cumsum(sizes)[:-1])]
    return [vectors[first : first + 2] for first in range(0, len(vectors), 2)]


def power_gossip(s, g, eta, W, iterations=1):
    """An edge's vectors are kept once, on the wire: no edge of a node that is down is used."""
    s["x"] = s["x"] - eta * g
    sizes = [(shape[0], math.prod(shape[1:])) if len(shape) > 1 else (1, math.prod(shape)) for shape in W.shapes]
    ends, kept = np.cumsum([0, *map(math.prod, sizes)]), vars(W).setdefault("vectors", {})
    for _ in range(iterations * W.talks):
        is_second, x = W.exchanges // len(W.matrices) % 2, s["x"].copy()
        weights = W.arrivals(True)
        for i, j in np.argwhere(np.triu(weights)):
            for layer, pair in enumerate(kept.setdefault((i, j), first_vectors(int(i), int(j), sizes))):
                place = slice(*ends[layer : layer + 2])
                low, high = (s["x"][node, place].reshape(sizes[layer]) for node in (i, j))
                p, q = pair
                if side := int(is_second or len(W.shapes[layer]) < 2):
                    found = q = W.decoded(high.T @ p) - W.decoded(low.T @ p)
                else:
                    found = p = W.decoded(high @ q) - W.decoded(low @ q)
                x[i, place] += weights[i, j] * np.outer(p, q).ravel()
                x[j, place] -= weights[i, j] * np.outer(p, q).ravel()
                if found.any():
                    pair[side] = found / np.linalg.norm(found)
        s["x"] = x
