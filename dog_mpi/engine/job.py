"""The life of a run, from its config to its summary."""

import itertools
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dog_mpi import results
from dog_mpi.comm import startup
from dog_mpi.comm.profilers import profiling
from dog_mpi.comm.team import Team
from dog_mpi.config import Config, ResolvedConfig
from dog_mpi.engine.finish.conclusion import conclude
from dog_mpi.engine.outer_loops.block_loop import BlockLoop
from dog_mpi.engine.outer_loops.snapshots import Snapshots
from dog_mpi.engine.recorders import check_recorders, make_recorders, root_values
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.round.stopwatch import PARTS
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.engine.storage.privacy_account import PrivacyAccount
from dog_mpi.engine.storage.used_files import UsedFiles, recording
from dog_mpi.engine.supervision.stopping import Signals, Timetable
from dog_mpi.engine.supervision.watchdog import Position, watching
from dog_mpi.errors import DivergedError, InputError, JobError, StoppedError
from dog_mpi.regret.objective import Supervisor
from dog_mpi.results.findings import Findings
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
class _FilesAtCheckpoints(Recorder):
    """Stores the files used so far with each checkpoint. The rounds never call it."""

    files: UsedFiles

    def save(self, snapshot: Snapshot) -> None:
        self.files.save()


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
    # As far as the set-up has come:
    _folder: "RunFolder | None" = None  # On rank 0.
    used_files: UsedFiles | None = None  # If the run has plugins.
    _run: Run | None = None
    _recorders: list[Recorder] = field(default_factory=list)
    _blocks: BlockLoop | None = None
    _snapshots: Snapshots | None = None

    def execute(self) -> Ending:
        with profiling(False), ExitStack() as cleanup:
            cleanup.callback(lambda: self._folder.release() if self._folder else None)
            try:
                with self.signals.nothing_to_save():
                    config, path = self.team.from_root(self._claim)
                    limit, team = config.checkpoint.stall_seconds, self.team
                    cleanup.enter_context(watching(path, team.rank, team.size, limit, self._position, self.on_stall))
                    self.used_files = files = cleanup.enter_context(recording(team, config, path))
                    self._run = run = self._assemble(config, path)
                    cleanup.enter_context(startup.one_thread())  # The model may have loaded libraries of its own.
                    self._recorders = team.on_all(lambda: make_recorders(run))
                self._blocks = BlockLoop(run, self._recorders)
                self._snapshots = Snapshots(run, [*self._recorders, *([_FilesAtCheckpoints(files)] if files else [])])
                ending = self._carry_out(run, self._blocks, self._snapshots)
            except (JobError, KeyboardInterrupt) as error:
                self._clear_up_after(error)
                raise
            run.loop.channels.close()
            return ending

    def _clear_up_after(self, error: BaseException) -> None:
        if self._run and self.team.all_raised(error):  # Otherwise an exchange may be under way.
            self._run.loop.channels.close()
        has_nothing_to_keep = not self.resume and not (self._snapshots and self._snapshots.saved_at)
        if has_nothing_to_keep and (isinstance(error, InputError | DivergedError) or self._blocks is None):
            for recorder in self._recorders:
                recorder.discard()
            if self._folder:
                self._folder.abandon()

    def _claim(self) -> tuple[ResolvedConfig, Path]:
        from dog_mpi.config.refusals import refuse_conflicts
        from dog_mpi.engine.setup.job_config import resolve_for_job
        from dog_mpi.engine.storage.run_folder import RunFolder

        config, folder = resolve_for_job(self.configure(), self.team.size), RunFolder(self.out, self.resume)
        refuse_conflicts(config, "runs" if self.resume else "new runs")
        folder.claim(config)
        self._folder = folder
        return config, folder.path

    def _assemble(self, config: ResolvedConfig, path: Path) -> Run:
        def check_shared() -> None:
            if not (path / results.CONFIG).exists():
                raise InputError(
                    f"rank {self.team.rank} cannot see {path}; --out must be on storage that all ranks share"
                )

        self.team.on_all(check_shared)
        return Run(self.team, config, path, self.resume, check_recorders)

    def _position(self) -> Position:
        team, run = self.team, self._run
        waits = "neighbours" if team.clock.is_waiting else "everyone" if team.is_waiting else ""
        if not (run and self._blocks and self._blocks.is_playing):
            return Position(team.operations, None, [], waits)
        neighbours = sorted({rank for links in run.hosting.graphs for rank in links.sources})
        return Position(team.operations, run.done + (not team.clock.is_in_round), neighbours, waits)

    def _carry_out(self, run: Run, blocks: BlockLoop, snapshots: Snapshots) -> Ending:
        team, shown = self.team, self.show_progress and self.team.is_root
        findings = [Findings(notes=self._record_identity(run, snapshots))]
        with_account = self._open_account(run)
        if self.resume:
            snapshots.restore(admit=lambda done: with_account(lambda account: account.check(done)))
        resumed_at = run.done
        with_account(lambda account: account.begin(run.done))
        timetable = Timetable(run.config.checkpoint, self.began, self.signals, run.folder, team.is_root)
        finished = blocks.play(snapshots, timetable, shown)
        played = time.time()
        run.stopwatch.startup_seconds = played - self.began - run.stopwatch.seconds(*PARTS)
        with_account(lambda account: account.end(run.done))
        with_account(lambda account: findings.append(account.findings()))
        if run.done == resumed_at:
            timetable.deadline = math.inf  # Only the evaluation is left; stopping again would gain nothing.
        run.covered = run.coverage.nodes(run.samples, finished)
        for recorder in self._recorders:
            recorder.end_rounds(finished)
        finished = finished and self._evaluate(snapshots, timetable, shown)
        run.stopwatch.evaluation_seconds = time.time() - played
        if self.used_files:
            team.on_all(self.used_files.save)
        summary = conclude(run, self._recorders, snapshots.checkpoints, finished, findings, self.began)
        return Ending(run.folder, finished, summary)

    def _open_account(self, run: Run) -> Callable[[Callable[[PrivacyAccount], None]], None]:
        """Returns what has rank 0 act on the privacy account, which every job of a private run must pass to send."""
        team, config = self.team, run.config
        if (mechanism := run.privacy.mechanism) is None:
            return lambda action: None
        from dog_mpi.engine.setup.start_from.earlier_samples import find_earlier_looks

        earlier = find_earlier_looks(run.opening, run.dataset)
        return partial(team.on_root_with, team.on_root(lambda: PrivacyAccount(run.folder, config, mechanism, earlier)))

    def _record_identity(self, run: Run, snapshots: Snapshots) -> list[str]:
        """All ranks call this together. It refuses a resume after a change, and returns rank 0's notes."""
        files, earlier = self.used_files, run.earlier.fingerprint if run.earlier else None
        files_changed = bool(files and files.compare(run.hosting.nodes))

        def identify() -> dict[str, Any] | None:
            if not (self._folder and run.layout):
                return None
            parts = run.config, run.steps, run.dataset, earlier, run.layout, run.family
            return self._folder.identity(*parts, files_changed)

        identity = self.team.on_root(identify)
        if self.resume:  # Before `record`, so that a refused run still resumes in the release that began it.
            snapshots.open()
        notes = self.team.on_root(lambda: self._folder and identity and self._folder.record(run.config, identity)) or []
        if files:
            files.begin(run.layout.owners if run.layout else None)
        return notes

    def _evaluate(self, snapshots: Snapshots, timetable: Timetable, shown: bool) -> bool:
        """The recorders' work after the last round. Returns False if it was stopped, with a checkpoint."""
        if self.team.largest(timetable.wants_checkpoint(FINAL_CHECKPOINT_SHARE)):
            snapshots.save()
        passes, values = itertools.count(), root_values(self._recorders)
        try:
            with self.team.counting("evaluation"), Progress("fitting comparators", None, "passes", shown=shown) as bar:
                supervisor = Supervisor(timetable.wants_stop, lambda: bar.update(next(passes)))
                for recorder in self._recorders:
                    recorder.evaluate(values, supervisor)
        except StoppedError:
            snapshots.save()
            return False
        return True
