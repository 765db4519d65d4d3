"""A run's folder, on rank 0: claiming it, and recognising the run in it again."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.config import Config
from dog_mpi.config.keys import KEYS, Trait, significant
from dog_mpi.config.load import Settings, stored_config, to_yaml
from dog_mpi.data.dataset import Dataset
from dog_mpi.engine.round.from_config import step_size_for
from dog_mpi.engine.storage.checkpoints import FOLDER as CHECKPOINTS
from dog_mpi.engine.storage.privacy_account import AccountFile, PrivacyAccount
from dog_mpi.engine.supervision.stopping import STOP_FILE
from dog_mpi.engine.supervision.watchdog import forget_inquiries
from dog_mpi.errors import InputError
from dog_mpi.graphs.layout import Layout
from dog_mpi.learning.models.base import ModelFamily
from dog_mpi.learning.noise import make_mechanism
from dog_mpi.learning.steps import Steps
from dog_mpi.support.files import digest, replacing, write_json, writing
from dog_mpi.support.locks import exclusively
from dog_mpi.support.plugins import code_checksum, is_plugin

LOCK = ".lock"
MARK = ".dog_mpi-run"  # Only a folder with this is ours to resume, and to delete from.
OWN_NAMES = (*results.FILES, CHECKPOINTS)


def check_resumable(folder: Path) -> None:
    if not all((folder / name).exists() for name in (MARK, results.CONFIG)):
        raise InputError(f"{folder} holds no run to resume")
    if (folder / results.SUMMARY).exists():
        raise InputError(f"the run in {folder} is finished")


def wiring_of(layout: Layout, family: ModelFamily) -> dict[str, object]:
    """The part of a run's identity that says what travels, and where."""
    network = layout.overlay.network.fingerprint if layout.overlay else None
    rows = {"row_type": family.row_type.name, "statistics": len(family.statistics), "layer_shapes": family.layer_shapes}
    return {**rows, "graph": digest(layout.fingerprint), "network": network}


def code_checksums(config: Config) -> dict[str, str]:
    return {part: code_checksum(name) for part, name in config.code_names.items() if is_plugin(name)}


def saved_config(folder: Path, overrides: Settings) -> Config:
    if "own_loop" in results.read_identity(folder):
        raise InputError(
            f"{folder} is a run of your own loop, which only your script can go on with: save node.state_dict() in "
            "its checkpoints, and hand that to node.load_state_dict"
        )
    check_resumable(folder)
    return stored_config(folder / results.CONFIG, overrides)


def begin_again(folder: Path, config: Config, unfinished: Iterable[Path], set_aside: Path | None = None) -> None:
    """Make room for the same run from round 1. The account of what neighbours have heard stays, and may refuse that.

    Among the `unfinished` runs' folders there may be others of the same run, as from a job on other ranks.
    """
    if mechanism := make_mechanism(config.privacy):
        account = PrivacyAccount(folder, config, mechanism)
        for other in unfinished:
            if other != folder and _has_sent_the_same(other, config):
                account.include(other)
        account.check(0)
        folder.mkdir(exist_ok=True)
        (folder / MARK).touch()
        account.save()
    entries = [path for path in folder.glob("*") if path.name not in (MARK, results.STRETCHES)]
    for path in sorted(entries, key=lambda path: path.name != results.CONFIG):  # Without it, the rest is no run.
        if set_aside:
            set_aside.mkdir(parents=True, exist_ok=True)
            path.rename(set_aside / path.name)
        elif path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def _has_sent_the_same(folder: Path, config: Config) -> bool:
    def keys(config: Config) -> dict[str, Any]:
        step = None if "step.size" in config.chosen else config.step.size
        others = {"seed": config.seed, "rounds": None, "step.size": step}
        return significant(config, Trait.SETTING | Trait.METHOD) | others

    if not (folder / results.CONFIG).exists() or not AccountFile.read(folder).stretches:
        return False
    return keys(stored_config(folder / results.CONFIG)) == keys(config)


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
        is_ours, taken = (self.path / MARK).exists(), [name for name in OWN_NAMES if (self.path / name).exists()]
        if self._resume:
            check_resumable(self.path)
        elif taken and not (is_ours and taken == [results.STRETCHES]):  # That is what `begin_again` leaves.
            what = "another run" if is_ours or results.SUMMARY in taken else f"{taken[0]}, which a run would overwrite"
            advice = ", or go on with the `resume` command" if is_ours and results.SUMMARY not in taken else ""
            raise InputError(f"{self.path} holds {what}; choose another --out{advice}")

    def write_config(self, config: Config) -> None:
        with replacing(self.path / results.CONFIG) as file:
            file.write(to_yaml(config))

    def identity(
        self,
        config: Config,
        steps: Steps,
        data: Dataset,
        earlier: str | None,
        layout: Layout,
        family: ModelFamily,
        files_changed: bool,
    ) -> dict[str, Any] | None:
        """What the run consists of, to `record`. When resuming, it refuses if any of that has changed.

        `earlier` is the fingerprint of the run that it starts from. `files_changed` is for those that plugins use.
        """
        before = results.read_identity(self.path)
        fixed = {
            name: value
            for name, value in significant(config, Trait.RESULT).items()
            if Trait.FREE not in KEYS[name].traits
        }
        now: dict[str, Any] = {
            "format_version": results.FORMAT_VERSION,
            "data": digest(data.fingerprint),
            "treatment of the sites": digest(data.mended) if data.mended else None,
            "is_guarded": before["is_guarded"] if before else True,
            **wiring_of(layout, family),
            "run to start from": earlier,
            "rho": layout.rho if before.get("rho") is None else before["rho"],
            "settings": {name: repr(value) for name, value in fixed.items()},
            "code": code_checksums(config),
            "notes": [],
        }
        if before:
            self._refuse_changes(before, now, steps)
            notes = self._code_notes(before, now, config)
            if files_changed and not config.checkpoint.allow_changed_code:
                return None  # The rank that has the file will refuse, and the folder must stay as it is.
            if files_changed and not notes:
                notes = ["a file that your code uses was changed before a resume, with checkpoint.allow_changed_code"]
            now["notes"] = before["notes"] + notes
        return now

    @writing("the run's folder")
    def record(self, config: Config, identity: dict[str, Any]) -> list[str]:
        """Returns the notes."""
        self.write_config(replace(config, checkpoint=replace(config.checkpoint, allow_changed_code=False)))
        write_json(self.path / results.IDENTITY, identity)
        return identity["notes"]

    def _refuse_changes(self, before: dict[str, Any], now: dict[str, Any], steps: Steps) -> None:
        names = [name for name in KEYS if Trait.FREE not in KEYS[name].traits]
        changed = [f"key {name}" for name in names if before["settings"].get(name) != now["settings"].get(name)]
        changed += [part for part in ("data", "graph", "network", "run to start from") if before[part] != now[part]]
        if before["treatment of the sites"] != now["treatment of the sites"]:
            changed.append("scaling, which data.check_sites and regret.allow_disclosure shape,")
        if not changed:  # The theory's step also depends on regret.path_budget, which is otherwise free.
            first = stored_config(self.path / results.CONFIG)
            changed = ["step size"] * (step_size_for(first, now["rho"]) != steps.size)
        if changed:
            raise InputError(f"cannot resume {self.path}: the {changed[0]} has changed since the run began")

    def _code_notes(self, before: dict[str, Any], now: dict[str, Any], config: Config) -> list[str]:
        if before["code"] is None:
            return [
                f"the run was begun by a release that kept no checksum of the {part}'s code" for part in now["code"]
            ]
        edited = [part for part, checksum in now["code"].items() if before["code"].get(part) != checksum]
        if edited and not config.checkpoint.allow_changed_code:
            raise InputError(
                f"cannot resume {self.path}: the {edited[0]}'s code has changed since the run began; "
                "to go on all the same, set checkpoint.allow_changed_code=true"
            )
        return [f"the {part}'s code was changed before a resume, with checkpoint.allow_changed_code" for part in edited]

    def abandon(self) -> None:
        """Leave no trace of a new run that failed before it had anything to keep, or to account for."""
        has_files = any((self.path / name).exists() for name in (CHECKPOINTS, results.HISTORY))
        if not (self._resume or has_files or AccountFile.read(self.path).looks):
            for name in (results.PREDICTED, results.USED_FILES):
                shutil.rmtree(self.path / name, ignore_errors=True)
            self._give_up(results.CONFIG, results.IDENTITY, results.INITIAL, results.STRETCHES)

    def _give_up(self, *files: str) -> None:
        for name in (*files, MARK, LOCK):
            (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):
            for folder in self._made:
                folder.rmdir()

    def release(self) -> None:
        self._lock.close()
