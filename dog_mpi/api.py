"""Runs from Python. Under a launcher, every rank makes the same call."""

from collections.abc import Callable
from pathlib import Path

from threadpoolctl import threadpool_limits

from dog_mpi.comm import startup
from dog_mpi.config import Config
from dog_mpi.config.load import ConfigSource, load_config
from dog_mpi.results.reading import Result


def run(
    config: ConfigSource = None,
    *overrides: str,
    out: str | Path | None = None,
    comm: startup.Comm | None = None,
    progress: bool = True,
) -> Result:
    """Run a config, given as a mapping or a YAML file, with `key.path=value` overrides. Rank 0's arguments count.

    Wrong input raises InputError, and divergence DivergedError, on every rank.
    """
    return _execute(lambda: load_config(config, overrides), out, comm, progress, resume=False)


def resume(folder: str | Path, *overrides: str, comm: startup.Comm | None = None, progress: bool = True) -> Result:
    """Go on with a stopped or killed run, on any number of ranks."""

    def configure() -> Config:
        from dog_mpi.engine.folder import saved_config

        return saved_config(Path(folder), overrides)

    return _execute(configure, folder, comm, progress, resume=True)


def _execute(
    configure: Callable[[], Config], out: str | Path | None, comm: startup.Comm | None, progress: bool, resume: bool
) -> Result:
    comm = startup.world() if comm is None else comm
    from dog_mpi.comm.team import Team
    from dog_mpi.engine.job import Job

    with threadpool_limits(None if startup.user_chose_threads() else 1), Team(comm) as team:
        ending = Job(team, configure, None if out is None else Path(out), resume, progress).execute()
    return Result(ending.folder)
