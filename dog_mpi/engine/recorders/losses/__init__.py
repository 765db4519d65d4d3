"""The losses that the nodes suffer."""

from dog_mpi.engine.recorders.losses.recorder import Losses

__all__ = ["Losses"]
