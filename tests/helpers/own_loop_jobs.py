"""Scripts with `decentralize` that need a job of their own. The first argument names one, and the rest are its own."""

import json
import sys

import numpy as np
import torch
from mpi4py import MPI

import dog_mpi
from helpers.own_loop import Normalised, Script, Wide


def joined(**keys):
    script = Script(MPI.COMM_WORLD.rank)
    return script, dog_mpi.decentralize(script.module, script.optimizer, **keys)


def train_until_the_loader_breaks(script, node):
    script.train(3)
    if node.rank == 1:
        raise RuntimeError("the loader broke")
    script.train(3)


def raises_in_the_block():
    script, node = joined(out="run")
    with node:
        train_until_the_loader_breaks(script, node)


def raises_without_a_block():
    script, node = joined(out="run")
    train_until_the_loader_breaks(script, node)
    node.close()


def waits_in_its_own_barrier():
    script, node = joined(out="run", checkpoint={"stall_seconds": 1})
    with node:
        script.train(3 + 2 * node.rank)
        MPI.COMM_WORLD.Barrier()


def ends_without_closing():
    """Rank 1 leaves early."""
    script, node = joined(out="run")
    script.train(3)
    if node.rank == 1:
        sys.exit()
    script.train(3)


def monitored(plan):
    """Saves all bytes that Open MPI saw this rank send during each run's loop."""
    from helpers.monitored import WORLD, monitor

    kinds = {"Wide": Wide, "Normalised": Normalised}
    with monitor() as bytes_sent:
        for folder, (kind, keys) in json.loads(plan).items():
            script = kinds[kind](WORLD.rank, torch.float32)
            with dog_mpi.decentralize(script.module, script.optimizer, **keys, out=folder) as node:
                before = bytes_sent()
                script.train(20, node)
                seen = bytes_sent() - before
            np.save(f"seen-{folder}-{WORLD.rank}.npy", seen)


globals()[sys.argv[1]](*sys.argv[2:])
