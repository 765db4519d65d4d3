import math
from typing import Annotated

import numpy as np

from dog_mpi import Algorithm, Gossip, Gradient, Option, takes_factored_gradient
from dog_mpi.kernels import add_outer_products, descend, multiply_by_edges, squared_norms

Iterations = Annotated[int, Option("the exchanges in a round", at_least=1)]


class PowerGossip(Algorithm):
    """PowerGossip (Vogels, Karimireddy and Jaggi, 2020): an edge mixes a rank-1 part of each layer's difference.

    After the step, and with D = X[j] - X[i] for each layer as a matrix, exchanges take turns:

        both ends send X q,   p = D q,   X[i] += W[i,j] p q',  and p is normalised
        both ends send X' p,  q = D' p,  X[i] += W[i,j] p q',  and q is normalised

    Try: python -m dog_mpi nodes=16 algorithm.name=power-gossip model.name=mlp
    """

    uses_edges, needs_graph = True, "symmetric"
    state, edge_state = ("models", "exchanges"), ("vectors",)
    sound_with = frozenset({"changing graph", "skipped rounds", "link failure", "domain", "privacy"})

    def __init__(self, models: np.ndarray, gossip: Gossip, iterations: Iterations = 1) -> None:
        super().__init__(models, gossip)
        self.iterations, self.exchanges, self.edges = iterations, 0, self.context.edges
        shapes = [shape for shape in self.context.layer_shapes if all(shape)]
        sizes = np.array([(one[0], math.prod(one[1:])) if one[1:] else (1, math.prod(one)) for one in shapes])
        self.vectors = np.empty((len(self.edges), sizes.sum()))
        vectors, layers = _split(self.vectors, sizes.ravel()), _split(models, sizes.prod(axis=1))
        # Both ends must hold the same vectors, so both take the higher node's product less the lower's.
        self.signs, self.turns = np.sign(self.edges.neighbours - self.edges.nodes), []
        for turn in (False, True):
            sides = [turn or len(shape) < 2 for shape in shapes]  # A vector is one row, so X' p is all of it.
            given, found = ([vectors[2 * k + (side ^ flip)] for k, side in enumerate(sides)] for flip in (1, 0))
            widths = np.array([vector.shape[1] for vector in found])
            message = np.zeros((len(self.edges), widths.sum()))
            parts = list(zip(layers, sides, given, found, _split(message, widths), strict=True))
            self.turns.append((gossip.open_edges(widths.sum()), message, parts))
        self.vectors[:] = self.edges.normal(self.vectors.shape[1])  # Last, since opening a channel checks the memory.
        for vector in vectors:
            vector /= np.sqrt(squared_norms(vector))[:, None]

    @takes_factored_gradient
    def learn(self, gradient: Gradient, step: float) -> None:
        descend(self.models, gradient, step)
        for _ in range(self.iterations * self.gossip.talks):
            channel, message, parts = self.turns[self.exchanges // self.edges.turns % 2]
            for layer, transposed, given, _, product in parts:
                multiply_by_edges(product, layer, given, self.edges.starts, transposed)
            sent = channel.send(message)
            weights = channel.receive(message)[:, None]
            message -= sent
            for layer, transposed, given, found, difference in parts:
                p, q = (given, weights * difference) if transposed else (weights * difference, given)
                add_outer_products(layer, p, q, self.edges.starts)
                norms = (self.signs * np.sqrt(squared_norms(difference)))[:, None]
                np.divide(difference, norms, out=found, where=bool(norms.all()) or norms != 0)  # A mask is slow.
            self.exchanges += 1


def _split(rows: np.ndarray, widths: np.ndarray) -> list[np.ndarray]:
    return np.hsplit(rows, widths.cumsum()[:-1])
