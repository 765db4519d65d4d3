"""The life of a run, from its config to its summary."""

import itertools
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.engine.finish.conclusion import conclude
from dog_mpi.engine.outer_loops.block_loop import Rounds
from dog_mpi.engine.recorders.base import Findings
from dog_mpi.engine.recorders.regret import Regrets, measure_regret, no_regret
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.privacy_account import PrivacyAccount
from dog_mpi.engine.supervision.stopping import Signals, Timetable
from dog_mpi.engine.supervision.watchdog import Position, watching
from dog_mpi.errors import DivergedError, InputError, JobError, StoppedError
from dog_mpi.regret.objective import Supervisor
from dog_mpi.support.progress import Progress

if TYPE_CHECKING:
    from dog_mpi.engine.storage.run_folder import RunFolder

# The end of the loop is saved this early in a checkpoint period, since fitting the comparators may take long.
FINAL_CHECKPOINT_SHARE = 0.1


class Ending(NamedTuple):
    folder: Path
    finished: bool  # Otherwise it stopped early, with a checkpoint.
    summary: dict[str, Any] | None  # On rank 0.


@dataclass
class Job:
    """`configure` is called on rank 0 only. `on_stall` must end the job; without it there is no watchdog."""

    team: Team
    configure: Callable[[], Config]
    out: Path | None = None
    resume: bool = False
    show_progress: bool = True
    on_stall: Callable[[str], None] | None = None
    signals: Signals = field(default_factory=Signals)
    began: float = field(default_factory=time.time)
    _run: Run | None = None
    _rounds: Rounds | None = None
    _folder: "RunFolder | None" = None

    def execute(self) -> Ending:
        with ExitStack() as cleanup:
            cleanup.callback(lambda: self._folder.release() if self._folder else None)
            try:
                with self.signals.nothing_to_save():
                    config, path = self.team.from_root(self._claim)
                    limit, team = config.checkpoint.stall_seconds, self.team
                    cleanup.enter_context(watching(path, team.rank, team.size, limit, self._position, self.on_stall))
                    self._run = run = self._set_up(config, path)
                self._rounds = rounds = Rounds(run)
                ending = self._carry_out(run, rounds)
            except (JobError, KeyboardInterrupt) as error:
                self._clear_up_after(error)
                raise
            run.loop.channels.close()
            return ending

    def _clear_up_after(self, error: BaseException) -> None:
        # Unless all ranks raise it together, an exchange may be under way, and the job will abort.
        if self._run and (getattr(error, "speaker", None) is not None or self.team.size == 1):
            self._run.loop.channels.close()
        has_nothing_to_keep = not self.resume and not (self._rounds and self._rounds.has_checkpoint)
        if has_nothing_to_keep and (isinstance(error, InputError | DivergedError) or self._run is None):
            if self._run and self._run.predictions:
                self._run.predictions.discard()
            if self._folder:
                self._folder.abandon()

    def _claim(self) -> tuple[Config, Path]:
        from dog_mpi.engine.storage.run_folder import RunFolder

        config, folder = settle_nodes(self.configure(), self.team.size), RunFolder(self.out, self.resume)
        folder.claim(config)
        self._folder = folder
        return config, folder.path

    def _set_up(self, config: Config, path: Path) -> Run:
        def check_shared() -> None:
            if not (path / results.CONFIG).exists():
                raise InputError(
                    f"rank {self.team.rank} cannot see {path}; --out must be on storage that all ranks share"
                )

        self.team.on_all(check_shared)
        known_rho = self.team.on_root(lambda: self._folder.known_rho() if self._folder else None)
        return Run(self.team, config, path, self.resume, known_rho)

    def _position(self) -> Position:
        team, run, rounds = self.team, self._run, self._rounds
        waits = "neighbours" if team.clock.is_waiting else "everyone" if team.is_waiting else ""
        if run is None or rounds is None or not rounds.is_looping:
            return Position(team.operations, None, [], waits)
        neighbours = sorted({rank for links in run.hosting.graphs for rank in links.sources})
        round = team.clock.round + (not team.clock.is_in_round) - rounds.earlier_rounds
        return Position(team.operations, round, neighbours, waits)

    def _carry_out(self, run: Run, rounds: Rounds) -> Ending:
        team, shown, folder = self.team, self.show_progress and self.team.is_root, self._folder
        sections = [Findings(notes=team.on_root(lambda: folder.record(run) if folder else []) or [])]
        if self.resume:
            rounds.restore(rounds.load())
        account = None
        if run.config.privacy.epsilon is not None:
            account = PrivacyAccount(run.folder, run.config.privacy)
            team.on_root(lambda: account.begin(rounds.done, run.config.rounds))
        timetable = Timetable(run.config.checkpoint, self.began, self.signals, run.folder, team.is_root)
        team.line_up()
        ready = time.time()
        finished = rounds.play(timetable, shown)
        played = time.time()
        if account:
            team.on_root(lambda: account.end(rounds.done))
            sections.append(account.section())
        if rounds.done == rounds.resumed_at:
            timetable.deadline = math.inf  # Only the comparators are left; stopping again would gain nothing.
        regrets: Regrets | None = no_regret("the run has not ended")
        try:
            if finished:
                regrets = self._regret(run, rounds, timetable, shown)
        except StoppedError:
            finished, regrets = False, no_regret("all rounds are done, and only the comparators are left to fit")
            rounds.save()
        seconds = {"startup": ready - self.began, "loop": run.losses.curve["seconds"], "regret": time.time() - played}
        sections.append(Findings({"seconds": seconds}))
        return Ending(run.folder, finished, conclude(run, rounds, finished, regrets, sections, self.began))

    def _regret(self, run: Run, rounds: Rounds, timetable: Timetable, shown: bool) -> Regrets | None:
        if self.team.largest(timetable.wants_checkpoint(FINAL_CHECKPOINT_SHARE)):
            rounds.save()
        passes = itertools.count()
        with self.team.counting("evaluation"), Progress("fitting comparators", None, "passes", shown=shown) as progress:
            supervisor = Supervisor(timetable.wants_stop, lambda: progress.update(next(passes)))
            problem = run.problem(rounds.done)
            return measure_regret(
                self.team, run.masked, run.config, problem, run.losses.curve, run.global_loss, supervisor
            )


def settle_nodes(config: Config, ranks: int) -> Config:
    """The resolved config, with its number of nodes."""
    from dog_mpi.config.resolve import resolve
    from dog_mpi.data.shards.format import read_manifest

    config = resolve(config)
    if config.nodes is None and config.data.source == "shards":
        config = replace(config, nodes=read_manifest(Path(config.data.paths[0])).nodes)
    elif config.nodes is None:
        config = replace(
            config, nodes=results.read_summary(Path(config.start_from))["nodes"] if config.start_from else ranks
        )
    if config.nodes is not None and config.nodes < ranks:
        raise InputError(f"nodes={config.nodes} is fewer than the {ranks} ranks; every rank must host a node")
    return config
