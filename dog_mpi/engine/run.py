"""A run in progress on one rank: its parts, and the blocks of rounds with their checkpoints."""

import math
import time
from pathlib import Path

from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.comm.ledger import Entry
from dog_mpi.comm.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.engine import checkpoint
from dog_mpi.engine.evaluation import independent_problem
from dog_mpi.engine.loop import RoundLoop
from dog_mpi.engine.probes import Probe, Probes
from dog_mpi.engine.reducer import NEVER, Curve, Reducer, Verdict, first_diverged_round, row_stride
from dog_mpi.engine.sources import open_source
from dog_mpi.engine.stopping import Timetable
from dog_mpi.engine.wiring import take_seats, wire
from dog_mpi.errors import DivergedError, InputError, on_every_rank
from dog_mpi.files import writing
from dog_mpi.learning.losses import make_loss
from dog_mpi.learning.steps import Steps, make_steps
from dog_mpi.progress import Progress
from dog_mpi.regret.comparators import check_dynamic
from dog_mpi.regret.objective import Problem

BLOCK_VALUES = 1 << 24  # A block is at most about this much work for a rank, so that a stop comes soon.
LIVE_BLOCK_ROUNDS = 32


class Run:
    def __init__(self, team: Team, config: Config, folder: Path) -> None:
        assert config.nodes is not None
        self.team, self.folder, self.nodes = team, folder, config.nodes
        self.seat, self.layout = take_seats(team, config)
        self.masked = MaskedSum(team)
        self.loss = team.on_all(lambda: make_loss(config.loss))
        self.source = open_source(team, self.masked, config, self.loss, self.seat.nodes)
        self.config = config
        self.config, self.steps = team.on_all(self._settle)
        self.wiring = wire(team, config, self.seat, self.problem(0).parameters)
        rounds = self.config.rounds
        self.curve = Curve(row_stride(rounds))
        self.probes = Probes(self.masked, self.wiring.algorithm.models, self.nodes, self.curve.stride, rounds)
        self.loop = RoundLoop(self.config, self.source.stream, self.loss, self.wiring, self.steps, self.probes)
        self.resumed_at = self._saved_at = 0
        self.notes: list[str] = []
        self.is_looping = False

    def _settle(self) -> tuple[Config, Steps]:
        """The rounds and steps, which depend on the data."""
        config = self.config
        if (most := self.source.rounds) is not None:
            if (config.rounds or most) > most:
                raise InputError(f"rounds={config.rounds}, but the data lasts for {most} rounds on {self.nodes} nodes")
            config = replace(config, rounds=config.rounds or most)
        if any(config.regret.budgets) and self.source.stream.replayable:
            check_dynamic(self.problem(config.rounds or 1))
            if config.regret.independent_draws:
                check_dynamic(independent_problem(config, self.problem(config.rounds or 1)))
        return config, make_steps(config, self.nodes, config.rounds, self.seat.rho)

    def problem(self, rounds: int) -> Problem:
        source, config = self.source, self.config
        return Problem(
            source.stream, self.loss, config.loss.l2, source.labels.outputs, self.nodes, rounds, config.data.batch
        )

    def _block_rounds(self) -> int:
        """The same on every rank and in every repeat, since it shapes the sums of the losses."""
        config = self.config
        if config.output.block_rounds or config.data.source == "python":
            return config.output.block_rounds or LIVE_BLOCK_ROUNDS
        work = math.ceil(self.nodes / self.team.size) * self.loop.models.shape[1] * config.data.batch
        return max(1, min(BLOCK_VALUES // work, max(256, 8192 // self.team.size)))

    def play(self, timetable: Timetable, shown: bool) -> bool:
        """Play the remaining rounds. Returns False if the run stopped early, with a checkpoint."""
        loop, reducer, length = self.loop, Reducer(self.team, self.curve), self._block_rounds()
        self.is_looping, stopped = True, False
        with Progress("learning", self.config.rounds, "rounds", shown=shown, done=loop.done) as progress:
            while (until := self._block_end(length)) > loop.done:
                report = loop.run_until(until)
                self._write_kept_models()
                wish = Verdict(
                    timetable.wants_stop(),
                    timetable.wants_checkpoint(),
                    first_diverged_round(report, loop.models, until),
                )
                began = time.perf_counter()
                verdict = reducer.collect()
                reducer.post(report, wish)
                if verdict != Verdict() or self.config.data.source == "python":  # A stream may fail in any block.
                    verdict = verdict.merged(reducer.collect())
                loop.clock.reports += time.perf_counter() - began
                self._obey(verdict, timetable)
                if stopped := verdict.stop and until != self.config.rounds:
                    break
                if shown and self.curve["samples"]:
                    progress.update(until, f"average loss {self.curve['total_loss'] / self.curve['samples']:.4f}")
            self._refuse_divergence(reducer.collect())
        self.is_looping = False
        return not stopped

    def _block_end(self, length: int) -> int:
        done = self.loop.done
        until = min(done + length, self.config.rounds or NEVER)
        if self.config.data.source != "python":
            return until
        began = time.perf_counter()
        with self.team.counting("reports"):  # Only streams of unknown length need this global step.
            own = self.team.on_all(lambda: self.source.stream.available(done, until - done))
            available = self.team.largest(own)
        self.loop.clock.data += time.perf_counter() - began
        return done + available

    def _obey(self, verdict: Verdict, timetable: Timetable) -> None:
        self._refuse_divergence(verdict)
        if verdict.stop or verdict.checkpoint:
            self.save()
            timetable.note_checkpoint()
        elif self.probes.is_full:
            self.flush_probes()

    def _refuse_divergence(self, verdict: Verdict) -> None:
        if verdict.diverged_in != NEVER:
            round = verdict.diverged_in
            codec = "; float16 also overflows at 65,504" if self.config.gossip.codec == "float16" else ""
            message = f"a model or its loss stopped being finite in round {round}, at step size "
            raise on_every_rank(
                DivergedError(f"{message}{self.steps.between(round - 1, round)[0]:g}; lower step.size{codec}")
            )

    def flush_probes(self) -> None:
        with self.team.counting("evaluation"):
            self.probes.flush()

    @writing("the kept models")
    def _write_kept_models(self) -> None:
        if self.loop.kept_models:
            results.write_history(self.folder, self.team.rank, self.seat.nodes, self.loop.kept_models)
            self.loop.kept_models = {}

    def ledger(self) -> list[Entry]:
        """On rank 0."""
        assert self.layout is not None
        gossip = self.layout.pair_traffic(self.resumed_at, self.loop.done, self.wiring.row_bytes)
        return self.team.ledger.entries(self.team.hosts, gossip)

    def save(self) -> None:
        def root_state() -> checkpoint.RootState:
            assert self.layout is not None
            records = {"probes": self.probes.records, "ledger": self.ledger()}
            return checkpoint.RootState({"owners": self.layout.owners, **self.curve.state()}, records)

        if self._saved_at != self.loop.done:
            self.flush_probes()
            self.is_looping, was_looping = False, self.is_looping  # A slow disk is no stall.
            checkpoint.save(self.team, self.folder, self.loop.done, self.seat.nodes, self.loop.state(), root_state)
            self._saved_at, self.is_looping = self.loop.done, was_looping

    def restore(self) -> None:
        round, root, skipped = checkpoint.restore(self.team, self.folder, self.seat.nodes, self.loop.state())
        self.resumed_at = self._saved_at = round
        self.loop.seek(round)
        self.notes += [f"the checkpoint {name} was damaged or unfinished, and was not used" for name in skipped]
        if root is not None:
            self.curve.restore(root.arrays)
            self.probes.records = [Probe(*record) for record in root.records["probes"]]
            self.team.ledger.earlier = [Entry(*entry) for entry in root.records["ledger"]]
        self.team.on_root(lambda: results.forget_after(self.folder, round))
