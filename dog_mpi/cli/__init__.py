"""The command line: the only code that prints errors, exits or aborts."""

import gc
import io
import sys
import time
from importlib import import_module

from dog_mpi.comm import startup
from dog_mpi.errors import JobError

IMPORTED_AT = time.time()
MPI_COMMANDS = ("run", "resume", "sweep", "doctor")
EXIT_INTERRUPTED = 130


def main(words: list[str] | None = None) -> int:
    startup.limit_threads()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A column's name may not fit the locale.
    status = _status_of(sys.argv[1:] if words is None else words)
    sys.stdout.flush()
    startup.finalize()
    return status


def _status_of(words: list[str]) -> int:
    from dog_mpi.cli.arguments import parse

    try:
        arguments = parse(words)
        if arguments is None or (arguments.command not in MPI_COMMANDS and startup.launched_as()[2]):
            return 0  # Under a launcher, one process does the work of a serial command.
        if arguments.command in MPI_COMMANDS:
            gc.disable()  # Until the imports are done: see joined_team.
        module, function = arguments.handler.split(":")
        return getattr(import_module(f"dog_mpi.cli.{module}"), function)(arguments) or 0
    except JobError as error:
        _report(error)
        return error.exit_status
    except KeyboardInterrupt:
        startup.abort(EXIT_INTERRUPTED)
    except BaseException:
        import traceback

        comm = startup.joined_world()
        print(f"dog_mpi: rank {comm.rank if comm else 0} failed:\n{traceback.format_exc()}", file=sys.stderr, end="")
        startup.abort(1)


def _report(error: JobError) -> None:
    comm = startup.joined_world()
    if comm and error.speaker is None:
        end_job(f"rank {comm.rank}: {error}", error.exit_status)
    elif comm.rank == error.speaker if comm else startup.launched_as()[2] == 0:
        print(f"dog_mpi: {error}", file=sys.stderr, flush=True)
    elif not comm:
        startup.let_speaker_finish()


def end_job(message: str, status: int = 1) -> None:
    print(f"dog_mpi: {message}", file=sys.stderr)
    startup.abort(status)
