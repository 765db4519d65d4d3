"""How a job that has failed says so, once, and ends."""

import sys
import time
from typing import NoReturn

from dog_mpi.comm import startup
from dog_mpi.errors import JobError

SPEAKING_SECONDS = 1.5


def report_error(error: JobError) -> None:
    comm = startup.joined_world()
    if comm and error.speaker is None:
        time.sleep(SPEAKING_SECONDS * min(comm.rank, 2))  # Where several ranks fail alike, the first speaks for all.
        end_job(f"rank {comm.rank}: {error}", error.exit_status)
    elif comm.rank == error.speaker if comm else startup.launched_as()[2] == 0:
        print(f"dog_mpi: {error}", file=sys.stderr, flush=True)
    elif not comm:
        startup.let_speaker_finish()


def end_job(message: str, status: int = 1) -> NoReturn:
    print(f"dog_mpi: {message}", file=sys.stderr)
    startup.abort(status)
