"""The command line, interrupted at a fixed point; a signal from outside could come after a short job has ended.

    python struck.py RANK N PART ACTION WORDS...

When RANK opens or makes a path that holds PART for the N-th time, it gets the signal named ACTION, or else waits until
the file ACTION exists.
"""

import os
import signal
import sys
from itertools import count
from pathlib import Path

from dog_mpi import cli
from dog_mpi.comm.startup import launched_as
from helpers.launch import wait_until

rank, last, part, action, *words = sys.argv[1:]
touches = count(1)


def strike(event, details):
    if event in ("open", "os.mkdir") and part in str(details[0]) and next(touches) == int(last):
        os.kill(os.getpid(), signal.Signals[action]) if action.startswith("SIG") else wait_until(Path(action).exists)


if launched_as()[2] == int(rank):
    sys.addaudithook(strike)
sys.exit(cli.main(words))
