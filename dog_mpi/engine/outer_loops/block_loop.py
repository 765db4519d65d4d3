"""Plays a run's rounds block by block, and checkpoints between blocks."""

import math
import time
from operator import methodcaller
from zlib import crc32

import numpy as np

from dog_mpi import results
from dog_mpi.comm.sums.reducer import NEVER, Decision, Reducer
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Checkpoints, Snapshot
from dog_mpi.engine.storage.migration import upgraded
from dog_mpi.engine.supervision.stopping import Timetable
from dog_mpi.errors import ContractError, DivergedError, on_every_rank
from dog_mpi.support.plugins import is_plugin
from dog_mpi.support.progress import Progress

BLOCK_VALUES = 1 << 24  # A block is at most about this much work for a rank, so that a stop comes soon.
SHORT_BLOCK_ROUNDS = 256  # The most for the user's own code, whose rounds may be slow.
LIVE_BLOCK_ROUNDS = 32
SPARSE_ROW_VALUES = 512  # About what a sparse sample costs.


class Rounds:
    def __init__(self, run: Run) -> None:
        self._run, self._team = run, run.team
        self.checkpoints = Checkpoints(run.team, run.folder, run.hosting.nodes)
        self.resumed_at = self._saved_at = 0
        self.earlier_rounds = run.loop.clock.round
        self.is_looping = False
        self.notes: list[str] = []

    @property
    def done(self) -> int:
        return self._run.feeder.done

    @property
    def has_checkpoint(self) -> bool:
        return self._saved_at > 0

    def _block_rounds(self) -> int:
        """The same on every rank and in every repeat, since it shapes the sums of the losses."""
        run, config, ranks = self._run, self._run.config, self._team.size
        width = SPARSE_ROW_VALUES if run.loop.has_scaled_models else run.loop.models.shape[1]
        work = math.ceil((config.nodes or 1) / ranks) * width * run.source.stream.batch * config.gossip.steps
        is_users = is_plugin(config.algorithm.name) or is_plugin(config.loss.name)
        usual = max(1, min(BLOCK_VALUES // work, max(SHORT_BLOCK_ROUNDS, 0 if is_users else 8192 // ranks)))
        chosen = config.output.block_rounds or (LIVE_BLOCK_ROUNDS if config.data.source == "python" else usual)
        return min(chosen, *(recorder.longest_block for recorder in run.recorders))

    def play(self, timetable: Timetable, shown: bool) -> bool:
        """Play the remaining rounds. Returns False if the run stopped early, with a checkpoint."""
        run, reducer, length = self._run, Reducer(self._team), self._block_rounds()
        self.is_looping, stopped = True, False
        with Progress("learning", run.config.rounds, "rounds", shown=shown, done=self.done) as progress:
            while not stopped and (until := self._block_end(length)) > self.done:
                decision = self._play_block(until, reducer, timetable)
                self._refuse_failure(decision)
                if decision.stop or decision.checkpoint:
                    self.save()
                    timetable.note_checkpoint()
                stopped = decision.stop and until != run.config.rounds
                if shown:
                    loss = run.losses.average
                    progress.update(until, "" if math.isnan(loss) else f"average loss {loss:.4f}")
            self._refuse_failure(reducer.collect())
        self.is_looping = False
        return not stopped

    def _block_end(self, length: int) -> int:
        run, done = self._run, self.done
        until = min(done + length, run.config.rounds or NEVER)
        if run.config.data.source != "python":
            return until
        began = time.perf_counter()
        with self._team.counting("reports"):  # Only streams of unknown length need this global step.
            available = self._team.largest(self._team.on_all(lambda: run.source.stream.available(done, until - done)))
        run.timing.data_seconds += time.perf_counter() - began
        return done + available

    def _play_block(self, until: int, reducer: Reducer, timetable: Timetable) -> Decision:
        """Returns what the ranks decided a block ago and, if that calls for action, now too."""
        run, loop = self._run, self._run.loop
        for recorder in run.recorders:
            recorder.begin_block(self.done, until - self.done)
        run.feeder.play_until(until)
        are_finite = np.isfinite(loop.scorer.squares if loop.has_scaled_models else loop.models).all()
        diverged_in = min(run.losses.first_diverged_round(), NEVER if are_finite else until)
        wish, began = Decision(timetable.wants_stop(), timetable.wants_checkpoint(), diverged_in), time.perf_counter()
        decision = reducer.collect()
        for recorder in run.recorders:
            recorder.end_block(reducer)
        reducer.post_wish(wish, loop.channels.signature())
        if decision != Decision() or run.config.data.source == "python":  # A stream may fail in any block.
            decision = decision.merged(reducer.collect())
        run.timing.report_seconds += time.perf_counter() - began
        return decision

    def _refuse_failure(self, decision: Decision) -> None:
        run, round = self._run, decision.diverged_in
        if decision.out_of_step:
            run.loop.channels.refuse("lockstep")  # Some exchange will never end, so the job must be aborted.
        if round != NEVER:
            step = run.steps.between(self.earlier_rounds + round - 1, self.earlier_rounds + round)[0]
            advice = f", at step size {step:g}; lower step.size" if run.loop.chosen.kind.uses_step else ""
            codec = "; float16 also overflows at 65,504" if run.config.gossip.codec == "float16" else ""
            raise on_every_rank(
                DivergedError(f"a model or its loss stopped being finite in round {round}{advice}{codec}")
            )

    def loop_state(self) -> dict[str, np.ndarray]:
        """All ranks call it together."""
        state, owner = self._team.on_all(self._run.loop.save), self._run.loop.chosen.kind.__name__
        numbers = {name: array.item() for name, array in state.items() if not array.ndim}
        if self._team.differs(crc32(repr(numbers).encode()) << 1):
            rule = "a number in its state must be the same on all ranks; for one at each node, use an array"
            raise on_every_rank(ContractError(f"{owner} breaks a rule: {rule}"))
        return state

    def save(self) -> None:
        run = self._run
        if self._saved_at == self.done:
            return
        self.is_looping, was_looping = False, self.is_looping  # A slow disk is no stall.
        snapshot = Snapshot(self.done, self.loop_state())
        if (checksums := run.source.stream.checksums()) is not None:
            snapshot.nodes["stream.checksums"] = checksums
        for recorder in run.recorders:
            recorder.flush()
        self._team.on_all(lambda: [*map(methodcaller("save", snapshot), run.recorders)])
        self.checkpoints.save(snapshot, run.layout and run.layout.owners)
        self._saved_at, self.is_looping = self.done, was_looping

    def load(self) -> Snapshot:
        """The checkpoint to go on from. Nothing is changed yet."""
        run, snapshot = self._run, self.checkpoints.restore()
        if snapshot.round and (
            absent := [name for name in run.loop.state.names if f"algorithm.{name}" not in snapshot.nodes]
        ):
            self.notes.append(f"the checkpoint did not hold the algorithm's {absent[0]}, so the run began again")
            return Snapshot()
        return upgraded(snapshot, self._team, run.config, run.loop, run.layout)

    def restore(self, snapshot: Snapshot) -> None:
        run = self._run
        self._team.on_all(lambda: run.source.stream.seek(snapshot.round, snapshot.nodes.get("stream.checksums")))
        self._team.on_all(lambda: [*map(methodcaller("restore", snapshot), run.recorders)])
        if snapshot.round:
            run.loop.restore(snapshot.nodes)
        run.loop.seek(self.earlier_rounds + snapshot.round)
        run.feeder.done = self.resumed_at = self._saved_at = snapshot.round
        self._team.on_root(lambda: results.forget_after(run.folder, snapshot.round))
