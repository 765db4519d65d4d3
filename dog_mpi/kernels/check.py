"""Compares the compiled kernels with their definitions: a compiler that reorders arithmetic breaks them silently."""

from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from dog_mpi import kernels
from dog_mpi.arrays import Array
from dog_mpi.errors import JobError
from dog_mpi.kernels import definitions

ADVICE = "build them without fast-math flags (CC=gcc will do), or set DOG_MPI_KERNELS=numpy"
LOGISTIC: Any = SimpleNamespace(
    value=lambda scores, labels: np.logaddexp(0, -labels * scores[..., 0]),
    slope=lambda scores, labels: -labels[..., None] / (1 + np.exp(labels[..., None] * scores)),
    quality=lambda scores, labels: labels * scores[..., 0] > 0,
)


@cache
def wrong_kernels() -> list[str]:
    found, expected = _results(kernels), _results(definitions)
    return [name for name in found if not np.allclose(found[name], expected[name], rtol=1e-11, atol=1e-12)]


def check_kernels() -> None:
    if wrong := wrong_kernels():
        raise JobError(f"the compiled kernels give wrong numbers (in {', '.join(wrong)}); {ADVICE}")


def _results(module: ModuleType) -> dict[str, Array]:
    nodes, width = 19, 5  # Enough to fill vector registers, and leave a remainder.
    ids, values = np.arange(nodes), 3 * np.sin(np.arange(2.0 * nodes * width)).reshape(2, nodes, width)
    features, labels = np.empty((nodes, 1, width)), np.empty((nodes, 1))
    module.draw_synthetic(features, labels, ids, np.sin(ids), np.zeros(1), 0, 1, 0, 0.1, 1.0)
    samples = SimpleNamespace(features=values[1][:, None], labels=labels, counts=np.ones_like(ids), bounds=None)
    scorer, outcomes = (
        module.Scorer(values[0] / 9, LOGISTIC, 0.01, 1, 1, None, "logistic", None),
        np.empty((2, 1, nodes)),
    )
    scorer.load(samples, *outcomes, np.empty((nodes, 1, 1)))
    scorer.score(0)
    digits, halves = np.zeros((2, width), dtype=np.int64), np.empty((nodes, 2 * width), dtype=np.uint8)
    module.add_digits(digits, values[0], np.array([1.0, 2.0**-20]), 1e3)
    module.Floats(width, 2).encode(values[0] / 1e4, halves, 1, 0)
    return {"drawing": features, "scoring": np.append(outcomes[0], scorer.gradient), "sums": digits, "codecs": halves}
