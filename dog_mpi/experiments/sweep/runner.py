"""Carries out a sweep: groups of ranks take runs off a shared list until none is left."""

import math
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dog_mpi import results
from dog_mpi.comm.masked import MaskedSum
from dog_mpi.comm.startup import Comm
from dog_mpi.comm.team import Team
from dog_mpi.config.schema import CheckpointKeys
from dog_mpi.engine.job import Job
from dog_mpi.engine.stopping import STOP_FILE, Signals, Timetable
from dog_mpi.engine.watchdog import Position, forget_inquiries, watching
from dog_mpi.errors import DivergedError, InputError, JobError
from dog_mpi.experiments.sweep.store import FAILURE, Store, Task
from dog_mpi.files import exclusively, writing
from dog_mpi.progress import Progress

if TYPE_CHECKING:
    from dog_mpi.experiments.sweep.grid import Sweep
    from dog_mpi.experiments.sweep.plan import Cell

TABLES_LOCK = ".tables.lock"
WITHHELD = "the reason may quote a private row, so it is not stored; run this config alone to see it"


class Harvest(NamedTuple):
    """On rank 0."""

    rows: list[dict[str, Any]]
    folders: list[Path]
    ran: int
    notes: list[str]


@dataclass
class SweepJob:
    """`read` is called on rank 0 only."""

    team: Team
    read: "Callable[[], list[Sweep]]"
    out: Path
    part: tuple[int, int] = (0, 1)
    signals: Signals = field(default_factory=Signals)
    on_stall: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        self._store = Store(self.out.absolute(), self.part[0])
        self._sweeps: list[Sweep] = []
        self._cells: list[Cell] = []
        self._notes: list[str] = []
        self._ran, self._stopped, self._is_apart = 0, False, False
        self._has_worked = False  # Every job does something, however near its time limit it starts.

    def execute(self) -> tuple[bool, Harvest | None]:
        """Whether this part's runs were all tried, and what came of them."""
        team, store = self.team, self._store
        with ExitStack() as cleanup:
            team.on_root(lambda: self._begin(cleanup))
            guards = team.from_root(lambda: self._cells[0].config.checkpoint)
            whole_job = CheckpointKeys(margin_seconds=guards.margin_seconds)  # `wall_seconds` is for each run.
            self._timetable = Timetable(whole_job, time.time(), self.signals, store.root, is_root=True)
            limit = guards.stall_seconds
            cleanup.enter_context(watching(store.scratch, team.rank, team.size, limit, self._position, self.on_stall))
            self._fingerprint_private_files()
            own = self._cells[self.part[0] :: self.part[1]]
            self._phase(
                "tuning", lambda: [task for cell in own for tasks in cell.tuning_tasks.values() for task in tasks]
            )
            self._phase(
                "sweep",
                lambda: [
                    task
                    for cell in own
                    if not cell.tuning_obstacle(store)
                    for task in cell.reported_tasks(cell.tuning_losses(store)).values()
                ],
            )
            return not self._stopped, team.on_root(self._tabulate)

    def _begin(self, cleanup: ExitStack) -> None:
        from dog_mpi.experiments.sweep.plan import make_cells

        self._sweeps, root = self.read(), self._store.root
        self._cells = [cell for sweep in self._sweeps for cell in make_cells(sweep, self.team.size, self._notes.append)]
        if not self._cells:
            raise InputError(f"nothing to run: {self._notes[0]}")
        if (root / results.CONFIG).exists() or ((root / "results.csv").exists() and not any(root.glob(".part-*"))):
            raise InputError(f"{root} holds other results; choose another --out")
        try:
            self._store.scratch.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot use {root} for the results: {error.strerror}") from error
        cleanup.enter_context(exclusively(self._store.scratch / "lock"))
        (root / STOP_FILE).unlink(missing_ok=True)
        forget_inquiries(self._store.scratch)
        self._store.prepare()

    def _fingerprint_private_files(self) -> None:
        """Only the rank that hosts a node may open its file, and it shows no checksum of its own."""
        team = self.team
        private = {place: cell for place, cell in enumerate(self._cells) if cell.config.data.has_node_files}
        for place, options, nodes, ranks in team.broadcast(
            [(at, c.config.data, c.config.nodes, c.ranks) for at, c in private.items()]
        ):
            from dog_mpi.data.node_files import summed_marks

            hosted = np.array_split(np.arange(nodes), ranks)[team.rank].tolist() if team.rank < ranks else []
            marks = team.on_all(partial(summed_marks, options, hosted))
            total = MaskedSum(team)(np.array([[marks]], dtype=float), "checksums")[0]
            if team.is_root:
                private[place].inputs.append(total)

    def _phase(self, title: str, list_tasks: Callable[[], list[Task]]) -> None:
        def pending() -> list[Task]:
            distinct = {task.name: task for task in list_tasks() if not self._store.folder(task).exists()}
            # Long runs first, so that no group is left alone with one at the end.
            return sorted(distinct.values(), key=lambda task: -(task.config.nodes or 1) * (task.config.rounds or 1))

        if self._stopped:
            return
        tasks, team = self.team.from_root(pending), self.team
        before = self._store.taken() if team.is_root else 0
        with Progress(title, len(tasks), "runs", shown=team.is_root and bool(tasks)) as progress:
            for kind in dict.fromkeys((task.ranks, task.exclusive) for task in tasks):
                alike = [task for task in tasks if (task.ranks, task.exclusive) == kind]
                # Private files are where the first ranks are, so such runs go one at a time too.
                alone = kind[1] or any(task.config.data.has_node_files for task in alike)
                groups = 1 if alone else min(team.size // kind[0], len(alike))
                with team.subgroup(team.rank // kind[0] if team.rank < groups * kind[0] else None) as comm:
                    if comm is not None:
                        with self._apart():
                            self._work_through(comm, alike, groups > 1, progress, before)
                self._stopped = bool(team.largest(self._stopped))
        self._ran += len(tasks)

    @contextmanager
    def _apart(self) -> Iterator[None]:
        """While a group works alone, its runs have their own watchdogs, and its errors are news to the other ranks."""
        self._is_apart = True
        try:
            yield
        except JobError as error:
            error.speaker = None
            raise
        self._is_apart = False

    def _position(self) -> Position:
        return Position(time.monotonic_ns() if self._is_apart else self.team.operations, None, [])

    def _work_through(self, comm: Comm, tasks: list[Task], shared: bool, progress: Progress, before: int) -> None:
        remaining, last_count = iter(tasks), -math.inf

        def take() -> Task | None:
            nonlocal last_count
            if self.team.is_root and time.monotonic() - last_count > 0.5:
                last_count = time.monotonic()
                progress.update(self._store.taken() - before)
            return next(filter(self._store.take, remaining), None)

        with Team(comm) as group:
            while True:
                self._stopped = bool(
                    group.largest(self._stopped or (self._has_worked and self._timetable.wants_stop()))
                )
                if self._stopped or (task := group.from_root(writing("the sweep's folder")(take))) is None:
                    break
                self._carry_out(comm, group, task, shared)
                self._has_worked = True

    def _carry_out(self, comm: Comm, group: Team, task: Task, shared: bool) -> None:
        store, place = self._store, self._store.workplace(task)
        has = group.from_root(
            lambda: {name for name in (results.SUMMARY, FAILURE, results.CONFIG) if (place / name).exists()}
        )

        def run(resume: bool) -> bool:
            if not resume:
                group.on_root(lambda: shutil.rmtree(place, ignore_errors=True))
            with Team(comm, shares_machine=shared) as team:
                return (
                    Job(team, lambda: task.config, place, resume, False, self.on_stall, self.signals).execute().finished
                )

        try:
            if not has & {results.SUMMARY, FAILURE}:  # Otherwise the last job was killed just before keeping it.
                warmed = all(run(resume=False) for _ in range(task.warmup))
                self._stopped = not (warmed and run(resume=bool(has) and not task.exclusive))
        except (DivergedError, InputError) as error:
            if error.speaker is None and group.size > 1:
                raise
            diverged = isinstance(error, DivergedError)
            message = WITHHELD if task.config.data.is_private and not diverged else str(error)
            record = partial(store.record_failure, task, "diverged" if diverged else "refused", message)
            is_speaker = group.rank == (error.speaker or 0)
            group.largest(0)  # Rank 0 may still be clearing the run's folder.
            group.on_all(writing("the sweep's folder")(record) if is_speaker else lambda: None)
            if not diverged:
                return
        if not self._stopped:
            group.on_root(lambda: store.keep(task))

    @writing("the sweep's tables")
    def _tabulate(self) -> Harvest:
        from dog_mpi.experiments.sweep.table import write_tables

        rows, folders, root = [], [], self._store.root
        if self._stopped:
            (self._store.scratch / results.STOPPED).write_text("{}")  # launch/slurm.sh requeues the job on it.
        with exclusively(root / TABLES_LOCK, wait=True):  # Or a part could replace a later part's fuller table.
            for sweep in self._sweeps:
                folder = root if len(self._sweeps) == 1 else root / sweep.name
                cells = [cell for cell in self._cells if cell.sweep is sweep]
                if written := write_tables(folder, sweep, cells, self._store):
                    rows += written
                    folders.append(folder)
        return Harvest(rows, folders, self._ran, list(dict.fromkeys(self._notes)))
