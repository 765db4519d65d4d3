"""The graph on the ranks: rank 0 plans it, and tells each rank its part."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from dog_mpi.arrays import FLOAT64, Array, RowType
from dog_mpi.comm.codecs import make_codec
from dog_mpi.comm.footprint import Rows, flight_bytes, table_bytes
from dog_mpi.comm.wiring import Wiring
from dog_mpi.config import ResolvedConfig
from dog_mpi.config.schema import Topology
from dog_mpi.engine.round.footprint import WEIGHT_BYTES, expected_degree, least_parameters, loop_bytes
from dog_mpi.engine.setup.beginning import Beginning
from dog_mpi.errors import InputError
from dog_mpi.graphs.layout import FunctionPlan, Hosting, Layout
from dog_mpi.graphs.links import Links
from dog_mpi.graphs.matching import HostedMatching, RandomMatching
from dog_mpi.learning.algorithms import find_algorithm
from dog_mpi.learning.attacks import ATTACK, is_aimed
from dog_mpi.learning.models import MODEL
from dog_mpi.learning.noise import make_mechanism
from dog_mpi.learning.rules import rule_class
from dog_mpi.support.memory import Budget

if TYPE_CHECKING:
    from dog_mpi.comm.team import Team
    from dog_mpi.graphs.mixing_graph import MixingGraph

DRAWN_EDGES = 5000  # Larger graphs are not kept for the report's picture.
# The ranks make and compare this many of a function's graphs at a time, or fewer with this many weights in all.
BATCH_GRAPHS, BATCH_WEIGHTS = 32, 200_000
NEW_RUN = Beginning()


def needs_model_size(config: ResolvedConfig) -> bool:
    """Whether the graph depends on the model's size, which is known only once the ranks have opened their data."""
    return config.topology.name == "spanning-tree"


def distribute(
    team: "Team",
    config: ResolvedConfig,
    beginning: Beginning = NEW_RUN,
    parameters: int | None = None,
    row_type: RowType = FLOAT64,
    any_graph: bool = False,
) -> tuple[Hosting, Layout | None]:
    """This rank's part and, on rank 0, the whole. A resumed run keeps its rho, unless that was wrong.

    If it `needs_model_size`, the graph has no edges until `parameters` is given. That moves no node to another rank.
    With `any_graph`, it is not asked whether the algorithm suits the graph.
    """

    def plan() -> tuple[Layout, list[Hosting]]:
        MODEL.check_name(config.model.name)
        _check_memory(config, team.size, team.ranks_on_host)
        return plan_layout(config, team.hosts, beginning, parameters, row_type, any_graph)

    layout, parts = team.on_root(plan) or (None, None)
    hosting = team.scatter(parts)
    if hosting.endless:  # Its links need every node's rank, so each rank makes its own.
        owners = team.broadcast(layout and layout.owners)
        if isinstance(hosting.endless, FunctionPlan):
            first = _first_of_function(team, config, hosting.endless, owners)
        else:
            first = HostedMatching(hosting.endless, owners, team.rank, hosting.nodes).links(0)
        hosting = hosting._replace(graphs=[first])
    return hosting, layout


def _first_of_function(team: "Team", config: ResolvedConfig, plan: FunctionPlan, owners: Array) -> Links:
    from dog_mpi.graphs.own.function import GraphFunction  # Other workers are spared SciPy.
    from dog_mpi.graphs.own.hosted import HostedFunction

    function = team.on_all(lambda: GraphFunction(config.topology, config.nodes, config.seed))
    comm = team.duplicate("graphs")

    def take_largest(values: Array) -> None:
        with team.counting("reports"):
            team.finish(team.begin_largest(values, comm), patiently=False)

    hosted = HostedFunction(function, *plan, owners, team.rank, take_largest if team.size > 1 else None)
    return team.on_all(lambda: hosted.links(0))


def host_by_number(
    team: "Team", config: ResolvedConfig, parameters: int | None = None, row_type: RowType = FLOAT64
) -> tuple[Hosting, Layout | None]:
    """For a user's own program, in which each rank brings the data of the node with its number."""
    by_number = replace(config, topology=replace(config.topology, placement="blocks"))
    return distribute(team, by_number, parameters=parameters, row_type=row_type)


def _check_memory(config: ResolvedConfig, ranks: int, ranks_on_host: int) -> None:
    """The least that the config could need, since a large graph is slow to build. The round loop checks the rest."""
    algorithm, hosted = find_algorithm(config), math.ceil(config.nodes / ranks)
    parameters, mechanism = least_parameters(config.model, config.data), make_mechanism(config.privacy)
    width, graphs = algorithm.row_width(parameters), [Rows(hosted)] if algorithm.audience.uses_graph else []
    channel = Wiring.of(config), graphs, width, 8 * width * (config.gossip.codec == "none"), False
    what = f"on one rank, {hosted:,} nodes" + f" of at least {parameters:,} parameters" * (parameters > 1)
    budget = Budget(ranks_on_host)
    budget.add(loop_bytes(config, algorithm.kind, hosted, parameters, FLOAT64, mechanism) + table_bytes(*channel), what)
    if config.gossip.delay:
        budget.add(flight_bytes(*channel), "the exchanges in flight on one rank", "lower gossip.delay or gossip.steps")
    degree = expected_degree(config.topology, config.nodes) * len(graphs)
    if degree > 2:  # Some sparse graphs have fewer edges than a ring.
        rule_class(config.gossip.rule).require_memory(budget, [int(hosted * degree)], hosted, 8 * width)
    what, advice = f"the graph of {config.nodes:,} nodes on rank 0", "use fewer nodes, or a sparser topology"
    Budget().add(WEIGHT_BYTES * config.nodes * (1 + degree), what, advice)


def plan_layout(
    config: ResolvedConfig,
    hosts: Sequence[str] | Array,
    beginning: Beginning = NEW_RUN,
    parameters: int | None = None,
    row_type: RowType = FLOAT64,
    any_graph: bool = False,
) -> tuple[Layout, list[Hosting]]:
    """The whole, and each rank's part. `hosts` has the name or the number of each rank's host."""
    from dog_mpi.engine.setup.graph_refusals import graph_refusals
    from dog_mpi.graphs import placement  # Workers are spared SciPy.
    from dog_mpi.graphs.network.migration import network_reader
    from dog_mpi.graphs.overlay import build_network, build_overlay

    host_numbers = placement.number_hosts(hosts)
    algorithm, rule = find_algorithm(config), rule_class(config.gossip.rule)
    audience, needs_size = algorithm.audience, needs_model_size(config)
    aims = is_aimed(ATTACK.find(config.liars.attack)) and bool(config.liars.nodes)
    if aims and audience.takes_mean:
        raise InputError(
            f"liars.attack={config.liars.attack} sends each neighbour a row made from what that neighbour hears, but "
            f"algorithm.name={algorithm.name} takes a mean over all nodes, in which no node hears single rows"
        )
    can_build = audience.uses_graph and (parameters or not needs_size)
    topology = config.topology if can_build else Topology(name="disconnected")
    size = 0
    if needs_size and parameters:
        size = make_codec(config.gossip, parameters, config.seed, np.arange(0), row_type).row_bytes
    network = build_network(config.network, config.topology, config.nodes, network_reader(beginning.is_guarded))
    mixing, _ = overlay = build_overlay(network, topology, config.nodes, config.seed, size)
    refusals = {} if any_graph else graph_refusals(config, algorithm, mixing, can_build=bool(can_build))
    if refusal := next(filter(None, map(refusals.get, mixing.balances)), None):
        if {"row-stochastic", "column-stochastic"} <= set(mixing.balances):
            refusal = (
                f"algorithm.name={algorithm.name} cannot use these graphs: in some only the rows of W sum to 1, and in "
                "others only the columns; let the rows sum to 1 in all, as dog needs, or the columns, as push-sum does"
            )
        raise InputError(refusal)
    if mixing.failure and (config.rounds or 0) // config.gossip.every * config.gossip.steps > len(mixing.matrices):
        raise mixing.failure
    objection = rule.objection(algorithm.name, algorithm.kind.sends, config.topology, config.privacy)
    if objection and audience.uses_graph:
        raise InputError(f"gossip.rule={config.gossip.rule} is not sound with {objection}")
    needs_ends = config.faults.any or rule.needs_senders or aims or audience.uses_edges
    endless: RandomMatching | FunctionPlan | None = None
    if isinstance(mixing.endless, RandomMatching):
        endless = mixing.endless
    elif mixing.endless:
        largest = max(matrix.nnz for matrix in mixing.matrices)
        endless = FunctionPlan(refusals, min(BATCH_GRAPHS, math.ceil(BATCH_WEIGHTS / largest)), needs_ends)
    follows_graph = _may_move_nodes(config) and not isinstance(endless, RandomMatching)
    owners, matrices = placement.place(mixing, host_numbers, follows_graph), [] if endless else mixing.matrices
    graphs = [placement.split_links(matrix, owners) for matrix in matrices]
    if needs_ends:
        graphs = [placement.with_edge_ends(*pair, owners) for pair in zip(graphs, matrices, strict=True)]
    if "column-stochastic" in mixing.balances:
        graphs = [placement.with_surplus(*pair, owners) for pair in zip(graphs, matrices, strict=True)]
    rho = beginning.rho_of(mixing)
    traffic = [placement.rank_traffic(matrix, owners) for matrix in mixing.matrices]
    layout = Layout(
        mixing.facts(),
        rho,
        mixing.fingerprint(),
        owners,
        host_numbers,
        mixing.links,
        traffic,
        _edges(mixing),
        mixing.node_names or network.names,
        mixing.notes + network.notes,
        overlay if config.network.is_simulated else None,
        [placement.edge_traffic(matrix, owners) for matrix in matrices] if audience.uses_edges else None,
    )
    if audience.shares_one_model:
        layout = layout.as_all_reduce(is_coded=config.gossip.codec != "none")
    hosted = placement.hosted_nodes(owners)
    facts = layout.rho, mixing.kind == "static", mixing.kind == "directed" or isinstance(endless, FunctionPlan), endless
    return layout, [Hosting(nodes, list(own), *facts) for nodes, *own in zip(hosted, *graphs, strict=True)]


def _may_move_nodes(config: ResolvedConfig) -> bool:
    """Whether nodes may go to other ranks than their numbers say. Per-site data has set `topology.placement`."""
    return config.topology.placement == "graph" and not (
        needs_model_size(config)  # The ranks open their data before there is a graph.
        or config.data.source == "own-loop"  # Each rank brings the data of the node with its number.
        or config.output.predictions  # Users must know which host writes which node's file.
        or find_algorithm(config).audience.takes_mean  # A mean adds, and draws for its codec, in the ranks' order.
    )


def _edges(mixing: "MixingGraph") -> list[tuple[int, int]] | None:
    if mixing.endless or sum(mixing.links) + mixing.matrices[0].shape[0] > 2 * DRAWN_EDGES:
        return None
    receivers, senders = mixing.union.nonzero()
    return [pair for pair in zip(senders.tolist(), receivers.tolist(), strict=True) if pair[0] != pair[1]]
