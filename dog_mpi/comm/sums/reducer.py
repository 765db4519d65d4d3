"""Once a block of rounds, sums go to rank 0 and the ranks agree on what to do next, without blocking."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team

NEVER = np.iinfo(np.int64).max


class Decision(NamedTuple):
    """One rank's wish, or what all ranks' wishes come to."""

    stop: bool = False
    checkpoint: bool = False
    diverged_in: int = NEVER
    out_of_step: bool = False  # The ranks have not made the same exchanges.

    def merged(self, other: "Decision") -> "Decision":
        return Decision(
            self.stop or other.stop,
            self.checkpoint or other.checkpoint,
            min(self.diverged_in, other.diverged_in),
            self.out_of_step or other.out_of_step,
        )


class Reducer:
    """Post a block's sums and wishes, and `collect` the outcome a block later, when it has long arrived."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self._requests: list[Any] = []
        self._sums: list[tuple[Array, Callable[[Array], None]]] = []
        self._wishes: Array | None = None
        self._shortened: list[Array] = []  # Counts of which one row was posted.
        self._counts_vary = False

    def post_sum(self, values: Array, receive: Callable[[Array], None]) -> None:
        """`receive` gets the total, on rank 0. It is not masked."""
        with self._team.counting("reports"):
            self._requests.append(self._team.begin_sum(values))
        self._sums.append((values, receive))

    def post_counts(self, counts: Array, receive: Callable[[Array], None]) -> None:
        """Like `post_sum`, for a row of counts in each round. Most runs count alike in all rounds, and send one row.

        In the first block in which any rank does not, `collect` makes up for the rest, and from then on all rows go.
        """
        if self._counts_vary:
            self.post_sum(counts, receive)
            return
        self._shortened.append(counts)
        first = counts[:1].copy()
        self.post_sum(first, lambda row: receive(counts if self._counts_vary else row.repeat(len(counts), axis=0)))

    def post_wish(self, wish: Decision, signature: int) -> None:
        vary = any((counts != counts[0]).any() for counts in self._shortened)
        self._wishes = np.array([wish.stop, wish.checkpoint, -wish.diverged_in, signature, -signature, vary])
        with self._team.counting("reports"):
            self._requests.append(self._team.begin_largest(self._wishes))

    def wait(self) -> None:
        while self._requests:
            self._team.finish(self._requests.pop(0), patiently=False)

    def collect(self) -> Decision:
        """After `wait`."""
        if self._wishes is None:
            return Decision()
        stop, checkpoint, diverged, largest, smallest, vary = self._wishes.tolist()
        decision = Decision(bool(stop), bool(checkpoint), -diverged, largest != -smallest)
        has_failed = decision.diverged_in != NEVER or decision.out_of_step
        if vary and not has_failed:
            self._counts_vary = True
            with self._team.counting("reports"):
                for counts in self._shortened:
                    self._team.sum_on_root(counts)
        for total, receive in self._sums if self._team.is_root and not has_failed else []:
            receive(total)
        self._sums, self._shortened, self._wishes = [], [], None
        return decision
