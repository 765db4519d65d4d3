"""The command line, in which rank 1 gets a signal as it reaches for a sweep's N-th run.

    python struck.py SIGNAL N sweep ...

A signal from outside could come after a short sweep has ended.
"""

import os
import signal
import sys
from itertools import count

from dog_mpi import cli
from dog_mpi.comm.startup import launched_as

name, last, *words = sys.argv[1:]
claims = count(1)


def strike(event, details):
    if event == "os.mkdir" and "/claims/" in str(details[0]) and next(claims) == int(last):
        os.kill(os.getpid(), signal.Signals[name])


if launched_as()[2] == 1:
    sys.addaudithook(strike)
sys.exit(cli.main(words))
