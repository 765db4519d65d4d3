"""A stream whose best common model moves along a path of known length.

Features are standard normal. The best model has length 1 and turns on a circle in a fixed plane. Each node's labels
follow a model of its own, which leans out of that plane; the nodes lean in directions that sum to 0.
"""

import math

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data
from dog_mpi.data.samples import Samples
from dog_mpi.data.streams.base import Stream
from dog_mpi.errors import InputError
from dog_mpi.kernels import draw_synthetic
from dog_mpi.kernels.threefry import Purpose, uniforms

LONGEST_MOVE = 2.0  # The circle's diameter.
LONGEST_LABEL_MODEL = 8.0  # Up to here, the quadrature below is exact to about 1e-10.


class DriftStream(Stream):
    has_true_path = True

    def __init__(
        self,
        options: Data,
        nodes: Array,
        seed: int,
        all_nodes: int,
        rounds: int,
        l2: float,
        is_regression: bool,
        first_round: int = 0,
    ) -> None:
        """`first_round` rounds were drawn by the runs that this one goes on from."""
        self.nodes, self.width, self.batch = nodes, options.generated_features, options.batch
        self._seed, self._first_round, self._rounds = seed, first_round, rounds
        self._noise = math.sqrt(options.variance) if is_regression else None
        lean = options.heterogeneity if all_nodes > 1 else 0.0
        if self.width < (least := 4 if lean else 2):
            raise InputError(f"data.source=drift needs data.features of at least {least}")

        self._moves = options.jumps or rounds - 1
        if self._moves >= rounds:
            raise InputError(f"data.jumps={options.jumps} needs more than {rounds} rounds")
        if options.path_length > LONGEST_MOVE * self._moves:
            raise InputError(
                f"data.path_length={options.path_length:g} needs at least "
                f"{math.ceil(options.path_length / LONGEST_MOVE)} moves, since each is at most {LONGEST_MOVE:g} long; "
                f"raise {'data.jumps' if options.jumps else 'rounds'}"
            )
        self._turn = 2 * math.asin(options.path_length / max(self._moves, 1) / LONGEST_MOVE)
        self._start = 2 * math.pi * float(uniforms(seed, Purpose.INDEPENDENT_SAMPLES, np.array(0), 0, 0)[0])

        # The first vectors of the cosine basis: orthonormal, and spread over all the features.
        self._basis = np.cos(np.pi * np.arange(4)[:, None] * (np.arange(self.width) + 0.5) / self.width)
        self._basis *= np.sqrt(np.array([1, 2, 2, 2])[:, None] / self.width)
        self._leans = lean * _on_circle(_spread_angles(nodes, all_nodes), self._basis[2:])
        self._gain = 1 + l2 if is_regression else _logistic_gain(lean, l2)

    def true_path(self, first: int, count: int) -> Array:
        rounds = self._first_round + first + np.arange(count)
        moves_made = rounds if self._moves + 1 == self._rounds else rounds * (self._moves + 1) // self._rounds
        return _on_circle(self._start + self._turn * moves_made, self._basis[:2])

    def read_rounds(self, first: int, count: int, rows: slice = slice(None)) -> Samples:
        nodes, samples = self.nodes[rows], count * self.batch
        normals = self._normals(nodes, (self._first_round + first) * self.batch, samples)
        features, spare = np.ascontiguousarray(normals[..., :-2]), normals[..., -2:]
        models = np.repeat(self.true_path(first, count), self.batch, axis=0) + self._leans[rows, None]
        scores = self._gain * np.multiply(models, features, out=models).sum(axis=-1)
        if self._noise is not None:
            labels = scores + self._noise * spare[..., 0]
        else:
            uniform = np.exp(-(spare[..., 0] ** 2 + spare[..., 1] ** 2) / 2)  # Box and Muller's transform, undone.
            labels = np.where(uniform * (1 + np.exp(-scores)) < 1, 1.0, -1.0)
        return Samples(features, labels, np.full(len(nodes), samples))

    def _normals(self, nodes: Array, first: int, count: int) -> Array:
        """For each sample's features, and two more for its label. The paper's kernel draws them around its signs."""
        normals, signs = np.empty((len(nodes), count, self.width + 2)), np.empty((len(nodes), count))
        centres, drifts = np.zeros(len(nodes)), np.zeros(count)
        draw_synthetic(normals, signs, nodes, centres, drifts, first, self._seed, Purpose.SAMPLES, 0.0, 1.0)
        normals -= signs[..., None]
        return normals


def _on_circle(angles: Array, plane: Array) -> Array:
    return np.cos(angles)[:, None] * plane[0] + np.sin(angles)[:, None] * plane[1]


def _spread_angles(nodes: Array, count: int) -> Array:
    """The corners of a regular polygon, in an order in which neighbouring numbers are far apart."""
    stride = next(step for step in range(round(0.382 * count), 2 * count) if math.gcd(step, count) == 1)
    return 2 * np.pi * (nodes.astype(np.int64) * stride % count) / count


def _logistic_gain(lean: float, l2: float) -> float:
    """The factor g for which labels drawn from the models g (x + lean) make x the best common model.

    With m(r) = E sigmoid'(r z) for standard normal z, Stein's lemma gives the expected gradient at x as
    (m(1) + l2) x - g m(g sqrt(1 + lean^2)) x. Bisection makes that 0.
    """
    points = np.linspace(-9, 9, 601)
    weights = np.exp(-(points**2) / 2) * (points[1] - points[0]) / math.sqrt(2 * math.pi)

    def mean_slope(length: float) -> float:
        return float((weights / (2 + 2 * np.cosh(length * points))).sum())

    stretch, wanted = math.hypot(1, lean), mean_slope(1) + l2
    low, high = 0.0, LONGEST_LABEL_MODEL / stretch
    if (most := high * mean_slope(LONGEST_LABEL_MODEL)) < wanted:
        raise InputError(
            f"with two classes and data.heterogeneity={lean:g}, data.source=drift needs loss.l2 below "
            f"{math.floor(1000 * (most - mean_slope(1))) / 1000}: no labels would make the path the best model"
        )
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if middle * mean_slope(middle * stretch) < wanted else (low, middle)
    return high
