"""What the tests of `decentralize` on four ranks share."""

import networkx as nx
import numpy as np
import torch
import yaml
from mpi4py import MPI

import dog_mpi
import oracle
from conftest import meet
from dog_mpi.learning.algorithms import ALGORITHMS
from helpers.own_loop import Script, Tied
from oracle.own_loop import Recomputation, flat, trainable

WORLD = MPI.COMM_WORLD
RANK, N, ROUNDS = WORLD.rank, 4, 12
ALLOWED = [name for name in ALGORITHMS if name != "auto"]
RING = [oracle.metropolis(nx.cycle_graph(N))]
ONE_PEER = [(np.eye(N) + np.roll(np.eye(N), shift, axis=0)) / 2 for shift in (1, 2)]


def keys_of(*words):
    """The keywords that say what `key.path=value` words do."""
    keys = {}
    for word in words:
        path, _, value = word.partition("=")
        *sections, last = path.split(".")
        place = keys
        for section in sections:
            place = place.setdefault(section, {})
        place[last] = yaml.safe_load(value)
    return keys


def joined(script, **keys):
    """A test that would hang fails soon."""
    keys = {"checkpoint": {"stall_seconds": 20}} | keys
    return dog_mpi.decentralize(script.module, script.optimizer, **keys)


def trained(script, batches=ROUNDS, **keys):
    with joined(script, **keys) as node:
        script.train(batches, node)
    return script


def from_rank_0(kind, dtype):
    script = kind(RANK, dtype)
    script.module.load_state_dict(kind(0, dtype).module.state_dict())
    return script


def save(script, node, name="saved"):
    torch.save({"node": node.state_dict(), "script": script.state_dict()}, f"{name}-{RANK}.pt")


def resumed(kind, batches, dtype=torch.float32, **keys):
    """In a script that has other initial values."""
    script, saved = kind(RANK, dtype, seed=1), torch.load(f"saved-{RANK}.pt", weights_only=True)
    with joined(script, **keys) as node:
        if kind is Tied:
            script.module.frozen.load_state_dict(Tied(0, dtype).module.frozen.state_dict())
        script.load_state_dict(saved["script"])
        node.load_state_dict(saved["node"])
        script.train(batches, node)
    return script


def of_all(value):
    meet()  # It sleeps, where MPI would spin.
    return np.array(WORLD.allgather(value))


def model_of(script):
    return flat(trainable(script.module))


def everything_of(script):
    return flat([*script.module.parameters(), *script.module.buffers()])


def times_warned(recwarn, text):
    return sum(text in str(one.message) for one in recwarn)


def loaded(folder):
    meet()
    return dog_mpi.load(folder)


def recomputation(kind=Script, algorithm="dog", wire=None, dtype=torch.float64, **options):
    return Recomputation([kind(node, dtype) for node in range(N)], wire or oracle.Wire(RING), algorithm, **options)


def assert_recomputed(script, algorithm="dog", wire=None, *, batches=ROUNDS, within=1e-9, case="", **options):
    """Only rank 0 recomputes, and so only its `wire` has counts."""
    models, buffers = of_all(model_of(script)), of_all(flat(script.module.buffers()))
    if RANK == 0:
        expected = recomputation(type(script), algorithm, wire, **options).play(batches)
        np.testing.assert_allclose(models, expected.models, rtol=0, atol=within, equal_nan=False, err_msg=case)
        np.testing.assert_allclose(buffers, expected.buffers, rtol=0, atol=within, equal_nan=False, err_msg=case)
