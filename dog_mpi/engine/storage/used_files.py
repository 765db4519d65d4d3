"""The user's files on which a run's plugins depend.

used_files/rank-R-of-N.json  those of one rank, which no other is told
used_files/owners.npz        each node's rank; it is written last
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.engine.storage.teamwork import remove_files
from dog_mpi.errors import InputError
from dog_mpi.support.files import read_versioned, write_arrays, write_json, writing
from dog_mpi.support.plugins import code_of, is_plugin, watching_plugins
from dog_mpi.support.user_code.versions import Stamp, Version, version_of
from dog_mpi.support.user_code.watch import Used, Watch, files_of

OWNERS = "owners.npz"


class UsedFile(Struct):
    path: str
    relative: str | None  # To the working folder, if it was in there.
    stamp: Stamp | None
    sha256: str | None
    node: int  # The rank that hosts it looks at the file on a resume.
    holds_samples: bool

    def changed_at(self, *, may_grow: bool = False) -> str | None:
        """Where it differs now. In a project that was copied or moved, the file in the working folder counts too."""
        for path in self._places() or [self.path]:
            (version := Version(path, self.stamp)).remember(self.sha256)
            if not version.is_current(may_grow=may_grow):
                return path
        return None

    def obstacle_to_resume(self, is_replayable: bool) -> str | None:
        """A replayable stream's samples are checked themselves. A live one's file may grow, or go once it is used."""
        if self.holds_samples and (is_replayable or not self.sha256 or not self._places()):
            return None
        return self.changed_at(may_grow=self.holds_samples)

    def _places(self) -> list[str]:
        places = dict.fromkeys([self.path, str(Path(self.relative or self.path).absolute())])
        return [path for path in places if version_of(path).stamp]


def is_outdated(run: Path, rank: int) -> bool:
    """Whether a file that this rank of a run used has changed since."""
    try:
        records = (run / results.USED_FILES).glob(f"rank-{rank}-of-*.json")
        return any(file.changed_at() for record in records for file in _read(record))
    except InputError:
        return True


def _read(record: Path) -> list[UsedFile]:
    try:
        return msgspec.convert(read_versioned(record, results.FORMAT_VERSION).get("files"), list[UsedFile])
    except msgspec.ValidationError as error:
        raise InputError(f"cannot read {record}: {error}") from None


@contextmanager
def recording(team: Team, config: Config, run: Path) -> Iterator["UsedFiles | None"]:
    """None for a run without plugins."""
    if not (names := list(filter(is_plugin, config.code_names.values()))):
        yield None
        return
    sections = config.data, config.model, config.loss, config.algorithm, config.step, config.gossip, config.liars
    options = [
        *(section.options for section in (*sections, config.topology, config.domain)),
        config.gossip.codec_options,
    ]
    with watching_plugins(names, _texts(options)) as watch:
        yield UsedFiles(team, config, run, watch)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield os.path.expanduser(value)  # noqa: PTH111 - It never fails.
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


class UsedFiles:
    """One rank's record. Even a file's name may tell of a site, so the ranks share only whether any has changed."""

    def __init__(self, team: Team, config: Config, run: Path, watch: Watch) -> None:
        self._team, self._config, self._run, self._watch = team, config, run, watch
        self._folder = run / results.USED_FILES
        self._record = self._folder / f"rank-{team.rank}-of-{team.size}.json"
        self._named_for_stream = set(map(os.path.abspath, _texts(config.data.options)))
        self._home = f"{Path.cwd()}{os.sep}"
        self._nodes = [0]
        self._earlier: list[UsedFile] = []  # From the jobs before this one.
        self._changed: list[str] = []

    def compare(self, nodes: Array) -> bool:
        """Whether a file has changed since an earlier job of this run used it. All ranks call this together."""
        self._nodes = nodes.tolist()
        self._team.on_all(self._read_earlier)
        return bool(self._team.largest(bool(self._changed)))

    def _read_earlier(self) -> None:
        if not (self._folder / OWNERS).exists():
            return
        with np.load(self._folder / OWNERS) as saved:
            owners, hosted = saved["owners"], set(self._nodes)
        for rank in np.unique(owners[self._nodes]):
            for file in _read(self._folder / f"rank-{rank}-of-{owners.max() + 1}.json"):
                if file.node not in hosted:
                    continue
                if path := file.obstacle_to_resume(self._config.data.replayable):
                    self._changed.append(path)
                else:
                    self._earlier.append(file)

    def begin(self, owners: Array | None) -> None:
        """Refuses changed files, and stores the record so far. All ranks call this together."""

        def refuse_changes() -> None:
            if self._changed and not self._config.checkpoint.allow_changed_code:
                raise InputError(
                    f"cannot resume {self._run}: {self._changed[0]}, which your code uses, has changed since the run "
                    "began; to go on all the same, set checkpoint.allow_changed_code=true"
                )

        self._team.on_all(refuse_changes)
        self._team.on_all(self.save)
        self._team.on_root_with(owners, self._seal)
        remove_files(self._team, self._folder, self._records_of_other_jobs)

    @writing("the run's folder")
    def _seal(self, owners: Array) -> None:
        write_arrays(self._folder / OWNERS, {"owners": owners}, durable=True)

    def _records_of_other_jobs(self) -> list[str]:
        records = self._folder.glob("rank-*.json")
        return [record.name for record in records if not record.stem.endswith(f"-of-{self._team.size}")]

    @writing("the run's folder")
    def save(self) -> None:
        describe = partial(self._described, set(self._nodes), self._files_of_stream())
        used = [one for path, one in self._watch.used().items() if not path.startswith(f"{self._run}{os.sep}")]
        files = {file.path: file for file in self._earlier if file.path not in self._watch.written}
        files |= {file.path: file for file in map(describe, used)}
        is_per_site = self._config.data.is_per_site
        self._folder.mkdir(0o700 if is_per_site else 0o777, parents=True, exist_ok=True)
        content = {
            "format_version": results.FORMAT_VERSION,
            "files": [msgspec.structs.asdict(files[path]) for path in sorted(files)],
        }
        write_json(self._record, content, durable=True, owner_only=is_per_site)

    def _files_of_stream(self) -> set[str]:
        """Those on which no other plugin depends."""
        names = self._config.code_names
        files = {part: set(files_of(code_of(name))) for part, name in names.items() if is_plugin(name)}
        return files.pop("stream", set()).difference(*files.values())

    def _described(self, hosted: set[int], of_stream: set[str], used: Used) -> UsedFile:
        path, stamp = used.version
        is_named_for_stream = used.use == "named" and path in self._named_for_stream
        holds_samples = used.node is not None or is_named_for_stream or (used.use == "loaded" and path in of_stream)
        return UsedFile(
            path=path,
            relative=path.removeprefix(self._home) if path.startswith(self._home) else None,
            stamp=stamp,
            sha256=None if is_named_for_stream else used.version.checksum(),  # It may be another rank's to read.
            node=used.node if used.node in hosted else self._nodes[0],
            holds_samples=holds_samples,
        )
