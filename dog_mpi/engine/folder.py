"""A run's folder, on rank 0: claiming it, and recognising the run in it again."""

import os
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from dog_mpi import results
from dog_mpi.config import Config
from dog_mpi.config.load import load_config, to_yaml
from dog_mpi.engine.checkpoint import FOLDER as CHECKPOINTS
from dog_mpi.engine.stopping import STOP_FILE
from dog_mpi.engine.watchdog import forget_inquiries
from dog_mpi.errors import InputError
from dog_mpi.files import digest, exclusively, read_versioned, replacing, write_json, writing

LOCK = ".lock"
MARK = ".dog_mpi-run"  # Only a folder with this is ours to resume, and to delete from.
IDENTITY = "identity.json"
OWN_NAMES = (*results.FILES, IDENTITY, CHECKPOINTS)


def check_resumable(folder: Path) -> None:
    if not all((folder / name).exists() for name in (MARK, results.CONFIG)):
        raise InputError(f"{folder} holds no run to resume")
    if (folder / results.SUMMARY).exists():
        raise InputError(f"the run in {folder} is finished")


def saved_config(folder: Path, overrides: Iterable[str]) -> Config:
    check_resumable(folder)
    return load_config(folder / results.CONFIG, overrides)


class RunFolder:
    def __init__(self, path: Path | None, resume: bool) -> None:
        default = Path("runs") / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        self.path = (path or default).expanduser().absolute()
        self._resume, self._lock = resume, ExitStack()
        self._made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]

    def claim(self, config: Config) -> None:
        try:
            self._refuse_if_taken()
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.enter_context(exclusively(self.path / LOCK))
            self._refuse_if_taken()
            (self.path / STOP_FILE).unlink(missing_ok=True)
            forget_inquiries(self.path)
            if not self._resume:
                (self.path / MARK).touch()
                self.write_config(config)
        except OSError as error:
            raise InputError(f"cannot use {self.path} for the results: {error.strerror}") from error

    def _refuse_if_taken(self) -> None:
        if self._resume:
            check_resumable(self.path)
        elif taken := [name for name in OWN_NAMES if (self.path / name).exists()]:
            is_ours = (self.path / MARK).exists()
            what = "another run" if is_ours or results.SUMMARY in taken else f"{taken[0]}, which a run would overwrite"
            advice = ", or go on with the `resume` command" if is_ours and results.SUMMARY not in taken else ""
            raise InputError(f"{self.path} holds {what}; choose another --out{advice}")

    def write_config(self, config: Config) -> None:
        with replacing(self.path / results.CONFIG) as file:
            file.write(to_yaml(config))

    @writing("the run's folder")
    def record(self, config: Config, fingerprints: dict[str, Any]) -> None:
        """Note what the run consists of; when resuming, refuse if any of it has changed."""
        from dog_mpi.config.keys import KEYS, Trait

        settings = {name: repr(key.value_in(config)) for name, key in KEYS.items() if Trait.FREE not in key.traits}
        identity = {name: digest(value) for name, value in fingerprints.items()}
        if not (self.path / IDENTITY).exists():
            self.write_config(config)
            write_json(
                self.path / IDENTITY, {"format_version": results.FORMAT_VERSION, **identity, "settings": settings}
            )
            return
        before = read_versioned(self.path / IDENTITY, results.FORMAT_VERSION)
        changed = [f"key {name}" for name, value in before["settings"].items() if settings[name] != value]
        changed += [name for name in identity if before[name] != identity[name]]
        if changed:
            raise InputError(f"cannot resume {self.path}: the {changed[0]} has changed since the run began")
        self.write_config(config)

    def abandon(self) -> None:
        """Leave no trace of a new run that failed before it had anything to keep."""
        if not self._resume and not any((self.path / name).exists() for name in (CHECKPOINTS, results.HISTORY)):
            for name in (results.CONFIG, IDENTITY, MARK, LOCK):
                (self.path / name).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in self._made:
                    folder.rmdir()

    def release(self) -> None:
        self._lock.close()
