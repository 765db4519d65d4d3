"""The command line: the only code that prints errors, exits or aborts."""

import gc
import io
import sys
import time
from importlib import import_module

from dog_mpi.errors import JobError
from dog_mpi.support.quick_imports import quick_imports

with quick_imports():
    from typing import Any

    from dog_mpi.cli.arguments import parse
    from dog_mpi.cli.commands import COMMANDS
    from dog_mpi.cli.ending import end_job, report_error
    from dog_mpi.comm import startup

IMPORTED_AT = time.time()
MPI_COMMANDS = ("run", "resume", "sweep", "bench", "doctor")
EXIT_INTERRUPTED = 130


class _Output(io.FileIO):
    """Drops what a reader that has gone, such as `head`, no longer wants."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            return len(content)


def main(words: list[str] | None = None) -> int:
    startup.limit_threads()
    if sys.stdout is sys.__stdout__ and sys.stdout is not None:
        raw = _Output(sys.stdout.fileno(), "w", closefd=False)
        # A column's name may not fit the locale.
        sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(raw), sys.stdout.encoding, "backslashreplace", line_buffering=True
        )
    status = _status_of(sys.argv[1:] if words is None else words)
    sys.stdout.flush()
    startup.finalize()
    return status


def _status_of(words: list[str]) -> int:
    try:
        with quick_imports():
            arguments = parse(words)
            if arguments is None or (arguments.command not in MPI_COMMANDS and startup.launched_as()[2]):
                return 0  # Under a launcher, one process does the work of a serial command.
            if arguments.command in MPI_COMMANDS:
                gc.disable()  # Until the imports are done: see joined_team.
            module = import_module(f"dog_mpi.cli.{COMMANDS[arguments.command][0]}")
        arguments.began = IMPORTED_AT
        return getattr(module, arguments.command)(arguments) or 0
    except JobError as error:
        report_error(error)
        return error.exit_status
    except MemoryError as error:
        end_job(f"out of memory: {error}; use fewer nodes or a smaller model, or raise this job's limit")
    except KeyboardInterrupt:
        startup.abort(EXIT_INTERRUPTED)
    except BaseException:
        import traceback

        comm = startup.joined_world()
        print(f"dog_mpi: rank {comm.rank if comm else 0} failed:\n{traceback.format_exc()}", file=sys.stderr, end="")
        startup.abort(1)
