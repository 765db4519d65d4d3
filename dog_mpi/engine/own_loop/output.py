"""The folder of a user's own loop."""

import os
import time
import warnings
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.config.schema import Topology, as_list
from dog_mpi.engine.own_loop.ending import conclude
from dog_mpi.engine.own_loop.run import OwnRun
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.round.stopwatch import PARTS
from dog_mpi.engine.storage.run_folder import MARK, RunFolder, code_checksums, wiring_of
from dog_mpi.errors import InputError, on_every_rank
from dog_mpi.support.files import write_json, writing
from dog_mpi.support.unnamed_files import is_made_up, open_held


class Output:
    """All ranks make it together."""

    def __init__(self, team: Team, config: Config, out: Path | None) -> None:
        self._team, self._began = team, time.time()
        self._own = _Folder(out) if team.is_root and out else None
        self._inherited, self._first_round = "", 0
        self._job, self._is_kept = team.broadcast((os.urandom(8).hex(), out is not None))
        self.folder: Path = team.broadcast(self._own.path if self._own else Path())
        self._occupant = team.broadcast(team.on_root_with(self._own, lambda folder: folder.take(config)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._own:
            self._own.abandon()
            self._own.release()

    def check_shared(self) -> None:
        if self._is_kept and not (self.folder / MARK).exists():
            raise InputError(
                f"rank {self._team.rank} cannot see {self.folder}; `out` must be on storage that all ranks share"
            )

    def name_in(self, round: int) -> str:
        """It tells this run from others, and begins with the names of the jobs that have led up to it."""
        return self._inherited + self._job * (round > self._first_round or not self._inherited)

    def go_on_as(self, name: str, rounds: int) -> None:
        """The run's results may replace those of its own earlier rounds."""
        self._inherited, self._first_round = name, rounds
        if self._occupant and name.startswith(self._occupant["name"]) and self._occupant["rounds"] <= rounds:
            self._occupant = None
        self.check_unused()

    def check_unused(self) -> None:
        """Only once the script has had its chance to load a checkpoint."""
        if self._occupant:
            is_same = self._inherited and self._occupant["name"].startswith(self._inherited)
            what = f"this run up to the later round {self._occupant['rounds']:,}" if is_same else "another run"
            raise on_every_rank(InputError(f"{self.folder} holds {what}; choose another `out`"))

    def write(self, run: OwnRun, recorders: list[Recorder[Any]]) -> None:
        if self._is_kept and run.done:
            run.stopwatch.startup_seconds = time.time() - self._began - run.stopwatch.seconds(*PARTS)
            self._team.on_root_with(self._own, lambda folder: folder.begin_results(run, self.name_in(run.done)))
            conclude(run, recorders, self._began)


class _Folder(RunFolder):
    """On rank 0. The script may keep files there. Ours come at the end, so a script that failed can run again."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, resume=False)

    def take(self, config: Config) -> dict[str, str | int] | None:
        """Returns the name and the rounds of the own loop whose results it holds."""
        self._code = code_checksums(config)  # The files may be edited while the script runs.
        self.claim(config)
        self._earlier = self._files() if self._occupant() else {}
        return self._occupant()

    def _files(self) -> dict[Path, int]:
        """Those with the names of results, and when each was written."""
        return {path: path.stat().st_mtime_ns for name in results.FILES if (path := self.path / name).is_file()}

    def _occupant(self) -> dict[str, str | int] | None:
        return results.read_identity(self.path).get("own_loop") if (self.path / MARK).exists() else None

    def _refuse_if_taken(self) -> None:
        taken = [path.name for path in self._files() if path.name != results.CONFIG]
        if taken and not self._occupant():
            what = "another run" if (self.path / MARK).exists() else f"{taken[0]}, which the results would replace"
            raise InputError(f"{self.path} holds {what}; choose another `out`")

    def write_config(self, config: Config) -> None:
        """`begin_results` does."""

    @writing("the run's folder")
    def begin_results(self, run: OwnRun, name: str) -> None:
        for path, written in self._files().items():
            is_ours = self._earlier.get(path) == written
            if not is_ours or (path.name == results.CONFIG and b"own-loop" not in path.read_bytes()):
                aside = path.replace(path.with_name(f"your-{path.name}"))
                warnings.warn(f"the results need the name {path}, so your file is now {aside.name}", stacklevel=1)
        identity = {"format_version": results.FORMAT_VERSION, "own_loop": {"name": name, "rounds": run.done}}
        wiring = wiring_of(run.layout, run.family) if run.layout else {}
        write_json(self.path / results.IDENTITY, identity | wiring | {"code": self._code})
        (self.path / results.SUMMARY).unlink(missing_ok=True)
        super().write_config(replace(run.config, topology=self._with_graph_files(run.config.topology)))

    def _with_graph_files(self, keys: Topology) -> Topology:
        """Graphs that were given as objects go into the folder, where `project` finds them."""
        held = list(filter(is_made_up, as_list(keys.path)))
        paths = [self.path / results.GRAPHS / Path(name).name for name in held]
        for name, path in zip(held, paths, strict=True):
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(open_held(name).read())
        return replace(keys, path=list(map(str, paths))) if held else keys

    def abandon(self) -> None:
        if not self._occupant():
            self._give_up()
