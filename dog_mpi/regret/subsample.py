"""A share of the rounds, from which Newton's method gets its start."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array, Matrix
from dog_mpi.data.streams.base import TILE_VALUES, Stream

STRETCHES = 8  # In so many places at least, since the best model of the first rounds may be far from the whole's.


class PaddedSamples(NamedTuple):
    """Some nodes' samples, of which any may be padding: (nodes, samples, ...) or (nodes, rounds, samples, ...)."""

    features: Matrix
    labels: Array
    real: Array


def subsample(stream: Stream, rounds: int, thinning: int, term_size: int) -> Iterator[Iterator[PaddedSamples]]:
    """Like `Stream.groups`, for about one round in `thinning`, in evenly spread stretches of a dense stream."""
    taken, in_tile = max(1, rounds // thinning), max(1, TILE_VALUES // (stream.width * stream.batch))
    length = max(1, min(taken // STRETCHES, in_tile))
    count, joined = taken // length, in_tile // length
    firsts = [(2 * place + 1) * (rounds - length) // (2 * count) for place in range(count)]
    size = max(1, TILE_VALUES // max(min(count, joined) * length * stream.batch * stream.width, term_size))

    def group(rows: slice) -> Iterator[PaddedSamples]:
        for at in range(0, count, joined):
            tiles = [stream.read_rounds(first, length, rows) for first in firsts[at : at + joined]]
            parts = zip(*((tile.features, tile.labels, tile.real) for tile in tiles), strict=True)
            yield PaddedSamples(*(np.concatenate(part, axis=1) for part in parts))

    return map(group, stream.node_groups([range(first, first + length) for first in firsts], size))
