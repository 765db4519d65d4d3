"""The paper's stream: a = beta u + (1 - beta) v, where u is uniform around sin(node) and v ~ N(y + sin(round) / 2)."""

import math

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data
from dog_mpi.data.stream import Block, Stream
from dog_mpi.kernels import draw_synthetic
from dog_mpi.kernels.threefry import Purpose


class SyntheticStream(Stream):
    def __init__(self, options: Data, nodes: Array, seed: int, purpose: Purpose = Purpose.SAMPLES) -> None:
        assert options.features is not None
        self.nodes, self.width, self._batch = nodes, options.features, options.batch
        self._centres = np.sin(nodes + 1.0)
        self._parameters = seed, purpose, options.beta, math.sqrt(options.variance)

    def read(self, first: int, count: int, rows: slice = slice(None)) -> Block:
        nodes = self.nodes[rows]
        block = Block(
            np.empty((len(nodes), count, self.width)), np.empty((len(nodes), count)), np.full(len(nodes), count)
        )
        drifts = 0.5 * np.sin(np.arange(first, first + count) // self._batch + 1.0)
        draw_synthetic(block.features, block.labels, nodes, self._centres[rows], drifts, first, *self._parameters)
        return block
