import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import add_differences, drop_farthest
from dog_mpi.kernels.definitions.rules import Heard
from dog_mpi.learning.rules.tolerance import TolerantRule


class Nearest(TolerantRule):
    """A node drops the gossip.tolerate rows that are farthest from its own, and mixes the rest with their weights."""

    def add_pull(self, out: Array, heard: Heard, graph: int, links: Links, factor: float) -> None:
        drop_farthest(weights := np.empty_like(heard.weights), heard, self.channel.keys.tolerate)
        add_differences(out, heard._replace(weights=weights), factor)
