"""Which mixing matrices a run cannot use, and why."""

from typing import TYPE_CHECKING, get_args

from dog_mpi.config import ResolvedConfig
from dog_mpi.errors import InputError
from dog_mpi.graphs.balance import Balance
from dog_mpi.learning.algorithms import ChosenAlgorithm
from dog_mpi.learning.soundness import GraphKind, check_soundness

if TYPE_CHECKING:
    from dog_mpi.graphs.mixing_graph import MixingGraph


def graph_refusals(
    config: ResolvedConfig, algorithm: ChosenAlgorithm, mixing: "MixingGraph", can_build: bool
) -> dict[Balance, str]:
    """Why the run cannot use a matrix of each balance, if it cannot. A function may give any of them later on."""
    refusals, kind = {}, mixing.kind
    if kind == "directed" and mixing.balances == ("symmetric",):
        kind = "changing" if len(mixing.matrices) > 1 else "static"
    for balance in get_args(Balance):
        try:
            check_soundness(config, GraphKind(kind, balance), algorithm.audience, algorithm.kind.sound_with)
            if can_build:
                _check_graph(algorithm, mixing, balance)
        except InputError as error:
            refusals[balance] = str(error)
    return refusals


def _check_graph(algorithm: ChosenAlgorithm, mixing: "MixingGraph", balance: Balance) -> None:
    if algorithm.audience.uses_edges and mixing.endless:
        raise InputError(
            f"algorithm.name={algorithm.name} sends a row over each of a node's edges, and topology.name={mixing.name} "
            "has new edges in each exchange; use one graph, or several that take turns"
        )
    if algorithm.kind.needs_graph == "symmetric" and balance != "symmetric":
        raise InputError(
            f"algorithm.name={algorithm.name} needs a graph in which both ends of an edge give each other the same "
            f"weight, and topology.name={mixing.name} is none"
        )
    if algorithm.kind.needs_graph == "tree" and not mixing.is_tree:
        raise InputError(
            f"algorithm.name={algorithm.name} needs a tree, which joins all nodes by two-way edges and has no cycle; "
            "use topology.name=binary-tree, star or spanning-tree, or a file with a tree"
        )
