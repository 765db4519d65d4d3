"""Plays a round around each step of the user's optimizer, and shows the rounds to the recorders block by block."""

import warnings
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from dog_mpi.comm.own_loop.meetings import Meetings
from dog_mpi.comm.sums.reducer import Decision, Reducer
from dog_mpi.data.samples import Samples
from dog_mpi.engine.own_loop.checks import NO_ROUND, SWAPPED, SameDataCheck, SwapCheck, check_wait
from dog_mpi.engine.own_loop.handover import KeptStep, UndoneStep
from dog_mpi.engine.own_loop.records import Records
from dog_mpi.engine.own_loop.run import OwnRun
from dog_mpi.engine.recorders import OF_OWN_LOOPS
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.errors import InputError, on_every_rank

Purpose = Literal["calls mean_model", "calls state_dict", "calls load_state_dict", "leaves the block"]
PURPOSES: tuple[Purpose, ...] = get_args(Purpose)

BLOCK_ROUNDS = 256
USUAL_IDLE_ROUNDS = 100
ANSWER_NANOSECONDS = 10**8
NOTHING = np.empty((1, 0))
NO_SAMPLES = Samples(NOTHING, NOTHING, np.zeros(1, dtype=np.int64))


class Rounds:
    """All ranks make it together."""

    def __init__(self, run: OwnRun) -> None:
        self._run, self._team, self._clock, self._stopwatch = run, run.team, run.team.clock, run.stopwatch
        self.handover = (KeptStep if run.keeps_step else UndoneStep)(run)
        self.records = Records(run)
        for kind in OF_OWN_LOOPS:
            run.team.on_all(partial(kind.check, run))
        self._recorders = [one for kind in OF_OWN_LOOPS if (one := kind.for_run(run))]
        self.recorders: list[Recorder[Any]] = [self.records, *self._recorders]
        self._reducer, self._meetings, self._lockstep = Reducer(run.team), Meetings(run.team), self._clock.on_waiting
        self._clock.on_waiting = self._on_waiting
        self._length, self._met_at = run.config.output.block_rounds or BLOCK_ROUNDS, 0
        self._same_data, self._swaps, self._answered_at = SameDataCheck(run), SwapCheck(run), 0
        self.begin_block()

    def _on_waiting(self, seconds: float) -> None:
        self._meetings.answer()
        if self._lockstep:
            self._lockstep(seconds)
        check_wait(self._run.config.checkpoint.stall_seconds, seconds)

    def begin(self) -> None:
        self._chunk = Chunk(self._clock.round, 1, NO_SAMPLES, NOTHING, NOTHING, NOTHING, NOTHING)
        for recorder in self._recorders:
            recorder.before(self._chunk)
        self._stopwatch.switch("computing")
        with np.errstate(all="ignore"):
            self.handover.begin()

    def end(self) -> None:
        self._same_data.look()
        with np.errstate(all="ignore"):
            self.handover.end()
        self._swaps.look()
        if (now := self._clock.now()) > self._answered_at + ANSWER_NANOSECONDS:  # A silent rank may never wait.
            self._answered_at = now
            self._meetings.answer()
        self._stopwatch.switch("data")
        for recorder in self._recorders:
            recorder.after(self._chunk)
        if self._clock.round == self._first + self._length:
            with self._stopwatch.timing("bookkeeping"):
                self._end_block()
                self.begin_block()

    def go_on_from_state(self) -> None:
        """All ranks call it together, once the module and the clock are as a checkpoint has them."""
        self.handover.note_model()
        self._swaps.look()
        self.begin_block()

    def begin_block(self) -> None:
        """All ranks call it together."""
        self._first = self._clock.round
        for recorder in self.recorders:
            recorder.begin_block(self._first, self._length)

    def _end_block(self) -> None:
        self._collect()
        self._same_data.compare()
        for recorder in self.recorders:
            recorder.end_block(self._reducer)
        self._reducer.post_wish(Decision(), self._run.loop.channels.signature())

    def _collect(self) -> None:
        with self._stopwatch.timing("waiting"):
            self._reducer.wait()
        if self._reducer.collect().out_of_step:
            self._run.loop.channels.refuse("lockstep")

    def meet(self, purpose: Purpose) -> None:
        """Returns once all ranks are here, after the same round, and the recorders have been told of all rounds."""
        if self._clock.is_in_round:  # A forward pass has had no step.
            self.end()
        idle = partial(self._play_idle, purpose, self._clock.round)
        with self._stopwatch.timing("waiting"), self._team.counting("reports"):
            purposes = sorted({*self._meetings.hold(PURPOSES.index(purpose), idle)})
        with self._stopwatch.timing("bookkeeping"):
            if self._clock.round > self._first:
                self._end_block()
                self.begin_block()
            self._collect()
        self._met_at = self._clock.round
        if purpose == "leaves the block" and not self._met_at:
            self._swaps.compare(NO_ROUND)
        if len(purposes) > 1:
            both = " where another ".join(PURPOSES[one] for one in purposes)
            raise on_every_rank(InputError(f"one rank {both}; all ranks must do each of these, and in the same order"))

    def _play_idle(self, purpose: Purpose, came_at: int) -> None:
        self._swaps.compare(SWAPPED)
        if self._clock.round - came_at == max(came_at - self._met_at, USUAL_IDLE_ROUNDS):
            warnings.warn(
                f"rank {self._team.rank} {purpose} after round {came_at:,}, but others go on training, so it only "
                "gossips until they do the same",
                stacklevel=1,
            )
        self.begin()
        self.end()
        self._stopwatch.switch("waiting")
