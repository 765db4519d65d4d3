"""`run` and `resume`."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from dog_mpi.cli.arguments import one_path, required_path
from dog_mpi.cli.ending import end_job
from dog_mpi.comm import startup
from dog_mpi.config import Config
from dog_mpi.engine.supervision.stopping import Signals
from dog_mpi.errors import EXIT_STOPPED
from dog_mpi.support.quick_imports import quick_imports

if TYPE_CHECKING:
    from dog_mpi.comm.team import Team


def run(arguments: Namespace) -> int:
    path = one_path(arguments)

    def configure() -> Config:
        from dog_mpi.config.load import load_config

        return load_config(path, arguments.overrides)

    return _execute(configure, arguments.out, arguments.began, resume=False)


def resume(arguments: Namespace) -> int:
    folder = required_path(arguments, "the run's folder")

    def configure() -> Config:
        from dog_mpi.config.load import read_overrides
        from dog_mpi.engine.storage.run_folder import saved_config

        return saved_config(folder, read_overrides(arguments.overrides))

    return _execute(configure, folder, arguments.began, resume=True)


def joined_team() -> "Team":
    """Starts MPI. Modules that import it can be imported only after this has checked that it is there."""
    with startup.time_limit(), quick_imports():
        comm = startup.world(own_process=True)
        import dog_mpi.engine.job  # noqa: F401 - now, so that no rank waits in a collective for another's imports
        from dog_mpi.comm.team import Team

        gc.freeze()  # Modules are never garbage, and scanning them is a tenth of a worker's start and exit.
        gc.enable()
        return Team(comm)


def announce_stop() -> None:
    if startup.launched_as()[2] == 0:
        os.write(sys.stderr.fileno(), b"\nstopping with a checkpoint; press Ctrl-C again to quit without one\n")


def _execute(configure: Callable[[], Config], out: Path | None, began: float, resume: bool) -> int:
    signals = Signals(on_interrupt=announce_stop)
    with signals.caught():
        with signals.nothing_to_save():
            team = joined_team()
        from dog_mpi.engine.job import Job

        job = Job(team, configure, out, resume, on_stall=end_job, signals=signals, began=began)
        folder, finished, summary = job.execute()
    if summary:
        from dog_mpi.cli.printout import describe_run

        print(describe_run(summary, folder))
    return 0 if finished else EXIT_STOPPED
