"""Runs from Python. Under a launcher, every rank makes the same call."""

from collections.abc import Mapping
from pathlib import Path

from dog_mpi.api.in_memory import joined
from dog_mpi.comm import startup
from dog_mpi.config import Config
from dog_mpi.config.load import ConfigSource, config_of, read_overrides, read_settings
from dog_mpi.results.reading import Result


def run(
    config: ConfigSource = None,
    *overrides: str,
    out: str | Path | None = None,
    comm: startup.Comm | None = None,
    progress: bool = True,
    **keys: object,
) -> Result:
    """Run a config, given as a mapping or a YAML file. Keywords, then `key.path=value` words, override its keys.

    In a mapping or a keyword, a class, a function, a networkx graph, arrays or a DataFrame may stand for a file:
    `run(algorithm=MyClass, topology=graph, data=frame)`. Rank 0's arguments count, but every rank needs the classes
    and functions, and the tables of its own nodes.

    Wrong input raises InputError, and divergence DivergedError, on every rank.
    """
    return _execute(config, keys, overrides, None if out is None else Path(out).expanduser(), comm, progress, False)


def resume(
    folder: str | Path, *overrides: str, comm: startup.Comm | None = None, progress: bool = True, **keys: object
) -> Result:
    """Go on with a stopped or killed run, on any number of ranks. Keywords give it its classes and tables again."""
    return _execute(None, keys, overrides, Path(folder).expanduser(), comm, progress, True)


def _execute(
    config: ConfigSource,
    keys: Mapping[str, object],
    overrides: tuple[str, ...],
    out: Path | None,
    comm: startup.Comm | None,
    progress: bool,
    resume: bool,
) -> Result:
    with joined(comm, out) as (team, files):
        from dog_mpi.engine.job import Job

        given = config if isinstance(config, Mapping) else {}
        (first, implied), (second, also_implied) = team.on_all(lambda: list(map(files.replace_objects, (given, keys))))

        def configure() -> Config:
            from dog_mpi.engine.storage.run_folder import saved_config

            changes = read_settings(second) | read_overrides(overrides)
            if resume and out:
                return saved_config(out, changes)
            base = first if isinstance(config, Mapping) else config
            return config_of(read_settings(implied | also_implied) | read_settings(base) | changes)

        ending = Job(team, configure, out, resume, progress).execute()
    return Result(ending.folder)
