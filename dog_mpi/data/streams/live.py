"""Samples from the user's own Python function."""

import copy
import inspect
import struct
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any
from zlib import crc32

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.options import checked_options
from dog_mpi.config.schema import Data
from dog_mpi.data.columns.labels import LabelReader
from dog_mpi.data.samples import Samples
from dog_mpi.data.streams.base import Stream
from dog_mpi.errors import InputError
from dog_mpi.support.plugins import load_plugin
from dog_mpi.support.user_code.watch import reads_for_node

Sample = tuple[Array, float]
LONGEST_FIRST_SILENCE = 1000  # How far to look for a first sample, which shows the number of features.
SKIPPED_AT_ONCE = 1024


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
    """One node's iterator, with what was drawn ahead, and the checksum of what was taken. None is no sample."""

    def __init__(self, samples: Iterator[Sample | None], position: int = 0, checksum: int = 0) -> None:
        self.samples, self.position, self.checksum = samples, position, checksum
        self.ahead: deque[Sample | None] = deque()

    def fill(self, count: int) -> int:
        self.ahead.extend(islice(self.samples, max(0, count - len(self.ahead))))
        return min(count, len(self.ahead))

    def take(self, count: int) -> list[Sample | None]:
        self.position += count
        taken = [self.ahead.popleft() for _ in range(self.fill(count))]
        for sample in taken:
            self.checksum = crc32(
                b"-" if sample is None else sample[0].tobytes() + struct.pack("d", sample[1]), self.checksum
            )
        return taken


class LiveStream(Stream):
    can_skip = False
    is_open_ended = True
    usual_block_rounds = 32

    def __init__(self, name: str, options: Data, nodes: Array, labels: LabelReader, context: dict[str, int]) -> None:
        """`name` is the function's. `context` holds the arguments that it gets only if it names them."""
        self.nodes, self.width, self.replayable = nodes, options.features or 0, options.replayable
        self.batch, self._function, self._labels = options.batch, load_plugin(name, "data.stream"), labels
        if not callable(self._function):
            raise InputError(f"data.stream must be a function of the node's number, and {name} is none")
        parameters = inspect.signature(self._function).parameters
        given = {name: value for name, value in (context | {"start": 0}).items() if name in parameters}
        self._arguments = checked_options(self._function, name, "data", given | options.options, 1)
        self._takes_start = "start" in parameters
        self._played: list[tuple[int, int]] = []  # In a replay: each node's position and checksum at the end of play.
        self._cursors = [_Cursor(self._samples(node, 0)) for node in nodes.tolist()]
        self.first_samples = [first for cursor in self._cursors if cursor.fill(1) and (first := cursor.ahead[0])]
        for count in range(2, LONGEST_FIRST_SILENCE):
            if self.width or max(cursor.fill(count) for cursor in self._cursors) < count:
                break

    def check_replay(self) -> None:
        """An early guard for `data.replayable`: a second call must begin with the same sample."""
        for node, cursor in zip(self.nodes.tolist(), self._cursors, strict=True):
            first, again = _Cursor(iter(list(cursor.ahead))), _Cursor(self._samples(node, 0))
            first.take(1), again.take(1)
            if first.checksum != again.checksum:
                raise InputError(
                    f"data.replayable is true, but node {node}'s stream began differently when called again"
                )

    @reads_for_node
    def _samples(self, node: int, start: int) -> Iterator[Sample | None]:
        samples = self._function(node, **self._arguments | ({"start": start} if self._takes_start else {}))
        for number, sample in enumerate(samples, start + 1):
            if sample is None:
                yield None
                continue
            try:
                features, label = sample
                checked = checked_features(features, self.width), self._labels.target(label)
            except (TypeError, ValueError) as error:
                raise InputError(f"data.stream, node {node}, sample {number}: {error}") from error
            self.width = len(checked[0])
            yield checked

    def checksums(self) -> Array:
        return np.array([cursor.checksum for cursor in self._cursors])

    def seek(self, done: int, checksums: Array | None) -> None:
        """A replayable stream is read again from its beginning, so that it is checked, and goes on as it would have."""
        used = done * self.batch
        if used and not (self.replayable or self._takes_start):
            raise InputError(
                "data.stream cannot go on from a checkpoint, since it may repeat its samples; give the function an "
                "argument `start`, the number of samples already used"
            )
        for row, (node, cursor) in enumerate(zip(self.nodes.tolist(), self._cursors, strict=True)):
            if used and not self.replayable:
                self._cursors[row] = _Cursor(
                    self._samples(node, used), used, 0 if checksums is None else checksums[row]
                )
                continue
            while cursor.position < used:
                cursor.take(min(SKIPPED_AT_ONCE, used - cursor.position))
            if checksums is not None and cursor.checksum != checksums[row]:
                raise InputError(
                    f"cannot resume: data.replayable is true, but node {node}'s stream has changed within its first "
                    f"{used:,} samples"
                )

    def replay(self) -> Stream:
        again = copy.copy(self)
        again._played, again._cursors = [(one.position, one.checksum) for one in self._cursors], list(self._cursors)
        return again

    def preview(self, rounds: int) -> Stream:
        self.available(0, rounds)
        ahead = copy.copy(self)
        ahead._cursors = [_Cursor(iter(list(cursor.ahead))) for cursor in self._cursors]
        return ahead

    def available(self, first: int, count: int) -> int:
        return -(-max(cursor.fill(count * self.batch) for cursor in self._cursors) // self.batch)

    def read_rounds(self, first: int, count: int, rows: slice = slice(None)) -> Samples:
        taken = [self._take(row, first, count * self.batch) for row in range(len(self.nodes))[rows]]
        samples = [[sample for sample in own if sample] for own in taken]
        counts = np.array(list(map(len, samples)))
        shape = len(taken), max(count, counts.max())
        padded = Samples(np.zeros((*shape, self.width)), np.ones(shape), counts)
        for place, own in enumerate(samples):
            if own:
                padded.features[place, : len(own)], padded.labels[place, : len(own)] = zip(*own, strict=True)
        if counts.sum() < sum(map(len, taken)):
            so_far = [np.cumsum([0, *(sample is not None for sample in own)]) for own in taken]
            padded.bounds = np.array(
                [own[np.minimum(np.arange(count + 1) * self.batch, len(own) - 1)] for own in so_far]
            )
        return padded

    def _take(self, row: int, first: int, count: int) -> list[Sample | None]:
        """Rounds are read in order. In a replay, each pass begins anew, and ends with a look at the checksum."""
        if self._played and not first:
            self._cursors[row] = _Cursor(self._samples(int(self.nodes[row]), 0))
        cursor = self._cursors[row]
        taken = cursor.take(count)
        if (
            self._played
            and (len(taken) < count or cursor.position >= self._played[row][0])
            and cursor.checksum != self._played[row][1]
        ):
            self.changed_node = int(self.nodes[row])
        return taken
