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

    def post_sum(self, values: Array, receive: Callable[[Array], None]) -> None:
        """`receive` gets the total, on rank 0. It is not masked."""
        with self._team.counting("reports"):
            self._requests.append(self._team.begin_sum(values))
        self._sums.append((values, receive))

    def post_wish(self, wish: Decision, signature: int) -> None:
        self._wishes = np.array([wish.stop, wish.checkpoint, -wish.diverged_in, signature, -signature])
        with self._team.counting("reports"):
            self._requests.append(self._team.begin_largest(self._wishes))

    def wait(self) -> None:
        while self._requests:
            self._team.finish(self._requests.pop(0), patiently=False)

    def collect(self) -> Decision:
        """After `wait`."""
        if self._wishes is None:
            return Decision()
        stop, checkpoint, diverged, largest, smallest = self._wishes.tolist()
        decision = Decision(bool(stop), bool(checkpoint), -diverged, largest != -smallest)
        for total, receive in self._sums if self._team.is_root and decision.diverged_in == NEVER else []:
            receive(total)
        self._sums, self._wishes = [], None
        return decision
