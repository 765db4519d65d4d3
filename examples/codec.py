"""Codecs of your own: mpirun -n 4 python -m dog_mpi algorithm=choco gossip.codec=examples/codec.py:Sign"""

import numpy as np

import dog_mpi


class Sign(dog_mpi.Codec):
    """The signs, and their mean size. A row of 10 numbers takes 4 + 2 bytes."""

    def encode(self, rows):
        return np.abs(rows).mean(axis=1).astype(np.float32), rows >= 0

    def decode(self, scales, signs):
        return np.copysign(scales[:, None], signs - np.float32(0.5))


class RandomK(dog_mpi.Codec):
    """A few entries, chosen at random, and their places."""

    def __init__(self, keep=2):
        self.keep = keep

    def encode(self, rows):
        places = self.context.uniform(self.width).argsort(axis=1)[:, : self.keep]
        return places.astype(np.min_scalar_type(self.width)), np.take_along_axis(rows, places, 1).astype(np.float32)

    def decode(self, places, values):
        rows = np.zeros((len(places), self.width))
        np.put_along_axis(rows, places, values, axis=1)
        return rows
