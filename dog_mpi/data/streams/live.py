"""Samples from the user's own Python function."""

import copy
import inspect
import math
import struct
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any
from zlib import crc32

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.plugins import PluginKind, function
from dog_mpi.config.schema import Data
from dog_mpi.data.columns.labels import LabelReader
from dog_mpi.data.columns.timeline import label_delay
from dog_mpi.data.rows.checks import finite_row
from dog_mpi.data.samples import Samples, Unlabelled, bounds_of_flagged, even_bounds, places_in_bounds
from dog_mpi.data.streams.base import Stream
from dog_mpi.errors import InputError
from dog_mpi.support.user_code.watch import reads_for_node

Sample = tuple[Array, float]  # The label is NaN where it is not known.
LONGEST_FIRST_SILENCE = 1000  # How far to look for a first sample, which shows the number of features.
SKIPPED_AT_ONCE = 1024
STREAM = PluginKind("data.stream", function("the node's number"))


class _Cursor:
    """One node's iterator, with what was drawn ahead, and the checksum of what was taken. None is no sample."""

    def __init__(self, samples: Iterator[Sample | None], position: int = 0, checksum: int = 0) -> None:
        self.samples, self.position, self.checksum = samples, position, checksum
        self.ahead: deque[Sample | None] = deque()
        self.drawn = position  # Unlike the position, it stops where the iterator ends.

    def fill(self, count: int) -> int:
        waiting = len(self.ahead)
        self.ahead.extend(islice(self.samples, max(0, count - waiting)))
        self.drawn += len(self.ahead) - waiting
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
        self.batch, self._function, self._labels = options.batch, STREAM.find(name), labels
        parameters = inspect.signature(self._function).parameters
        given = {name: value for name, value in (context | {"start": 0}).items() if name in parameters}
        self._arguments = STREAM.options(self._function, name, given | options.options, 1)
        self._sites = [int(site) if site.isdecimal() else site for site in options.sites or []]
        self._takes_start = "start" in parameters
        self._played: list[tuple[int, int]] = []  # In a replay: each node's position and checksum at the end of play.
        self._delay, self.may_lack_labels = label_delay(options), options.keep_unlabelled
        self._cursors = [_Cursor(self._samples(node, 0)) for node in nodes.tolist()]
        # Under late labels, each node's samples that were played and not yet learnt. They stay in memory alone.
        self._awaited = [_Cursor(iter(())) for _ in self._cursors] if self._delay else []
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
        site = self._sites[node] if self._sites else node
        samples = self._function(site, **self._arguments | ({"start": start} if self._takes_start else {}))
        for number, sample in enumerate(samples, start + 1):
            try:
                checked = None if sample is None else self._checked(sample)
            except (TypeError, ValueError) as error:
                raise InputError(f"data.stream, node {node}, sample {number}: {error}") from error
            yield checked

    def _checked(self, sample: Any) -> Sample:
        features, label = sample
        if isinstance(features, Mapping):
            raise ValueError("features must be a sequence of numbers, not a mapping")
        row = finite_row(features, self.width).copy()  # The function may reuse its buffer.
        self.width = len(row)
        return row, math.nan if label is None and self.may_lack_labels else self._labels.target(label)

    def checksums(self) -> Array:
        """Under late labels, there is a column for the samples that were learnt, and one for those that were played."""
        played = np.array([cursor.checksum for cursor in self._cursors])
        return np.column_stack([[cursor.checksum for cursor in self._awaited], played]) if self._delay else played

    def seek(self, done: int, checksums: Array | None) -> None:
        """A checkpoint holds no sample, so the function must give those again whose labels were awaited."""
        if not self._delay or checksums is None:
            self._seek(done, checksums)
            return
        self._seek(learnt := max(done - self._delay, 0), checksums[:, 0])
        for row, (node, cursor) in enumerate(zip(self.nodes.tolist(), self._cursors, strict=True)):
            self._awaited[row] = _Cursor(iter(()), cursor.position, cursor.checksum)
            self._take(row, learnt, (done - learnt) * self.batch)
            if cursor.checksum != checksums[row, 1]:
                raise InputError(
                    f"cannot resume: node {node}'s stream did not repeat its samples from start={learnt * self.batch}, "
                    "whose labels were still awaited; to go on without them, give this run as start_from"
                )

    def _seek(self, done: int, checksums: Array | None) -> None:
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
        again = self._with_cursors(list(self._cursors))
        again._played = [(one.position, one.checksum) for one in self._cursors]
        return again

    def follower(self) -> Stream:
        return self._with_cursors(self._awaited)

    def preview(self, rounds: int) -> Stream:
        self.available(0, rounds)
        return self._with_cursors([_Cursor(iter(list(cursor.ahead))) for cursor in self._cursors])

    def _with_cursors(self, cursors: list[_Cursor]) -> "LiveStream":
        other = copy.copy(self)
        other._cursors, other._awaited = cursors, []
        return other

    def available(self, first: int, count: int) -> int:
        for cursor in self._cursors:
            cursor.fill(count * self.batch)
        rounds = -(-max(cursor.drawn for cursor in self._cursors) // self.batch) + self._delay
        return min(count, max(0, rounds - first))

    def read_rounds(self, first: int, count: int, rows: slice = slice(None)) -> Samples:
        self._taken = taken = [self._take(row, first, count * self.batch) for row in range(len(self.nodes))[rows]]
        samples = [[row for row in own if row and not math.isnan(row[1])] for own in taken]
        counts = np.array(list(map(len, samples)))
        shape = len(taken), max(count, counts.max())
        padded = Samples(np.zeros((*shape, self.width)), np.ones(shape), counts)
        for place, own in enumerate(samples):
            if own:
                padded.features[place, : len(own)], padded.labels[place, : len(own)] = zip(*own, strict=True)
        if counts.sum() < sum(map(len, taken)):
            is_sample = [row is not None and not math.isnan(row[1]) for own in taken for row in own]
            padded.bounds = bounds_of_flagged(self._taken_bounds(count), np.array(is_sample))
        return padded

    def unlabelled(self, first: int, count: int) -> Unlabelled:
        taken = [row for own in self._taken for row in own]
        flags = np.array([row is not None and math.isnan(row[1]) for row in taken], dtype=bool)
        features = np.reshape([row[0] for row in taken if row and math.isnan(row[1])], (-1, self.width))
        is_row = np.array([row is not None for row in taken], dtype=bool)
        return Unlabelled(flags[is_row], *places_in_bounds(self._taken_bounds(count), flags), features)

    def _taken_bounds(self, rounds: int) -> Array:
        return even_bounds(np.array(list(map(len, self._taken))), rounds, self.batch)

    def _take(self, row: int, first: int, count: int) -> list[Sample | None]:
        """Rounds are read in order. In a replay, each pass begins anew, and ends with a look at the checksum."""
        if self._played and not first:
            self._cursors[row] = _Cursor(self._samples(int(self.nodes[row]), 0))
        cursor = self._cursors[row]
        taken = cursor.take(count)
        if self._awaited:
            self._awaited[row].ahead.extend(taken)
        if (
            self._played
            and (len(taken) < count or cursor.position >= self._played[row][0])
            and cursor.checksum != self._played[row][1]
        ):
            self.changed_node = int(self.nodes[row])
        return taken
