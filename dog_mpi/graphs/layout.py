"""A graph once its nodes are placed on ranks."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.graphs.balance import Balance
from dog_mpi.graphs.links import Links
from dog_mpi.graphs.matching import RandomMatching

if TYPE_CHECKING:
    from dog_mpi.graphs.overlay import Overlay


class Layout(NamedTuple):
    """What only rank 0 knows."""

    graph: dict[str, Any]  # Facts for the summary.
    rho: float | None
    fingerprint: str
    owners: Array  # Each node's rank.
    hosts: Array  # Each rank's host. Hosts are numbered in the order of their first ranks.
    messages: list[int]  # For each graph of the sequence, the messages between nodes in one exchange,
    rank_traffic: list[Array]  # and the (sender, receiver, rows) between ranks.
    edges: list[tuple[int, int]] | None
    node_names: list[str] | None
    notes: list[str]
    overlay: "Overlay | None" = None  # Only where the run's time is simulated.
    edge_traffic: list[Array] | None = None  # Like `rank_traffic`, where each edge may carry a row of its own.

    def gathered_places(self) -> Array:
        """Where each node stands once the ranks' rows have been gathered, rank after rank."""
        return np.argsort(np.argsort(self.owners, kind="stable"))

    def as_all_reduce(self, is_coded: bool) -> "Layout":
        """The same nodes on the same ranks, with a mean over all of them in place of the graph."""
        hosted = np.bincount(self.owners).tolist()
        pairs = [(rank, 0, hosted[rank] if is_coded else 1) for rank in range(1, len(hosted))]
        pairs += [(0, rank, 1) for rank in range(1, len(hosted))]
        return self._replace(
            graph={"name": "all-reduce", "kind": "static", "components": 1},
            rho=0.0,
            messages=[2 * (len(self.owners) - 1)],
            rank_traffic=[np.array(pairs, dtype=np.int64).reshape(-1, 3)],
            edges=None,
        )


class FunctionPlan(NamedTuple):
    """What rank 0 has found out for the user's function of graphs."""

    refusals: dict[Balance, str]  # The kinds of graph that the algorithm cannot use, each with the message.
    batch: int  # How many graphs a rank makes at a time.
    needs_ends: bool  # Whether the links must have their `ends`.


class Hosting(NamedTuple):
    """What one rank knows: its nodes, and their links in each graph of the sequence."""

    nodes: Array
    graphs: list[Links]
    rho: float | None
    is_static: bool  # Whether all exchanges go by one doubly stochastic matrix.
    is_directed: bool  # Whether the weights that a node gets may add up to something else than 1.
    endless: RandomMatching | FunctionPlan | None = None  # If each exchange has a graph of its own.


def times_used(exchanges: Any, graphs: int) -> list[Any]:
    """How many of a channel's first exchanges go over each graph of the sequence."""
    return [(exchanges + graphs - 1 - place) // graphs for place in range(graphs)]
