"""Mistakes of a script that show only while it trains."""

import warnings

from dog_mpi.engine.own_loop.run import OwnRun
from dog_mpi.errors import JobError

USUAL_WAIT_SECONDS = 60
CAUSES = (
    "one may be stuck, or may wait in a collective call of the script's own, before which all ranks must take the "
    "same number of steps"
)
SAME_DATA = (
    "all nodes had the same first gradient, so they seem to learn from the same samples; "
    "choose each node's samples by node.rank"
)
SWAPPED = (
    "the script has changed the parameters since its last step, and this rank gossips them while others still train; "
    "swap in other weights only within mean_model, or after the block"
)
NO_ROUND = (
    "the parameters have changed, but the nodes never talked, since optimizer.step() was not called in the block; "
    "a step by hand, or one that a CUDA graph replays, makes no round"
)


def check_wait(limit: float | None, seconds: float) -> None:
    if limit and seconds > limit:
        raise JobError(f"this rank has waited {limit:g} s (checkpoint.stall_seconds) for the others; {CAUSES}")
    if USUAL_WAIT_SECONDS < seconds < USUAL_WAIT_SECONDS + 1:  # Python shows a warning once.
        warnings.warn(f"this rank has waited a minute for the others; unless they are busy, {CAUSES}", stacklevel=1)


class SameDataCheck:
    """A script that was written for one process gives every rank the same samples, unless it is told otherwise."""

    def __init__(self, run: OwnRun) -> None:
        self._run, self._is_due = run, run.talks
        self._checksum: int | None = None

    def look(self) -> None:
        """After a step."""
        if self._is_due and self._checksum is None:
            self._checksum = self._run.family.gradient_checksum()

    def compare(self) -> None:
        """All ranks call it together."""
        team, was_due, self._is_due = self._run.team, self._is_due, False
        if was_due and not team.differs((self._checksum or team.rank) << 1) and team.is_root:
            self._run.loop.notes.append(SAME_DATA)
            warnings.warn(SAME_DATA, stacklevel=1)


class SwapCheck:
    """It only warns, since the change may be part of the training, as a clamp is."""

    def __init__(self, run: OwnRun) -> None:
        self._family, self._talks = run.family, run.talks
        self.look()

    def look(self) -> None:
        """After a round, and after a state is loaded."""
        self._glimpse = self._family.glimpse() if self._talks else b""

    def compare(self, warning: str) -> None:
        if self._glimpse and self._glimpse != self._family.glimpse():
            warnings.warn(warning, stacklevel=1)
