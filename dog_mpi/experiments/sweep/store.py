"""A sweep's runs on disk, each known by a digest of all that decides its result. A folder in runs/ is always whole."""

import errno
import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dog_mpi import results
from dog_mpi.config import ResolvedConfig
from dog_mpi.support.files import read_versioned, write_json

FORMAT_VERSION = 2
INDEX = "sweep.json"
FAILURE = "failure.json"
RUNS = "runs"
SET_ASIDE = "set-aside"

Label = str | int | float  # A value on one of the grid's axes.
Status = Literal["done", "diverged", "refused", "failed", "unfinished"]


class Task(NamedTuple):
    """One run to make."""

    description: str  # For people: it begins the name of the run's folder.
    config: ResolvedConfig
    ranks: int
    repeat: int
    exclusive: bool
    warmup: int  # Throw-away runs before it.
    digest: str = ""  # It follows from the rest.

    @property
    def name(self) -> str:
        return f"{self.description}_{self.digest}"


class RunState(NamedTuple):
    status: Status
    message: str | None = None
    summary: dict[str, Any] | None = None


class Store:
    """Runs are found by listing their folder, never by asking for a name that may not exist.

    An NFS client remembers "no such file" for up to a minute, and would overlook a run that another host has finished
    since. Opening a folder to list it always asks the server.
    """

    def __init__(self, root: Path, part: int = 0) -> None:
        self.root, self.scratch = root, root / f".part-{part}"
        self._work, self._claims = self.scratch / "work", self.scratch / "claims"
        self._failures, self._aborts = self.scratch / "failures", self.scratch / "aborts"
        self._kept: dict[str, str] = {}  # For a digest, the name in runs/.
        self.outdated: set[str] = set()  # The names of the runs that used a file which has changed since.
        self._failed: set[str] = set()
        self._begun: set[str] = set()

    def prepare(self) -> None:
        """Forget an earlier job's claims and failures, but keep its unfinished runs to resume them.

        A run that made the earlier job abort counts as failed in this one, so that the runs after it get their turn.
        """
        for folder in (self._claims, self._failures):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)
        with suppress(FileNotFoundError):
            self._aborts.rename(self._failures)
        for folder in (self.root / RUNS, self._work, self._claims, self._failures, self._aborts):
            folder.mkdir(parents=True, exist_ok=True)
        self._begun = set(_names_in(self._work))

    def refresh(self) -> None:
        """See what other ranks and jobs have done."""
        names = sorted(set(_names_in(self.root / RUNS)) - self.outdated)
        self._kept = {name.rpartition("_")[2].partition("-")[0]: name for name in names}
        self._failed = set(_names_in(self._failures))

    def folder(self, task: Task) -> Path:
        return self.root / RUNS / (self._kept.get(task.digest) or self._new_name(task))

    def _new_name(self, task: Task) -> str:
        """An outdated run stays: its files may change back, and the looks of a private one still count."""
        names = itertools.chain([task.name], (f"{task.name}-{number}" for number in itertools.count(2)))
        return next(name for name in names if name not in self.outdated)

    def ended(self) -> list[Path]:
        """The folders of all runs that are kept, or were about to be when this part's last job was killed."""
        begun = [self._work / name for name in self._begun]
        has_ended = [run for run in begun if (run / results.SUMMARY).exists() or (run / FAILURE).exists()]
        return sorted([*(self.root / RUNS).iterdir(), *has_ended])

    def has_begun(self, digest: str) -> bool:
        return digest in self._kept or f"run_{digest}" in self._begun

    def is_kept(self, task: Task) -> bool:
        return task.digest in self._kept

    def is_pending(self, task: Task) -> bool:
        return not self.is_kept(task) and task.digest not in self._failed

    def state(self, task: Task) -> RunState:
        if self.is_pending(task):
            return RunState("unfinished")
        if self.is_kept(task) and (self.folder(task) / results.SUMMARY).exists():
            return RunState("done", None, results.read_summary(self.folder(task)))
        path = self.folder(task) / FAILURE if self.is_kept(task) else self._failures / task.digest
        failure = read_versioned(path, FORMAT_VERSION)
        return RunState(failure["status"], failure["message"])

    def work_folder(self, task: Task) -> Path:
        """Where the run lives until it has ended."""
        return self._work / f"run_{task.digest}"

    def unfinished(self) -> Iterator[Path]:
        """The folders of the runs that any part has begun, and not ended."""
        return self.root.glob(".part-*/work/*")

    def adopt(self, name: str, task: Task) -> None:
        """If this part has an unfinished run of that name, the task goes on from it."""
        if name in self._begun and not self.has_begun(task.digest):
            (self._work / name).rename(self.work_folder(task))
            self._begun = (self._begun - {name}) | {self.work_folder(task).name}

    def claim(self, task: Task) -> bool:
        """Whether this group of ranks gets the task. Making a folder succeeds for exactly one, also over NFS."""
        try:
            (self._claims / task.digest).mkdir()
        except FileExistsError:
            return False
        return True

    def claimed(self) -> int:
        return len(_names_in(self._claims))

    def keep(self, task: Task) -> None:
        try:
            self.work_folder(task).rename(self.root / RUNS / self._new_name(task))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            shutil.rmtree(self.work_folder(task))  # Another part of the job array had the same run.

    def aside_folder(self, task: Task) -> Path:
        """A new place for what a run had, when it must begin again."""
        return self.root / SET_ASIDE / f"{task.name}_{os.urandom(2).hex()}"

    def record_failure(self, task: Task, status: Status, message: str, *, aborting: bool = False) -> None:
        """Divergence is a result, and is kept. Any other failure is tried again by a later job."""
        if status == "diverged":
            self.work_folder(task).mkdir(exist_ok=True)
            path = self.work_folder(task) / FAILURE
        else:
            path = (self._aborts if aborting else self._failures) / task.digest
        write_json(path, {"format_version": FORMAT_VERSION, "status": status, "message": message})


def _names_in(folder: Path) -> list[str]:
    return [path.name for path in folder.iterdir()]
