"""How large each hosted node's samples are, once they are scaled."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.samples import Tile

PEAK_SAMPLES = 4
STRETCH_SAMPLES = 20


class SampleSizes(NamedTuple):
    """Each has an entry for each node."""

    counts: Array
    squares: Array  # The sum of its samples' squared lengths.
    label_squares: Array
    # The mean logarithm of the sharpness, over its sharpest samples and over its sharpest stretch of successive ones.
    peak: Array
    stretch: Array


def measure_samples(
    groups: Iterator[Iterator[tuple[range, Tile]]], sharpness: Callable[[Array, Array], Array] | None
) -> SampleSizes:
    """Without `sharpness`, or with too few samples, a peak or a stretch is minus infinity."""
    with np.errstate(all="ignore"):
        return SampleSizes(
            *np.hstack([_of_group([_of_tile(tile, sharpness) for _, tile in tiles]) for tiles in groups])
        )


def _of_tile(tile: Tile, sharpness: Callable[[Array, Array], Array] | None) -> tuple[Array, Array, Array]:
    real = tile.real
    squares, labels = np.where(real, tile.squared_lengths(), 0), np.where(real, np.abs(tile.labels), 0)
    sums = np.array([tile.counts, squares.sum(axis=1), (labels * labels).sum(axis=1)])
    logs = np.full((len(real), PEAK_SAMPLES), -np.inf)
    if sharpness:
        usual_label = np.sqrt(sums[2] / sums[0])[:, None]
        logs = np.hstack([np.where(real, np.log(sharpness(squares, np.maximum(labels, usual_label))), -np.inf), logs])
    stretches = logs[:, : logs.shape[1] // STRETCH_SAMPLES * STRETCH_SAMPLES].reshape(len(real), -1, STRETCH_SAMPLES)
    peaks = np.partition(logs, -PEAK_SAMPLES, axis=1)[:, -PEAK_SAMPLES:].copy()
    return sums, peaks, stretches.mean(axis=2).max(axis=1, initial=-np.inf)


def _of_group(tiles: list[tuple[Array, Array, Array]]) -> Array:
    sums, peaks, stretches = zip(*tiles, strict=True)
    peak = np.sort(np.hstack(peaks), axis=1)[:, -PEAK_SAMPLES:].mean(axis=1)
    return np.vstack([sum(sums), peak, np.max(stretches, axis=0)])
