"""Prints, for each list of keys in the argument, the packets that all hosts together send in a round."""

import json
import sys
from pathlib import Path

from mpi4py import MPI

import dog_mpi

WORLD = MPI.COMM_WORLD
FEW, MANY = 40, 240


def sent():
    return int(Path("/sys/class/net/eth0/statistics/tx_packets").read_text())


def packets(words, rounds):
    before = sent()
    dog_mpi.run(None, *words, f"rounds={rounds}", "regret.static=false", "output.probes=false", comm=WORLD)
    return sent() - before


found = []
for words in json.loads(sys.argv[1]):
    _, few, many = (packets(words, rounds) for rounds in (FEW, FEW, MANY))  # The first run opens the connections.
    found.append(WORLD.allreduce(many - few) / (MANY - FEW))
if WORLD.rank == 0:
    print(json.dumps(found))
