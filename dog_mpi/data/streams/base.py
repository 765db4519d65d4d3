"""What every stream provides."""

from collections.abc import Iterator

from dog_mpi.arrays import Array
from dog_mpi.data.samples import Samples, SparseSamples, Tile, Unlabelled

TILE_VALUES = 1 << 17  # A megabyte, which stays in cache.
BURST_FACTOR = 4  # More than so many times the usual number of samples are a burst.
NARROW = 128  # Up to this width, tiles are always dense.


class Stream:
    """The samples of the nodes that one rank hosts. Rounds count from 0 here."""

    nodes: Array
    width: int
    batch = 1  # A node's samples in a round. Where rounds differ in size, a usual number that all ranks agree on.
    replayable = True
    can_skip = True  # Whether its rounds can be read in any order.
    is_open_ended = False  # Whether it may end, or fail, in any round.
    usual_block_rounds: int | None = None  # Set where the time that reading takes cannot be foreseen.
    pass_rounds: int | None = None  # Set where the same samples come again after so many rounds.
    has_true_path = False  # Whether `true_path` works.
    has_sparse_tiles = False
    has_sparse_samples = False  # Whether `read_sparse` works.
    may_lack_labels = False  # Whether some rows may have no label, at any rank.
    changed_node: int | None = None  # Of a replay: a node whose samples were not those that were played.

    def read_rounds(self, first: int, count: int, rows: slice = slice(None)) -> Samples:
        """The samples of `count` rounds from `first` on, for the hosted nodes in `rows`."""
        raise NotImplementedError

    def read_chunk(self, first: int, count: int) -> Samples:
        """For the round loop, which also takes packed samples."""
        return self.read_rounds(first, count)

    def tile(self, first: int, count: int, rows: slice) -> Tile:
        """Like `read_rounds`, but sparse data stays sparse."""
        return self.read_rounds(first, count, rows)

    def read_sparse(self, first: int, count: int) -> SparseSamples:
        raise NotImplementedError

    @property
    def largest_round(self) -> int:
        """The most samples that a hosted node has in one round, as far as that is known."""
        return self.batch

    def samples_until(self, rounds: Array) -> Array:
        """(nodes, rounds): how many samples each hosted node has up to each of these rounds. Only files know."""
        raise NotImplementedError

    def preview(self, rounds: int) -> "Stream":
        """One whose first so many rounds can be read before they are played."""
        return self

    def sources(self, first: int, count: int) -> dict[str, Array]:
        """By name, what lets a site find each row of these rounds in its own data. They come node by node."""
        return {}

    def unlabelled(self, first: int, count: int) -> Unlabelled:
        """Of the chunk that was read last. Asked only of one that `may_lack_labels`."""
        raise NotImplementedError

    def follower(self) -> "Stream":
        """A second reader of the same samples, which stays behind this one."""
        return self

    def checksums(self) -> Array | None:
        """Of each node's samples so far, from a source that might give others when asked again."""
        return None

    def seek(self, done: int, checksums: Array | None) -> None:
        """Go on after so many rounds, whose samples had these checksums."""

    def replay(self) -> "Stream":
        """The rounds that were played, for further passes."""
        return self

    def true_path(self, first: int, count: int) -> Array:
        """The best linear model of each of these rounds: (count, width)."""
        raise NotImplementedError

    def cheap_rounds(self, values: int) -> int:
        """How many rounds of every hosted node can be read at once, with room for so many values."""
        return max(1, values // (len(self.nodes) * self.width * self.batch))

    def usual_rounds(self, first: int, count: int) -> int:
        """How many of these rounds, and at least one, have not many more samples than so many usually have."""
        return count

    def node_groups(self, spans: list[range], size: int) -> Iterator[slice]:
        """The hosted nodes in groups of at most this size, whose samples in any of the spans need little padding."""
        return (slice(start, start + size) for start in range(0, len(self.nodes), size))

    def available(self, first: int, count: int) -> int:
        """How many of these rounds the longest hosted stream lasts, with its late labels, if it `is_open_ended`."""
        return count

    def groups(
        self, rounds: int, term_size: int, most_spans: int | None = None
    ) -> Iterator[Iterator[tuple[range, Tile]]]:
        """One pass over the first `rounds`: for each group of nodes, its tiles and their rounds.

        Tiles are cut in the same places on any layout, so a node's sum never depends on it. With `most_spans`, only so
        many stretches of rounds are read, evenly spread.
        """
        samples = 1 << 16 if self.has_sparse_tiles else TILE_VALUES // self.width
        length = max(1, min(rounds, samples // self.batch))
        spans = [range(first, min(first + length, rounds)) for first in range(0, rounds, length)]
        spans = spans[:: -(-len(spans) // most_spans)] if most_spans else spans
        size = 1 if self.has_sparse_tiles else max(1, TILE_VALUES // max(length * self.batch * self.width, term_size))
        for rows in self.node_groups(spans, size):
            yield self._tiles(spans, rows)

    def _tiles(self, spans: list[range], rows: slice) -> Iterator[tuple[range, Tile]]:
        for span in spans:
            tile = self.tile(span.start, len(span), rows)
            yield span, tile
            if tile.bounds is None and not tile.counts.any():
                return
