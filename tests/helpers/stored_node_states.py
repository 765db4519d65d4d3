"""The runs of `decentralize` in tests/stored/node_states/, on four ranks. Those archives also rely on the scripts."""

import torch
from mpi4py import MPI

import dog_mpi
from helpers.own_loop import Momentum, Normalised, Script, Tied

BATCHES = [5, 3, 5, 4]
TIMED = {"network": {"latency": "3ms", "compute": "1ms"}}
# Each has a script, a type, an algorithm and further keys.
CASES = {
    "statistics": (Normalised, torch.float32, "dog", TIMED),
    "in-flight": (Script, torch.float64, "dog", TIMED | {"gossip": {"delay": 2}, "faults": {"message_loss": 0.3}}),
    "choco": (Script, torch.float64, "choco", {"gossip": {"codec": "quantize"}}),
    "tied": (Tied, torch.float64, "tracking", {}),
    "cog": (Momentum, torch.float32, "cog", {}),
}


def store():
    rank = MPI.COMM_WORLD.rank
    for name, (kind, dtype, algorithm, keys) in CASES.items():
        script = kind(rank, dtype)
        with dog_mpi.decentralize(script.module, script.optimizer, algorithm=algorithm, **keys, out=name) as node:
            script.train(BATCHES[rank], node)
            node.record(test_loss=rank)
            with node.mean_model():
                node.record(test_loss=0.25)
            saved = {"node": node.state_dict(), "script": script.state_dict(), "module": script.module.state_dict()}
            torch.save(saved, f"{name}-{rank}.pt")
