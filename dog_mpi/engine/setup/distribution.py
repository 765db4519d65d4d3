"""The graph on the ranks: rank 0 plans it, and tells each rank its part."""

from functools import partial
from typing import TYPE_CHECKING

from dog_mpi.config import ResolvedConfig
from dog_mpi.config.schema import Topology
from dog_mpi.graphs.layout import Hosting, Layout
from dog_mpi.learning.algorithms import find_algorithm
from dog_mpi.learning.soundness import GraphKind, check_soundness

if TYPE_CHECKING:
    from dog_mpi.comm.team import Team
    from dog_mpi.graphs.mixing_graph import MixingGraph

DRAWN_EDGES = 5000  # Larger graphs are not kept for the report's picture.


def distribute(team: "Team", config: ResolvedConfig, known_rho: float | None = None) -> tuple[Hosting, Layout | None]:
    """This rank's part and, on rank 0, the whole. A resumed run keeps its rho, whose last bit depends on the CPU."""
    layout, parts = team.on_root(lambda: plan_layout(config, team.size, known_rho)) or (None, None)
    return team.scatter(parts), layout


def plan_layout(config: ResolvedConfig, ranks: int, known_rho: float | None = None) -> tuple[Layout, list[Hosting]]:
    from dog_mpi.graphs import placement  # Workers are spared SciPy.
    from dog_mpi.graphs.mixing_graph import build_mixing_graph

    algorithm = find_algorithm(config)
    audience, sound_with = algorithm.audience, algorithm.kind.sound_with
    topology = config.topology if audience.uses_graph else Topology(name="disconnected")
    mixing = build_mixing_graph(topology, config.nodes, config.seed)
    is_symmetric = not config.faults.any or not any((matrix != matrix.T).nnz for matrix in mixing.matrices)
    check_soundness(config, GraphKind(mixing.kind, is_symmetric), partial(audience.objection, sound_with))
    owners = placement.place(mixing, ranks, follow_graph=topology.placement == "graph")
    graphs = [placement.split_links(matrix, owners) for matrix in mixing.matrices]
    if config.faults.any:
        graphs = [placement.with_edge_ends(*pair, owners) for pair in zip(graphs, mixing.matrices, strict=True)]
    rho = mixing.rho if known_rho is None else known_rho
    traffic = [placement.rank_traffic(links) for links in graphs]
    layout = Layout(
        mixing.facts(),
        rho,
        mixing.fingerprint(),
        owners,
        mixing.links,
        traffic,
        _edges(mixing),
        mixing.node_names,
        mixing.notes,
    )
    layout, hosted = audience.lay_out(layout, config), placement.hosted_nodes(owners)
    facts = layout.rho, mixing.kind == "static"
    return layout, [Hosting(nodes, list(own), *facts) for nodes, *own in zip(hosted, *graphs, strict=True)]


def _edges(mixing: "MixingGraph") -> list[tuple[int, int]] | None:
    if sum(mixing.links) + mixing.matrices[0].shape[0] > 2 * DRAWN_EDGES:
        return None
    receivers, senders = mixing.union.nonzero()
    return [pair for pair in zip(senders.tolist(), receivers.tolist(), strict=True) if pair[0] != pair[1]]
