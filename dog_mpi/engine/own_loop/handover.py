"""Hands the step that the user's optimizer has taken to the algorithm, and the algorithm's model back to the module.

If the optimizer has moved the parameters from x to x - u, the algorithm learns from the gradient u with a step of 1.
"""

import numpy as np

from dog_mpi.engine.own_loop.run import OwnRun
from dog_mpi.engine.round.own_changes import objection_to_changes
from dog_mpi.errors import InputError
from dog_mpi.kernels import TAKEN, take_back


class KeptStep:
    """For an algorithm that would only subtract u again. It needs no copy of x, and `local` changes no bit."""

    def __init__(self, run: OwnRun) -> None:
        self._loop, self._family, self._timer = run.loop, run.family, run.stopwatch.rounds.record
        self._statistics, self._every = run.loop.buffers[0], run.loop.channels.talks_every
        self._is_always_needed = run.loop.domain or run.config.faults.node_downtime

    def _needs_row(self, round: int) -> bool:
        """The first round reads it anyway, so that a module that no longer fits it is refused early."""
        return bool(self._is_always_needed or round == 1 or (self._every and round % self._every == 0))

    def begin(self) -> None:
        if self._needs_row(self._loop.clock.round + 1):
            self._family.read(self._statistics)
        self._loop.begin_round(self._timer)

    def end(self) -> None:
        if needs_row := self._needs_row(self._loop.clock.round):
            self._family.read(self._statistics)
        self._loop.end_round(TAKEN)
        if needs_row:
            self._family.write(self._statistics)

    def note_model(self) -> None:
        """After a node has been given another model between rounds."""


class UndoneStep:
    """For any other algorithm: it gets x back, and u written out."""

    def __init__(self, run: OwnRun) -> None:
        self._loop, self._family, self._timer = run.loop, run.family, run.stopwatch.rounds.record
        self._statistics, self._row = run.loop.buffers[0], run.family.row
        self._before = np.empty_like(self._row)
        self._objection = objection_to_changes(run.loop.chosen, None)
        self.note_model()

    def begin(self) -> None:
        self._family.read(self._statistics)
        if self._objection and not np.array_equal(self._row.view(np.uint8), self._before.view(np.uint8)):
            raise InputError(f"the script has changed a parameter between two steps, {self._objection}")
        self._loop.begin_round(self._timer)
        self._family.write()  # `share` may change the model.
        self._before[:] = self._row

    def end(self) -> None:
        self._family.read(self._statistics)
        take_back(self._row, self._before)
        self._loop.end_round(self._before)
        self._family.write(self._statistics)
        self.note_model()

    def note_model(self) -> None:
        if self._objection:
            self._family.read(self._statistics)  # A narrow type has rounded it.
            self._before[:] = self._row
