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
from dog_mpi.engine.conclusion import conclude
from dog_mpi.engine.evaluation import Regrets, measure_regret, no_regret
from dog_mpi.engine.run import Run
from dog_mpi.engine.stopping import Signals, Timetable
from dog_mpi.engine.watchdog import Position, watching
from dog_mpi.errors import DivergedError, InputError, JobError, StoppedError
from dog_mpi.progress import Progress

if TYPE_CHECKING:
    from dog_mpi.engine.folder import RunFolder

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
    _folder: "RunFolder | None" = None

    def execute(self) -> Ending:
        with ExitStack() as cleanup:
            cleanup.callback(lambda: self._folder.release() if self._folder else None)
            config, path = self.team.from_root(self._claim)
            limit = config.checkpoint.stall_seconds
            cleanup.enter_context(watching(path, self.team.rank, self.team.size, limit, self._position, self.on_stall))
            try:
                ending = self._carry_out(self._set_up(config, path))
            except JobError as error:
                if error.speaker is not None:  # Otherwise an exchange may be under way, and the job will abort.
                    self._hang_up()
                    if self._folder and isinstance(error, InputError | DivergedError):
                        self._folder.abandon()
                raise
            self._hang_up()
            return ending

    def _hang_up(self) -> None:
        if self._run:
            self._run.wiring.gossip.close()

    def _claim(self) -> tuple[Config, Path]:
        from dog_mpi.engine.folder import RunFolder

        config = settle_nodes(self.configure(), self.team.size)
        self._folder = RunFolder(self.out, self.resume)
        self._folder.claim(config)
        return config, self._folder.path

    def _set_up(self, config: Config, path: Path) -> Run:
        def check_shared() -> None:
            if not (path / results.CONFIG).exists():
                raise InputError(
                    f"rank {self.team.rank} cannot see {path}; --out must be on storage that all ranks share"
                )

        def record() -> None:
            assert self._folder and run.layout
            marks = {"data": run.source.fingerprint, "graph": run.layout.fingerprint, "step size": run.steps.size}
            self._folder.record(run.config, marks)

        self.team.on_all(check_shared)
        self._run = run = Run(self.team, config, path)
        self.team.on_root(record)
        if self.resume:
            run.restore()
        return run

    def _position(self) -> Position:
        run = self._run
        if run is None or not run.is_looping:
            return Position(self.team.operations, None, [])
        neighbours = sorted({rank for links in run.seat.turns for rank in links.sources})
        return Position(self.team.operations, run.loop.round, neighbours, self.team.stopwatch.is_waiting)

    def _carry_out(self, run: Run) -> Ending:
        team, shown = self.team, self.show_progress and self.team.is_root
        timetable = Timetable(run.config.checkpoint, self.began, self.signals, run.folder, team.is_root)
        team.line_up()
        ready = time.time()
        finished = run.play(timetable, shown)
        played = time.time()
        if run.loop.done == run.resumed_at:
            timetable.deadline = math.inf  # Only the comparators are left; stopping again would gain nothing.
        regrets: Regrets | None = no_regret("the run has not ended")
        try:
            if finished:
                regrets = self._regret(run, timetable, shown)
        except StoppedError:
            finished, regrets = False, no_regret("all rounds are done, and only the comparators are left to fit")
            run.save()
        seconds = {"startup": ready - self.began, "loop": run.curve["seconds"], "regret": time.time() - played}
        return Ending(run.folder, finished, conclude(run, finished, regrets, seconds, self.began))

    def _regret(self, run: Run, timetable: Timetable, shown: bool) -> Regrets | None:
        if self.team.largest(timetable.wants_checkpoint(FINAL_CHECKPOINT_SHARE)):
            run.save()
        passes = itertools.count()
        with self.team.counting("evaluation"), Progress("fitting comparators", None, "passes", shown=shown) as progress:

            def before_pass() -> None:
                if timetable.wants_stop():
                    raise StoppedError
                progress.update(next(passes))

            return measure_regret(self.team, run.masked, run.config, run.problem(run.loop.done), run.curve, before_pass)


def settle_nodes(config: Config, ranks: int) -> Config:
    """The resolved config, with its number of nodes."""
    from dog_mpi.config.resolve import resolve
    from dog_mpi.data.shards import read_manifest

    config = resolve(config)
    if config.nodes is None:
        is_split = config.data.source == "shards"
        config = replace(config, nodes=read_manifest(Path(config.data.paths[0])).nodes if is_split else ranks)
    if config.nodes is not None and config.nodes < ranks:
        raise InputError(f"nodes={config.nodes} is fewer than the {ranks} ranks; every rank must host a node")
    return config
