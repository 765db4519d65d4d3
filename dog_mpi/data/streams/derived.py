"""Streams that are made of another one, for passes over the data."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from dog_mpi.arrays import Array, isolating_slices
from dog_mpi.data.samples import Samples, Tile
from dog_mpi.data.streams.base import TILE_VALUES, Stream


class DerivedStream(Stream):
    def __init__(self, source: Stream) -> None:
        self._source, self.nodes, self.width, self.batch = source, source.nodes, source.width, source.batch
        self.replayable, self.can_skip = source.replayable, source.can_skip

    @property
    def changed_node(self) -> int | None:  # type: ignore[override]
        return self._source.changed_node

    @property
    def largest_round(self) -> int:
        return self._source.largest_round


class SomeNodesStream(DerivedStream):
    """A pass leaves out the hosted nodes that are not flagged."""

    def __init__(self, source: Stream, flags: Array) -> None:
        super().__init__(source)
        self._flags, self.has_true_path, self.has_sparse_tiles = flags, source.has_true_path, source.has_sparse_tiles

    def read_rounds(self, first: int, count: int, rows: slice = slice(None)) -> Samples:
        return self._source.read_rounds(first, count, rows)

    def tile(self, first: int, count: int, rows: slice) -> Tile:
        return self._source.tile(first, count, rows)

    def true_path(self, first: int, count: int) -> Array:
        return self._source.true_path(first, count)

    def replay(self) -> Stream:
        return SomeNodesStream(self._source.replay(), self._flags)

    def node_groups(self, spans: list[range], size: int) -> Iterator[slice]:
        for group in self._source.node_groups(spans, size):
            for rows in isolating_slices(~self._flags[group], size):
                if self._flags[group][rows.start]:
                    yield slice(group.start + rows.start, group.start + rows.stop)


class MappedStream(DerivedStream):
    """Its features are mapped to `width` others."""

    def __init__(self, source: Stream, mapping: Callable[[Array], Array], width: int) -> None:
        super().__init__(source)
        self._mapping, self.width = mapping, width

    def read_rounds(self, first: int, count: int, rows: slice = slice(None)) -> Samples:
        samples = self._source.read_rounds(first, count, rows)
        return replace(samples, features=self._mapping(samples.features))

    def replay(self) -> Stream:
        return MappedStream(self._source.replay(), self._mapping, self.width)

    def node_groups(self, spans: list[range], size: int) -> Iterator[slice]:
        """The source's rows may be the wider ones."""
        room = TILE_VALUES // (max(map(len, spans), default=1) * self.batch * self._source.width)
        return self._source.node_groups(spans, max(1, min(size, room)))
