"""A table with a row for each round, which thins itself evenly."""

import math

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.engine.storage.checkpoints import Snapshot

MAX_ROWS = 10_000


def row_stride(rounds: int | None) -> int:
    return math.ceil((rounds or 1) / MAX_ROWS)


def counts_up_to(places: Array, counts: Array) -> Array:
    """The running totals at a curve's `next_places`, of whole numbers with a row for each round."""
    return np.add.reduceat(counts, np.concatenate([[0], places[:-1] + 1])).cumsum(axis=0)


class Curve:
    """Rank 0's values at every `stride`-th round, at most MAX_ROWS of them, and at the latest round.

    Beside those, it keeps every `scored_every`-th round, at which the models are scored on held-out rows.
    """

    def __init__(self, name: str, columns: tuple[str, ...], rounds: int | None, scored_every: int | None) -> None:
        self._name, self.columns, self.stride = name, ("round", *columns), row_stride(rounds)
        self.latest = np.zeros(len(self.columns))
        self._rows = np.empty((MAX_ROWS, len(self.columns)))
        self._count = 0
        self._scored_every = scored_every

    def __getitem__(self, column: str) -> float:
        return float(self.latest[self.columns.index(column)])

    def extend(self, count: int, **values: Array | float) -> None:
        """Append so many rounds, given each column's values in them."""
        places = self.next_places(count)
        self.extend_at(
            places, **{name: own[places] if isinstance(own, np.ndarray) else own for name, own in values.items()}
        )

    def next_places(self, count: int) -> Array:
        """Among the next so many rounds, the places of those whose values it needs. The last is always one."""
        done = int(self["round"])
        while (done + count) // self.stride > MAX_ROWS:
            self.stride *= 2
            earlier, self._count = self._rows[: self._count], 0
            self._append(earlier[self._keeps(earlier[:, 0])])
        is_needed = np.zeros(count, dtype=bool)
        for period in filter(None, (self.stride, self._scored_every)):
            is_needed[(-1 - done) % period :: period] = True
        is_needed[-1] = True
        return is_needed.nonzero()[0]

    def extend_at(self, places: Array, **values: Array | float) -> None:
        """Like `extend`, given only the values at `next_places`, which is less work in a long run of short rounds."""
        rows = np.empty((len(places), len(self.columns)))
        rows[:, 0] = self["round"] + 1 + places
        for column, name in enumerate(self.columns[1:], 1):
            rows[:, column] = values[name]
        self._append(rows if self._keeps(rows[-1, 0]) else rows[:-1])
        self.latest = rows[-1]

    def _keeps(self, rounds: Array) -> Array:
        kept = rounds % self.stride == 0
        return kept | (rounds % self._scored_every == 0) if self._scored_every else kept

    def _append(self, rows: Array) -> None:
        if (count := self._count + len(rows)) > len(self._rows):
            self._rows = np.resize(self._rows, (2 * count, len(self.columns)))
        self._rows[self._count : count], self._count = rows, count

    def table(self) -> dict[str, Array]:
        rows = self._rows[: self._count]
        if not self._keeps(self.latest[:1]).all():
            is_full = len(rows) == MAX_ROWS and not self._scored_every
            rows = np.vstack([rows[:-1] if is_full else rows, self.latest])
        return dict(zip(self.columns, rows.T, strict=True))

    def save(self, snapshot: Snapshot) -> None:
        parts = {"rows": self._rows[: self._count], "latest": self.latest, "stride": np.array(self.stride)}
        snapshot.root.update({f"{self._name}.{part}": array for part, array in parts.items()})

    def restore(self, snapshot: Snapshot) -> None:
        if snapshot.root:
            rows, self.latest, stride = (snapshot.root[f"{self._name}.{part}"] for part in ("rows", "latest", "stride"))
            self._count, self.stride = 0, int(stride)
            self._append(rows)
