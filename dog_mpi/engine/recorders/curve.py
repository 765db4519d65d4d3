"""A table with a row for each round, which thins itself evenly."""

import math

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.engine.storage.checkpoints import Snapshot

MAX_ROWS = 10_000


def row_stride(rounds: int | None) -> int:
    return math.ceil((rounds or 1) / MAX_ROWS)


class Curve:
    """Rank 0's values at every `stride`-th round, at most MAX_ROWS of them, and at the latest round."""

    def __init__(self, name: str, columns: tuple[str, ...], stride: int) -> None:
        self._name, self.columns, self.stride = name, ("round", *columns), stride
        self.latest = np.zeros(len(self.columns))
        self._rows = np.empty((MAX_ROWS, len(self.columns)))
        self._count = 0

    def __getitem__(self, column: str) -> float:
        return float(self.latest[self.columns.index(column)])

    def extend(self, count: int, **values: Array | float) -> None:
        """Append so many rounds, given each column's values in them."""
        done = int(self["round"])
        while (done + count) // self.stride > MAX_ROWS:
            self.stride, self._count = 2 * self.stride, self._count // 2
            self._rows[: self._count] = self._rows[1 : 2 * self._count : 2].copy()
        chosen = np.append(np.arange(-(done + 1) % self.stride, count, self.stride), count - 1)
        rows = np.empty((len(chosen), len(self.columns)))
        rows[:, 0] = done + 1 + chosen
        for place, name in enumerate(self.columns[1:], 1):
            rows[:, place] = column[chosen] if isinstance(column := values[name], np.ndarray) else column
        self._rows[self._count : self._count + len(rows) - 1] = rows[:-1]
        self._count, self.latest = self._count + len(rows) - 1, rows[-1]

    def table(self) -> dict[str, Array]:
        rows = self._rows[: self._count]
        if self["round"] % self.stride:
            rows = np.vstack([rows[: MAX_ROWS - 1], self.latest])
        return dict(zip(self.columns, rows.T, strict=True))

    def save(self, snapshot: Snapshot) -> None:
        parts = {"rows": self._rows[: self._count], "latest": self.latest, "stride": np.array(self.stride)}
        snapshot.root.update({f"{self._name}.{part}": array for part, array in parts.items()})

    def restore(self, snapshot: Snapshot) -> None:
        if snapshot.root:
            rows, self.latest, stride = (snapshot.root[f"{self._name}.{part}"] for part in ("rows", "latest", "stride"))
            self._count, self.stride = len(rows), int(stride)
            self._rows[: self._count] = rows
