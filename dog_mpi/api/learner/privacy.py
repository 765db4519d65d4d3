"""What differential privacy asks of a Learner besides noise: no sample may stop it, since its neighbours would see."""

import warnings
from collections.abc import Callable, Hashable

import numpy as np

from dog_mpi.api.learner.checks import DivergenceWatch
from dog_mpi.comm.team import Team
from dog_mpi.data.rows.features import PrivateFeatureRow
from dog_mpi.engine.round.round_loop import RoundLoop, Timer
from dog_mpi.errors import InputError


class LearnerPrivacy:
    def __init__(self, team: Team) -> None:
        self._rank, self._has_peers = team.rank, team.size > 1

    def feature_row(self, width: int, names: list[Hashable]) -> PrivateFeatureRow:
        return PrivateFeatureRow(width, names, self._has_peers)

    def excuses(self, error: Exception, outcome: str) -> bool:
        """A faulty sample only warns. An InputError is the program's fault, whatever the sample."""
        if isinstance(error, InputError):
            return False
        warnings.warn(f"a sample on rank {self._rank} {outcome}: {error}", stacklevel=3)
        return True

    def player(self, loop: RoundLoop, watch: DivergenceWatch) -> Callable[[list[float], Timer], None]:
        """In the place of `loop.play`. The noisy model decides whether it has diverged, since the loss has no noise."""

        def play(steps: list[float], timer: Timer) -> None:
            with np.errstate(all="ignore"):
                loop.play(steps, timer)
            if not loop.models.are_finite():
                raise watch.error()

        return play
