"""Gossip in the user's own PyTorch loop."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dog_mpi.comm import startup

if TYPE_CHECKING:
    from dog_mpi.api.own_loop.node import Node


def decentralize(
    module: Any, optimizer: Any, *, comm: startup.Comm | None = None, out: str | Path | None = None, **keys: Any
) -> "Node":
    """Make this rank a node, so that each `optimizer.step()` is a round. Every rank makes the same call.

    Keywords are the config's keys, such as `algorithm="choco"` or `gossip={"codec": "top-k"}`. With `out`, the run's
    results go into that folder when the node is closed. If `optimizer` is a list, the last one's step ends a round.
    """
    comm = startup.world() if comm is None else comm
    from dog_mpi.api.own_loop.node import Node  # It loads MPI, which `world` has checked first.

    return Node(comm, module, optimizer, None if out is None else Path(out), keys)
