"""A run's folder, on rank 0: claiming it, and recognising the run in it again."""

import os
import shutil
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from dog_mpi import results
from dog_mpi.config import Config
from dog_mpi.config.load import to_yaml
from dog_mpi.engine.checkpoint import FOLDER as CHECKPOINTS
from dog_mpi.engine.stopping import STOP_FILE
from dog_mpi.engine.watchdog import INQUIRY
from dog_mpi.errors import InputError
from dog_mpi.files import digest, exclusively, read_versioned, replacing, write_json, writing

LOCK = ".lock"
IDENTITY = "identity.json"
OWN_NAMES = (*results.FILES, IDENTITY, CHECKPOINTS)
# What a resumed run may change.
FREE_KEYS = (
    "checkpoint.",
    "regret.",
    "data.cache",
    "data.path",
    "data.test",
    "output.measure_links",
    "gossip.persistent",
)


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
            shutil.rmtree(self.path / INQUIRY, ignore_errors=True)
            if not self._resume:
                self.write_config(config)
        except OSError as error:
            raise InputError(f"cannot use {self.path} for the results: {error.strerror}") from error

    def _refuse_if_taken(self) -> None:
        if self._resume and (self.path / results.SUMMARY).exists():
            raise InputError(f"the run in {self.path} is finished")
        taken = [name for name in OWN_NAMES if (self.path / name).exists()]
        if taken and not self._resume:
            advice = "" if results.SUMMARY in taken else f", or go on with `dog-mpi resume {self.path}`"
            raise InputError(f"{self.path} holds another run ({taken[0]}); choose another --out{advice}")

    def write_config(self, config: Config) -> None:
        with replacing(self.path / results.CONFIG) as file:
            file.write(to_yaml(config))

    @writing("the run's folder")
    def record(self, config: Config, fingerprints: dict[str, Any]) -> None:
        """Note what the run consists of; when resuming, refuse if any of it has changed."""
        from dog_mpi.config.keys import KEYS

        settings = {name: repr(key.value_in(config)) for name, key in KEYS.items() if not name.startswith(FREE_KEYS)}
        identity = {name: digest(value) for name, value in fingerprints.items()}
        if not (self.path / IDENTITY).exists():
            self.write_config(config)
            write_json(
                self.path / IDENTITY, {"format_version": results.FORMAT_VERSION, **identity, "settings": settings}
            )
            return
        before = read_versioned(self.path / IDENTITY, results.FORMAT_VERSION)
        changed = [name for name in identity if before[name] != identity[name]]
        changed += [f"key {name}" for name, value in before["settings"].items() if settings[name] != value]
        if changed:
            raise InputError(f"cannot resume {self.path}: the {changed[0]} has changed since the run began")
        self.write_config(config)

    def abandon(self) -> None:
        """Leave no trace of a new run whose input was refused."""
        if not self._resume:
            for name in (results.CONFIG, IDENTITY, LOCK):
                (self.path / name).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in self._made:
                    folder.rmdir()

    def release(self) -> None:
        self._lock.close()
