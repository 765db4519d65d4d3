"""The graph on the ranks: rank 0 plans it, and tells each rank its part."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config import Config
from dog_mpi.config.schema import Topology
from dog_mpi.graphs.links import Links
from dog_mpi.learning.algorithms import find_algorithm
from dog_mpi.learning.soundness import GraphKind, check_soundness

if TYPE_CHECKING:
    from dog_mpi.comm.team import Team
    from dog_mpi.graphs.mixing_graph import Network

DRAWN_EDGES = 5000  # Larger graphs are not kept for the report's picture.


class Layout(NamedTuple):
    """What only rank 0 knows."""

    graph: dict[str, Any]  # Facts for the summary.
    rho: float | None
    fingerprint: str
    owners: Array  # Each node's rank.
    messages: list[int]  # For each graph of the sequence, the messages between nodes in one exchange,
    rank_traffic: list[Array]  # and the (sender, receiver, rows) between ranks.
    edges: list[tuple[int, int]] | None
    node_names: list[str] | None
    notes: list[str]


class Hosting(NamedTuple):
    """What one rank knows: its nodes, and their links in each graph of the sequence."""

    nodes: Array
    graphs: list[Links]
    rho: float | None


def distribute(team: "Team", config: Config, known_rho: float | None = None) -> tuple[Hosting, Layout | None]:
    """This rank's part and, on rank 0, the whole. A resumed run keeps its rho, whose last bit depends on the CPU."""
    layout, parts = team.on_root(lambda: plan_layout(config, team.size, known_rho)) or (None, None)
    return team.scatter(parts), layout


def plan_layout(config: Config, ranks: int, known_rho: float | None = None) -> tuple[Layout, list[Hosting]]:
    from dog_mpi.graphs import placement  # Workers are spared SciPy.
    from dog_mpi.graphs.mixing_graph import build_network

    assert config.nodes is not None
    kind = find_algorithm(config).kind
    topology = config.topology if kind.talks_to == "neighbours" else Topology(name="disconnected")
    network = build_network(topology, config.nodes, config.seed)
    is_symmetric = not config.faults.any or not any((matrix != matrix.T).nnz for matrix in network.matrices)
    check_soundness(config, GraphKind(network.kind, is_symmetric), kind.sound_with, kind.talks_to)
    owners = placement.place(network, ranks, follow_graph=topology.placement == "graph")
    graphs = [placement.split_links(matrix, owners) for matrix in network.matrices]
    if config.faults.any:
        graphs = [placement.with_edge_ends(*pair, owners) for pair in zip(graphs, network.matrices, strict=True)]
    rho = network.rho if known_rho is None else known_rho
    traffic = [placement.rank_traffic(links) for links in graphs]
    layout = Layout(
        network.facts(),
        rho,
        network.fingerprint(),
        owners,
        network.links,
        traffic,
        _edges(network),
        network.node_names,
        network.notes,
    )
    if kind.talks_to == "everyone":
        layout = _as_all_reduce(layout, coded=config.gossip.codec != "none")
    hosted = placement.hosted_nodes(owners)
    return layout, [Hosting(nodes, list(own), layout.rho) for nodes, *own in zip(hosted, *graphs, strict=True)]


def _as_all_reduce(layout: Layout, coded: bool) -> Layout:
    hosted = np.bincount(layout.owners).tolist()
    pairs = [(rank, 0, hosted[rank] if coded else 1) for rank in range(1, len(hosted))]
    pairs += [(0, rank, 1) for rank in range(1, len(hosted))]
    return layout._replace(
        graph={"name": "all-reduce", "kind": "static", "components": 1},
        rho=0.0,
        messages=[2 * (len(layout.owners) - 1)],
        rank_traffic=[np.array(pairs, dtype=np.int64).reshape(-1, 3)],
        edges=None,
    )


def _edges(network: "Network") -> list[tuple[int, int]] | None:
    if sum(network.links) + network.matrices[0].shape[0] > 2 * DRAWN_EDGES:
        return None
    receivers, senders = network.union.nonzero()
    return [pair for pair in zip(senders.tolist(), receivers.tolist(), strict=True) if pair[0] != pair[1]]


def times_used(exchanges: Any, graphs: int) -> list[Any]:
    """How many of a channel's first exchanges go over each graph of the sequence."""
    return [(exchanges + graphs - 1 - place) // graphs for place in range(graphs)]
