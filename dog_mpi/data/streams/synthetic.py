"""The paper's stream: a = beta u + (1 - beta) v, where u is uniform around sin(node) and v ~ N(y + sin(round) / 2)."""

import math

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data
from dog_mpi.data.samples import Samples
from dog_mpi.data.streams.base import Stream
from dog_mpi.kernels import draw_synthetic
from dog_mpi.kernels.threefry import Purpose


class SyntheticStream(Stream):
    def __init__(
        self, options: Data, nodes: Array, seed: int, purpose: Purpose = Purpose.SAMPLES, first_round: int = 0
    ) -> None:
        """`first_round` rounds were drawn by the runs that this one goes on from."""
        self.nodes, self.width, self.batch = nodes, options.generated_features, options.batch
        self._centres, self._first_round = np.sin(nodes + 1.0), first_round
        self._parameters = seed, purpose, options.beta, math.sqrt(options.variance)

    def read_rounds(self, first: int, count: int, rows: slice = slice(None)) -> Samples:
        nodes, done, size = self.nodes[rows], self._first_round + first, count * self.batch
        features, labels = np.empty((len(nodes), size, self.width)), np.empty((len(nodes), size))
        drifts = 0.5 * np.sin(np.arange(done + 1.0, done + count + 1))
        drifts = drifts.repeat(self.batch) if self.batch > 1 else drifts
        draw_synthetic(features, labels, nodes, self._centres[rows], drifts, done * self.batch, *self._parameters)
        return Samples(features, labels, np.full(len(nodes), size))
