from dog_mpi.arrays import Array
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import add_trimmed_means
from dog_mpi.kernels.definitions.rules import Heard
from dog_mpi.learning.rules.tolerance import TolerantRule


class TrimmedMean(TolerantRule):
    """After BRIDGE (Fang, Yang and Bajwa, 2022), with f = gossip.tolerate.

    In each coordinate, a node drops the f largest and the f smallest values that it heard. It takes the plain mean of
    the rest and its own value, whatever W is.
    """

    drops_per_liar = 2

    def add_pull(self, out: Array, heard: Heard, graph: int, links: Links, factor: float) -> None:
        add_trimmed_means(out, heard, self.channel.keys.tolerate, factor)
