"""Carries out a sweep: groups of ranks take runs off a shared list until none is left."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.comm.startup import Comm
from dog_mpi.comm.sums.agreement import checksum_on_root
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config.schema import CheckpointKeys, as_list
from dog_mpi.data.shards.origin import file_checksum
from dog_mpi.engine.storage.used_files import is_outdated
from dog_mpi.engine.supervision.stopping import STOP_FILE, Signals, Timetable
from dog_mpi.engine.supervision.watchdog import Position, forget_inquiries, watching
from dog_mpi.errors import InputError, JobError
from dog_mpi.experiments.sweep.group import RankGroup
from dog_mpi.experiments.sweep.store import SET_ASIDE, Store, Task
from dog_mpi.support.files import digest, writing
from dog_mpi.support.locks import exclusively
from dog_mpi.support.progress import Progress
from dog_mpi.support.unnamed_files import is_held, is_made_up

if TYPE_CHECKING:
    from dog_mpi.experiments.sweep.grid import Sweep
    from dog_mpi.experiments.sweep.index import IndexRow
    from dog_mpi.experiments.sweep.plan import PointPlan

TABLES_LOCK = ".tables.lock"


class SweepSummary(NamedTuple):
    rows: "list[IndexRow]"
    folders: list[Path]  # Of the tables: one for each sweep.
    timed: list[Path]  # Of those, the sweeps for timing in which a run has finished.
    runs_needed: int
    notes: list[str]


@dataclass
class SweepJob:
    """`read` is called on rank 0 only. Within `planning()` no run is under way, so an interrupt loses nothing."""

    team: Team
    read: "Callable[[], list[Sweep]]"
    out: Path
    part: tuple[int, int] = (0, 1)
    signals: Signals = field(default_factory=Signals)
    on_stall: Callable[[str], None] | None = None
    planning: Callable[[], AbstractContextManager[None]] = nullcontext
    show_progress: bool = True

    def __post_init__(self) -> None:
        self._store = Store(self.out.absolute(), self.part[0])
        self._plans: list[PointPlan] = []
        self._by_folder: dict[Path, list[PointPlan]] = {}
        self._notes: list[str] = []
        self._set_aside_before: set[Path] = set()
        self._runs_needed, self._stopped, self._is_in_group = 0, False, False
        self._has_worked = False  # Every job does something, however near its time limit it starts.

    def execute(self) -> tuple[bool, SweepSummary | None]:
        """Whether this part's runs were all tried and, on rank 0, what came of them."""
        team, store = self.team, self._store
        with ExitStack() as cleanup:
            with self.planning():
                team.on_root(lambda: self._plan(cleanup))
                limits = team.from_root(lambda: self._plans[0].config.checkpoint)
                whole_job = CheckpointKeys(margin_seconds=limits.margin_seconds)  # `wall_seconds` is for each run.
                self._timetable = Timetable(whole_job, time.time(), self.signals, store.root, is_root=True)
                cleanup.enter_context(
                    watching(store.scratch, team.rank, team.size, limits.stall_seconds, self._position, self.on_stall)
                )
                self._checksum_node_files()
                self._find_outdated_runs()
            while self._make_runs("tuning", self._tuning_tasks):
                pass  # With a budget, each batch of candidates decides the next.
            self._make_runs("sweep", self._reported_tasks)
            return not self._stopped, team.on_root(self._tabulate)

    def _plan(self, cleanup: ExitStack) -> None:
        from dog_mpi.experiments.sweep.plan import plan_points

        sweeps, store = self.read(), self._store
        for sweep in sweeps:
            if plans := plan_points(sweep, self.team.size, store, self._notes.append):
                self._by_folder[store.root if len(sweeps) == 1 else store.root / sweep.name] = plans
                self._plans += plans
        if not self._plans:
            raise InputError(f"nothing to run: {self._notes[0]}")
        try:
            self._claim_folder(cleanup)
        except OSError as error:
            raise InputError(f"cannot use {error.filename or store.root} for the results: {error.strerror}") from error

    def _claim_folder(self, cleanup: ExitStack) -> None:
        from tempfile import TemporaryFile

        from dog_mpi.experiments.sweep.table import check_tables_are_ours

        store, root = self._store, self._store.root
        is_new = not any(root.glob(".part-*"))
        if (root / results.CONFIG).exists() or (is_new and (root / STOP_FILE).exists()):
            raise InputError(f"{root} holds other results; choose another --out")
        for folder, plans in self._by_folder.items():
            check_tables_are_ours(folder, plans[0].sweep, plans, root)
        store.scratch.mkdir(parents=True, exist_ok=True)
        for folder in filter(Path.exists, [root, *self._by_folder]):
            try:
                TemporaryFile(dir=folder).close()  # Better now than after hours of runs.
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(folder)) from None
        cleanup.enter_context(exclusively(store.scratch / "lock"))
        (root / STOP_FILE).unlink(missing_ok=True)
        forget_inquiries(store.scratch)
        store.prepare()
        self._set_aside_before = set(root.glob(f"{SET_ASIDE}/*"))

    def _checksum_node_files(self) -> None:
        """Only the rank that hosts a node may open its files, and it shows no checksum of its own."""
        team = self.team
        patterns = [
            (plan, options)
            for plan in self._plans
            for options in (plan.config.data, replace(plan.config.data, path=plan.config.data.test))
            if options.has_node_files
        ]
        wanted = team.broadcast([(options, plan.config.nodes, plan.ranks) for plan, options in patterns])
        for number, (options, nodes, ranks) in enumerate(wanted):
            from dog_mpi.data.shards.node_files import summed_marks

            hosted = np.array_split(np.arange(nodes), ranks)[team.rank].tolist() if team.rank < ranks else []
            own = team.on_all(partial(summed_marks, options, hosted))
            total = checksum_on_root(MaskedSum(team), own)
            if total is not None:
                patterns[number][0].node_file_checksums.append(np.float64(total))

    def _find_outdated_runs(self) -> None:
        """Each rank looks at the files that the plugins used on it, and tells only which runs those outdate."""
        team = self.team
        runs = team.from_root(lambda: [run for run in self._store.ended() if (run / results.USED_FILES).exists()])
        if runs:
            flags = np.array([is_outdated(run, team.rank) for run in runs], dtype=np.int64)
            team.finish(team.begin_largest(flags))
            self._store.outdated = {run.name for run, flag in zip(runs, flags, strict=True) if flag}

    def _own_plans(self) -> "list[PointPlan]":
        return [plan for plan in self._plans if plan.fits][self.part[0] :: self.part[1]]

    def _tuning_tasks(self) -> list[Task]:
        return [task for plan in self._own_plans() for one in plan.search().waiting for task in plan.tuning_tasks(one)]

    def _reported_tasks(self) -> list[Task]:
        searches = [(plan, plan.search()) for plan in self._own_plans()]
        return [task for plan, progress in searches if not progress.waiting for task in plan.reported_tasks(progress)]

    @writing("the sweep's folder")
    def _pending(self, list_tasks: Callable[[], list[Task]]) -> list[Task]:
        self._store.refresh()
        distinct = {task.digest: task for task in list_tasks() if self._store.is_pending(task)}
        # Long runs first, so that no group is left alone with one at the end.
        return sorted(distinct.values(), key=lambda task: -task.config.nodes * (task.config.rounds or 1))

    def _make_runs(self, title: str, list_tasks: Callable[[], list[Task]]) -> bool:
        """Returns whether there were any."""
        if self._stopped:
            return False
        team = self.team
        with self.planning():
            tasks = team.from_root(lambda: self._pending(list_tasks))
        before = self._store.claimed() if team.is_root else 0
        with Progress(title, len(tasks), "runs", shown=self.show_progress and team.is_root and bool(tasks)) as progress:
            for alike in _batches(tasks):
                ranks, exclusive = alike[0].ranks, alike[0].exclusive
                # Sites' files are where the first ranks are, so such runs go one at a time too.
                alone = exclusive or any(task.config.data.has_node_files for task in alike)
                groups = 1 if alone else min(team.size // ranks, len(alike))
                groups = 1 if groups > 1 and self._lacks_a_table(alike) else groups
                with team.subgroup(team.rank // ranks if team.rank < groups * ranks else None) as comm:
                    if comm is not None:
                        with self._in_group():
                            self._work_through(comm, alike, groups > 1, progress, before)
                self._stopped = bool(team.largest(self._stopped))
        self._runs_needed += len(tasks)
        return bool(tasks)

    def _lacks_a_table(self, tasks: list[Task]) -> bool:
        """Whether some rank was not given rank 0's tables in memory, so that it could not lead a group."""
        team, named = self.team, ([*task.config.data.paths, *as_list(task.config.data.test)] for task in tasks)
        if not (tables := sorted({path for paths in named for path in paths if is_made_up(path)})):
            return False
        if team.largest(not all(map(is_held, tables))):  # A pattern is never held, so no site's table is compared.
            return True
        return team.differs(int(digest(team.on_all(lambda: list(map(file_checksum, tables))))[:15], 16))

    @contextmanager
    def _in_group(self) -> Iterator[None]:
        """A group's runs have their own watchdogs. Other groups do not know of its errors, so these abort the job."""
        self._is_in_group = True
        try:
            yield
        except JobError as error:
            error.speaker = None
            raise
        self._is_in_group = False

    def _position(self) -> Position:
        operations = time.monotonic_ns() if self._is_in_group else self.team.operations
        return Position(operations, None, [], "everyone" if self.team.is_waiting else "")

    def _work_through(self, comm: Comm, tasks: list[Task], shared: bool, progress: Progress, before: int) -> None:
        remaining, last_count = iter(tasks), -math.inf

        @writing("the sweep's folder")
        def claim_next() -> Task | None:
            nonlocal last_count
            if self.team.is_root and time.monotonic() - last_count > 0.5:
                last_count = time.monotonic()
                progress.update(self._store.claimed() - before)
            return next(filter(self._store.claim, remaining), None)

        with Team(comm) as team:
            group = RankGroup(comm, team, self._store, shared, self.signals, self.on_stall)
            while True:
                self._stopped = bool(team.largest(self._stopped or (self._has_worked and self._timetable.wants_stop())))
                if self._stopped or (task := team.from_root(claim_next)) is None:
                    break
                self._stopped = not group.carry_out(task)
                self._has_worked = True

    @writing("the sweep's tables")
    def _tabulate(self) -> SweepSummary:
        from dog_mpi.experiments.sweep.table import write_tables

        rows, timed, store = [], [], self._store
        if self._stopped:
            (store.scratch / results.STOPPED).write_text("{}")  # launch/slurm.sh requeues the job on it.
        with exclusively(store.root / TABLES_LOCK, wait=True):  # Or a part could replace a later part's fuller table.
            store.refresh()
            for folder, plans in self._by_folder.items():
                own = write_tables(folder, plans[0].sweep, plans, store).runs
                rows += own
                if plans[0].sweep.is_for_timing and any(row.status == "done" for row in own):
                    timed.append(folder)
        for folder in sorted(set(store.root.glob(f"{SET_ASIDE}/*")) - self._set_aside_before):
            self._notes.append(
                f"a stopped run could not resume, as when a file that your code uses has changed, or a stream is not "
                f"replayable and takes no `start`, so it began again from round 1; what it had is in {folder}"
            )
        return SweepSummary(rows, list(self._by_folder), timed, self._runs_needed, list(dict.fromkeys(self._notes)))


def _batches(tasks: list[Task]) -> list[list[Task]]:
    """The tasks that the same groups of ranks can make.

    Timed runs go repeat by repeat, so that a slow spell of the machine widens the intervals and shifts no one point.
    """
    batches: dict[tuple[int, int, bool], list[Task]] = {}
    for task in tasks:
        batches.setdefault((task.repeat if task.exclusive else 0, task.ranks, task.exclusive), []).append(task)
    return [batches[key] for key in sorted(batches)]
