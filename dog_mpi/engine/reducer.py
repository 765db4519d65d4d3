"""Losses go to rank 0 a block of rounds at a time, and the ranks agree on what to do next, without blocking."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team

MAX_ROWS = 10_000
LARGEST_LOSS = 1e280  # Sums of larger ones could overflow unseen.
NEVER = np.iinfo(np.int64).max


def row_stride(rounds: int | None) -> int:
    return math.ceil((rounds or 1) / MAX_ROWS)


class Curve:
    """Rank 0's running totals: at every `stride`-th round, at most MAX_ROWS of them, and at the latest round."""

    COLUMNS = ("round", "total_loss", "samples", "loss", "seconds", "report_bytes", "evaluation_bytes")

    def __init__(self, stride: int) -> None:
        self.stride = stride
        self.latest = np.zeros(len(self.COLUMNS))
        self._rows = np.empty((MAX_ROWS, len(self.COLUMNS)))
        self._count = 0

    def __getitem__(self, column: str) -> float:
        return float(self.latest[self.COLUMNS.index(column)])

    def extend(self, report: Array, seconds: float, *ledger_bytes: int) -> None:
        """Within a block, time is spread evenly over the rounds."""
        done, count = int(self["round"]), report.shape[1]
        while (done + count) // self.stride > MAX_ROWS:
            self.stride, self._count = 2 * self.stride, self._count // 2
            self._rows[: self._count] = self._rows[1 : 2 * self._count : 2].copy()
        chosen = np.append(np.arange(-(done + 1) % self.stride, count, self.stride), count - 1)
        rows = np.empty((len(chosen), len(self.COLUMNS)))
        rows[:, 0] = done + 1 + chosen
        rows[:, 1:3] = self.latest[1:3] + np.cumsum(report, axis=1)[:, chosen].T
        rows[:, 3] = report[0, chosen] / np.maximum(report[1, chosen], 1)
        rows[:, 4] = self["seconds"] + seconds * (chosen + 1) / count
        rows[:, 5:] = ledger_bytes
        self._rows[self._count : self._count + len(rows) - 1] = rows[:-1]
        self._count, self.latest = self._count + len(rows) - 1, rows[-1]

    def table(self) -> dict[str, Array]:
        rows = self._rows[: self._count]
        if self["round"] % self.stride:
            rows = np.vstack([rows[: MAX_ROWS - 1], self.latest])
        return dict(zip(self.COLUMNS, rows.T, strict=True))

    def state(self) -> dict[str, Array]:
        return {
            "curve.rows": self._rows[: self._count],
            "curve.latest": self.latest,
            "curve.stride": np.array(self.stride),
        }

    def restore(self, state: Any) -> None:
        self._count, self.latest, self.stride = (
            len(state["curve.rows"]),
            state["curve.latest"],
            int(state["curve.stride"]),
        )
        self._rows[: self._count] = state["curve.rows"]


class Verdict(NamedTuple):
    stop: bool = False
    checkpoint: bool = False
    diverged_in: int = NEVER

    def merged(self, other: "Verdict") -> "Verdict":
        return Verdict(
            self.stop or other.stop, self.checkpoint or other.checkpoint, min(self.diverged_in, other.diverged_in)
        )


def first_diverged_round(report: Array, models: Array, last_round: int) -> int:
    if not (fine := np.abs(report[0]) < LARGEST_LOSS).all():
        return last_round - len(fine) + 1 + int(fine.argmin())
    return NEVER if np.isfinite(models).all() else last_round


class Reducer:
    """`post` a block's losses and wishes, and `collect` the outcome a block later, when it has long arrived."""

    def __init__(self, team: Team, curve: Curve) -> None:
        self._team, self._curve = team, curve
        self._pending: tuple[Array, Array, float, list[Any]] | None = None
        self._last_post = time.perf_counter()

    def post(self, report: Array, wish: Verdict) -> None:
        wishes, now = np.array([wish.stop, wish.checkpoint, -wish.diverged_in]), time.perf_counter()
        with self._team.counting("reports"):
            requests = [self._team.begin_sum(report), self._team.begin_largest(wishes)]
        self._pending, self._last_post = (report, wishes, now - self._last_post, requests), now

    def collect(self) -> Verdict:
        if self._pending is None:
            return Verdict()
        (report, wishes, seconds, requests), self._pending = self._pending, None
        for request in requests:
            self._team.finish(request, patiently=False)
        verdict = Verdict(bool(wishes[0]), bool(wishes[1]), -int(wishes[2]))
        if self._team.is_root and verdict.diverged_in == NEVER:
            ledger = self._team.ledger
            self._curve.extend(report, seconds, ledger.bytes_for("reports"), ledger.bytes_for("evaluation"))
        return verdict
