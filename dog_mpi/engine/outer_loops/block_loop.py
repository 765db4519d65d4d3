"""Plays a run block by block. Between blocks, the ranks report to rank 0, and agree to go on, checkpoint or stop."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from dog_mpi.comm.profilers import profiling
from dog_mpi.comm.sums.reducer import NEVER, Decision, Reducer
from dog_mpi.engine.outer_loops.chunk_loop import ChunkLoop
from dog_mpi.engine.outer_loops.snapshots import Snapshots
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.supervision.stopping import Timetable
from dog_mpi.errors import on_every_rank
from dog_mpi.support.plugins import is_plugin
from dog_mpi.support.progress import Progress

BLOCK_VALUES = 1 << 24  # A block is at most about this much work for a rank, so that a stop comes soon.
SHORT_BLOCK_ROUNDS = 256  # The most for the user's own code, whose rounds may be slow.


class BlockLoop:
    def __init__(self, run: Run, recorders: list[Recorder]) -> None:
        self._run, self._team, self._stream, self._recorders = run, run.team, run.dataset.stream, recorders
        self._chunks = ChunkLoop(run, recorders)
        self.is_playing = False  # For the watchdog.

    def _block_rounds(self) -> int:
        """The same on every rank and in every repeat, since it shapes the sums of the losses."""
        config, ranks = self._run.config, self._team.size
        samples = math.ceil(config.nodes / ranks) * math.ceil(self._stream.batch / self._run.family.cheap_batch)
        work = samples * self._run.loop.models.values_per_sample * config.gossip.steps
        is_users = any(is_plugin(name) for part, name in config.code_names.items() if part != "stream")
        usual = max(1, min(BLOCK_VALUES // work, max(SHORT_BLOCK_ROUNDS, 0 if is_users else 8192 // ranks)))
        chosen = config.output.block_rounds or self._stream.usual_block_rounds or usual
        return min(chosen, *(recorder.longest_block for recorder in self._recorders))

    def play(self, snapshots: Snapshots, timetable: Timetable, shown: bool) -> bool:
        """Play the remaining rounds. Returns False if the run stopped early, with a checkpoint."""
        run, reducer, length, stopped = self._run, Reducer(self._team), self._block_rounds(), False
        with Progress("learning", run.config.rounds, "rounds", shown=shown, done=run.done) as progress, self._timed():
            while not stopped and (until := self._block_end(length)) > run.done:
                decision = self._play_block(until, reducer, timetable)
                self._refuse_failure(decision)
                run.check_shared_state()
                if decision.stop or decision.checkpoint:
                    self.is_playing = False  # A slow disk is no stall.
                    with run.stopwatch.all_ranks_pause("checkpoint"):
                        snapshots.save()
                    timetable.note_checkpoint()
                    self.is_playing = True
                stopped = decision.stop and until != run.config.rounds
                if shown:
                    progress.update(until, ", ".join(filter(None, (one.progress() for one in self._recorders))))
            self._refuse_failure(self._collect(reducer))
        return not stopped

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """The loop begins on all ranks at one moment, for the stopwatch and for outside profilers."""
        run, team = self._run, self._team
        # A rank that is inside MPI can neither give up a shared core, nor find out that a user's algorithm is stuck.
        waits_in_mpi = not (team.oversubscribed or is_plugin(run.config.algorithm.name))
        team.line_up()
        self.is_playing, team.clock.waits_in_mpi = True, waits_in_mpi
        run.stopwatch.switch("bookkeeping")
        try:
            with profiling(True):
                yield
        finally:
            run.stopwatch.switch(None)
            self.is_playing = team.clock.waits_in_mpi = False

    def _block_end(self, length: int) -> int:
        run, team, done = self._run, self._team, self._run.done
        until = min(done + length, run.config.rounds or NEVER)
        if not self._stream.is_open_ended:
            return until

        def available() -> int:
            with run.stopwatch.timing("data"):
                return self._stream.available(done, until - done)

        with team.counting("reports"), run.stopwatch.timing("waiting"):
            return done + team.largest(team.on_all(available))

    def _play_block(self, until: int, reducer: Reducer, timetable: Timetable) -> Decision:
        """Returns what the ranks decided a block ago and, if that calls for action, now too."""
        run, recorders = self._run, self._recorders
        for recorder in recorders:
            recorder.begin_block(run.done, until - run.done)
        self._chunks.play_until(until)
        are_finite = run.loop.models.are_finite(run.honest.rows)
        diverged_in = min(NEVER if are_finite else until, *(one.diverged_in() for one in recorders))
        wish = Decision(timetable.wants_stop(), timetable.wants_checkpoint(), diverged_in)
        decision = self._collect(reducer)
        for recorder in recorders:
            recorder.end_block(reducer)
        reducer.post_wish(wish, run.loop.channels.signature())
        if decision != Decision() or self._stream.is_open_ended:  # No sum may be under way when such a stream fails.
            decision = decision.merged(self._collect(reducer))
        return decision

    def _collect(self, reducer: Reducer) -> Decision:
        with self._run.stopwatch.timing("waiting"):  # For the ranks that are a block behind.
            reducer.wait()
        return reducer.collect()

    def _refuse_failure(self, decision: Decision) -> None:
        run, round = self._run, decision.diverged_in
        if decision.out_of_step:
            run.loop.channels.refuse("lockstep")  # Some exchange will never end, so the job must be aborted.
        if round != NEVER:
            when = f"{'by' if run.config.shields_samples else 'in'} round {round}"
            raise on_every_rank(run.divergence(f"a model or its loss stopped being finite {when}", round))
