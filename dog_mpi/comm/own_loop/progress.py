"""Keeps an exchange moving while the user's code runs.

MPI libraries send a long message only while some call of theirs is under way, and a forward pass makes none.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mpi4py import MPI

from dog_mpi.comm.channels import Channels
from dog_mpi.comm.team import Team

LONG_MESSAGE_BYTES = 1 << 16  # A shorter one leaves at once.
POLL_SECONDS = 1e-3


@contextmanager
def progressing(team: Team, channels: Channels) -> Iterator[None]:
    """A thread polls, where MPI allows one. Within a host it would only take the copying from the same cores."""
    long = [one.channel for one in channels.opened if one.row_bytes >= LONG_MESSAGE_BYTES]
    if team.ranks_on_host == team.size or not long or MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        yield
        return
    ending = threading.Event()

    def poll() -> None:
        while not ending.wait(POLL_SECONDS):
            if any(channel.is_pending for channel in long):
                team.comm.Iprobe()

    thread = threading.Thread(target=poll, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join()
