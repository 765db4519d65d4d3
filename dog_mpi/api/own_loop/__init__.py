"""Gossip in the user's own PyTorch loop."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dog_mpi.comm import startup
from dog_mpi.errors import InputError

if TYPE_CHECKING:
    from dog_mpi.api.own_loop.node import Node


def decentralize(
    module: Any, optimizer: Any, *, comm: startup.Comm | None = None, out: str | Path | None = None, **keys: Any
) -> "Node":
    """Make this rank a node, so that each `optimizer.step()` is a round. Every rank makes the same call.

    Keywords are the config's keys, such as `algorithm="choco"` or `gossip={"codec": "top-k"}`. With `out`, the run's
    results go into that folder when the node is closed. If `optimizer` is a list, the last one's step ends a round.
    """
    if comm is None and (comm := startup.world()).size == 1 and _is_under_torchrun():
        raise InputError("torchrun has started processes that MPI cannot join into one job; use mpirun instead")
    from dog_mpi.api.own_loop.node import Node  # It loads MPI, which `world` has checked first.

    return Node(comm, module, optimizer, None if out is None else Path(out), keys)


def _is_under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"
