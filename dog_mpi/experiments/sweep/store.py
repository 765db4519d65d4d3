"""A sweep's runs on disk, named by all that decides their result. A folder in runs/ is always whole."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

from dog_mpi import results
from dog_mpi.config import Config
from dog_mpi.files import read_versioned, write_json

FORMAT_VERSION = 1
INDEX = "sweep.json"
FAILURE = "failure.json"


class Task(NamedTuple):
    name: str
    config: Config
    ranks: int
    exclusive: bool = False
    warmup: int = 0  # Throw-away runs before it.


class Store(NamedTuple):
    root: Path
    part: int = 0

    @property
    def scratch(self) -> Path:
        return self.root / f".part-{self.part}"

    def folder(self, task: Task) -> Path:
        return self.root / "runs" / task.name

    def workplace(self, task: Task) -> Path:
        return self.scratch / "work" / task.name

    def _claim(self, task: Task) -> Path:
        return self.scratch / "claims" / task.name

    def prepare(self) -> None:
        """Forget an earlier job's claims, but keep its unfinished runs to resume them."""
        shutil.rmtree(self.scratch / "claims", ignore_errors=True)
        for folder in (self.root / "runs", self.scratch / "work", self.scratch / "claims"):
            folder.mkdir(parents=True, exist_ok=True)

    def take(self, task: Task) -> bool:
        """Whether this group of ranks gets the task. Making a folder succeeds for exactly one, also over NFS."""
        try:
            self._claim(task).mkdir()
        except FileExistsError:
            return False
        return not self.folder(task).exists()

    def taken(self) -> int:
        return sum(1 for _ in (self.scratch / "claims").iterdir())

    def keep(self, task: Task) -> None:
        try:
            self.workplace(task).rename(self.folder(task))
        except OSError:
            if not self.folder(task).exists():
                raise
            shutil.rmtree(self.workplace(task))  # Another part of the job array had the same run.

    def record_failure(self, task: Task, status: str, message: str) -> None:
        """Divergence is a result, and is kept. A refusal is tried again by the next job."""
        folder = self.workplace(task) if status == "diverged" else self._claim(task)
        folder.mkdir(exist_ok=True)
        write_json(folder / FAILURE, {"format_version": FORMAT_VERSION, "status": status, "message": message})

    def outcome(self, task: Task) -> dict[str, Any]:
        """The run's summary or, failing that, its status and message."""
        for path in (self.folder(task) / results.SUMMARY, self.folder(task) / FAILURE, self._claim(task) / FAILURE):
            if path.exists():
                return read_versioned(path, results.FORMAT_VERSION if path.name == results.SUMMARY else FORMAT_VERSION)
        return {"status": "unfinished"}
