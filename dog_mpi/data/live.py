"""Samples from the user's own Python function."""

import inspect
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data
from dog_mpi.data.labels import LabelReader
from dog_mpi.data.stream import Block, Stream
from dog_mpi.errors import InputError
from dog_mpi.plugins import load_plugin

Sample = tuple[Array, float]


def checked_features(features: Any, width: int | None) -> Array:
    if isinstance(features, Mapping):
        raise ValueError("features must be a sequence of numbers, not a mapping")
    values = np.array(features, dtype=float)  # A copy: the caller may reuse its buffer.
    if values.ndim != 1 or not len(values) or len(values) != (width or len(values)):
        raise ValueError(f"expected a row of {width or 'some'} features, not an array of shape {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"feature {np.flatnonzero(~np.isfinite(values))[0]} is not finite")
    return values


class _Cursor:
    """One node's iterator, with the samples that were drawn ahead."""

    def __init__(self, samples: Iterator[Sample], position: int) -> None:
        self.samples, self.position = samples, position
        self.ahead: deque[Sample] = deque()

    def fill(self, count: int) -> int:
        self.ahead.extend(islice(self.samples, max(0, count - len(self.ahead))))
        return min(count, len(self.ahead))

    def take(self, count: int) -> list[Sample]:
        self.position += count
        return [self.ahead.popleft() for _ in range(self.fill(count))]


class LiveStream(Stream):
    def __init__(self, options: Data, nodes: Array, labels: LabelReader, context: dict[str, int]) -> None:
        """`context` holds the arguments that the function gets only if it names them."""
        assert options.stream is not None
        self.nodes, self.width, self.replayable = nodes, options.features or 0, options.replayable
        self.batch = options.batch
        self._function, self._labels = load_plugin(options.stream, "data.stream"), labels
        try:
            signature = inspect.signature(self._function)
            self._arguments = {
                name: context[name] for name in context if name in signature.parameters
            } | options.options
            self._takes_start = "start" in signature.parameters
            signature.bind(0, **self._arguments, **self._start_argument(0))
        except TypeError as error:
            raise InputError(
                f"data.stream must be a function of the node's number and data.options: {error}"
            ) from error
        self._cursors = [_Cursor(self._samples(node, 0), 0) for node in nodes.tolist()]
        self.first_samples = [cursor.ahead[0] for cursor in self._cursors if cursor.fill(1)]

    def check_replay(self) -> None:
        """A cheap guard for `data.replayable`: a second call must begin with the same sample."""
        for node, cursor in zip(self.nodes.tolist(), self._cursors, strict=True):
            again = next(self._samples(node, 0), None)
            if cursor.ahead and (again is None or not np.array_equal(np.append(*again), np.append(*cursor.ahead[0]))):
                raise InputError(
                    f"data.replayable is true, but node {node}'s stream began differently when called again"
                )

    def _start_argument(self, start: int) -> dict[str, int]:
        return {"start": start} if self._takes_start else {}

    def _samples(self, node: int, start: int) -> Iterator[Sample]:
        if start and not (self._takes_start or self.replayable):
            raise InputError(
                "data.stream cannot go on from a checkpoint, since it may repeat its samples; give the function an "
                "argument `start`, the number of samples already used"
            )
        samples = self._function(node, **self._arguments, **self._start_argument(start))
        for number, sample in enumerate(islice(samples, 0 if self._takes_start else start, None), start + 1):
            try:
                features, label = sample
                checked = checked_features(features, self.width), self._labels.target(label)
            except (TypeError, ValueError) as error:
                raise InputError(f"data.stream, node {node}, sample {number}: {error}") from error
            self.width = len(checked[0])
            yield checked

    def _cursor(self, row: int, first: int) -> _Cursor:
        if self._cursors[row].position != first:
            self._cursors[row] = _Cursor(self._samples(int(self.nodes[row]), first), first)
        return self._cursors[row]

    def available(self, first: int, count: int) -> int:
        rows = range(len(self.nodes))
        return -(-max(self._cursor(row, first * self.batch).fill(count * self.batch) for row in rows) // self.batch)

    def read_rounds(self, first: int, count: int, rows: slice = slice(None)) -> Block:
        first, count = first * self.batch, count * self.batch
        chosen = range(len(self.nodes))[rows]
        shape = len(chosen), count
        block = Block(np.zeros((*shape, self.width)), np.ones(shape), np.zeros(len(chosen), dtype=np.int64))
        for place, row in enumerate(chosen):
            samples = self._cursor(row, first).take(count)
            block.counts[place] = len(samples)
            for index, (features, label) in enumerate(samples):
                block.features[place, index], block.labels[place, index] = features, label
        return block
