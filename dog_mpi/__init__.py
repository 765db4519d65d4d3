"""Decentralized online learning over MPI."""

from importlib import import_module

from dog_mpi.errors import DivergedError, InputError
from dog_mpi.version import __version__

TYPE_CHECKING = False  # Not that of `typing`, whose imports the command line makes more quickly.
if TYPE_CHECKING:
    from typing import Any

# Imported on first use: the command line must limit BLAS threads before NumPy loads, and `load` needs no MPI.
_HOMES = {
    "run": "api.runs",
    "resume": "api.runs",
    "load": "results.reading",
    "Result": "results.reading",
    "sweep": "api.sweeps",
    "load_sweep": "api.sweeps",
    "report": "api.sweeps",
    "SweepResult": "api.sweeps",
    "Learner": "api.learner",
    "decentralize": "api.own_loop",
    "Algorithm": "learning.algorithms.base",
    "Gossip": "comm.gossip",
    "Gradient": "learning.algorithms.base",
    "Loss": "learning.losses",
    "Model": "learning.models.own",
    "Rule": "learning.rules.own",
    "Attack": "learning.attacks",
    "Codec": "comm.codecs.own",
    "Receiver": "learning.attacks.receivers",
    "Option": "config.options",
    "Consensus": "learning.algorithms.base",
    "EVERYTHING": "learning.soundness",
    "takes_factored_gradient": "learning.algorithms.base",
    "check_algorithm": "api.checks",
}

__all__ = ["DivergedError", "InputError", "__version__"]
__all__ += _HOMES


def __getattr__(name: str) -> "Any":
    if name not in _HOMES:
        raise AttributeError(f"module 'dog_mpi' has no attribute {name!r}")
    return getattr(import_module(f"dog_mpi.{_HOMES[name]}"), name)
