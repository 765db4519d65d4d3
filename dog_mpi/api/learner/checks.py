"""What a Learner watches while it plays: that the ranks mean the same features, and that it has not diverged."""

import math
from zlib import crc32

import numpy as np

from dog_mpi.api.learner.step import LearnerSteps
from dog_mpi.arrays import Array
from dog_mpi.comm.sums.reducer import NEVER
from dog_mpi.comm.team import Team
from dog_mpi.data.rows.features import GIVE_NAMES, FeatureRow
from dog_mpi.errors import DivergedError, InputError, listing, on_every_rank
from dog_mpi.learning.losses import Loss

BLOWN_UP = 1e6  # Far more than a run allows, since this is one sample's loss, and one node's labels.
WATCHED_FROM = 100
FIRST_SAMPLES = 20  # Fewer may not show how large the labels are.


class NameCheck:
    """For names that the ranks find in their rows. A rank may meet its first named row in any round, or never.

    So the ranks compare them in rounds 1, 2, 4, 8 and so on, until all have some.
    """

    def __init__(self, team: Team, row: FeatureRow, is_needed: bool) -> None:
        self._team, self._row = team, row
        self.due = 0 if is_needed else NEVER  # After so many rounds.

    def compare(self) -> None:
        """All ranks call it together."""
        if self.due == NEVER:
            return
        team, names = self._team, self._row.shown_names
        checksum = crc32(repr(names).encode())
        extremes = np.array([checksum, -checksum, 0] if names else [-NEVER, -NEVER, 1])
        team.finish(team.begin_largest(extremes))
        largest, minus_smallest, some_have_none = extremes.tolist()
        self.due = 2 * team.clock.round + 1 if some_have_none else NEVER
        if largest > -minus_smallest:
            self.due = NEVER
            raise on_every_rank(InputError(self._disagreement(names)))

    def _disagreement(self, names: list[str]) -> str:
        named = [(rank, own) for rank, own in enumerate(self._team.broadcast(self._team.gather(names))) if own]
        (first, theirs), (rank, own) = named[0], next(one for one in named if one[1] != named[0][1])
        place = next(place for place, pair in enumerate(zip(theirs, own, strict=True)) if pair[0] != pair[1])
        return (
            f"every rank's rows need the same features in the same order, but from place {place} on rank {first} has "
            f"{listing(theirs[place:])}, and rank {rank} has {listing(own[place:])}; {GIVE_NAMES}"
        )


class DivergenceWatch:
    """Measures a loss by the largest that the zero model has had. It need not see finite ones up to `threshold`."""

    def __init__(self, team: Team, steps: LearnerSteps, loss: Loss, outputs: int) -> None:
        self._clock, self._steps, self._loss, self._no_scores = team.clock, steps, loss, np.zeros((1, 1, outputs))
        self._first: float | None = None
        self._of_zero = self.threshold = 0.0

    def check_loss(self, loss: float, label: float, weight: float, samples: int) -> None:
        if not math.isfinite(loss):
            raise self.error()
        self._first = loss if self._first is None else self._first
        at_zero = self._loss.value(self._no_scores, np.array([[label]])).item()
        self._of_zero = max(self._of_zero, abs(weight * at_zero))
        usual = self._of_zero and max(self._of_zero, self._first)
        self.threshold = WATCHED_FROM * usual
        if samples > FIRST_SAMPLES and 0 < BLOWN_UP * usual < loss:
            raise self.error(f"the loss blew up to {loss:.3g}")

    def finite(self, scores: Array) -> Array:
        """A NaN would pass for a vote for the first class."""
        if not math.isfinite(sum(scores.tolist())):
            raise self.error("the model's score is not finite")
        return scores

    def error(self, what: str = "the model or its loss stopped being finite") -> DivergedError:
        return DivergedError(f"{what} in round {self._clock.round}, at step size {self._steps.present[0]:g}")
