"""From the `topology` keys to the mixing matrices of a run."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from dog_mpi.arrays import Sparse
from dog_mpi.config.schema import Topology, as_list
from dog_mpi.errors import InputError
from dog_mpi.graphs import weights
from dog_mpi.graphs.built_in import build_graph
from dog_mpi.graphs.from_files import read_graphs
from dog_mpi.graphs.matching import RandomMatching
from dog_mpi.graphs.spectrum import find_rho

MAX_TURNS = 256  # Each has a communicator, and MPICH has about 2,000.
# Forecasts take the first random matchings for all of them: this many, or fewer of this many nodes in all.
SAMPLED_MATCHINGS, SAMPLED_NODES = 64, 100_000


@dataclass
class MixingGraph:
    """A graph with its mixing weights."""

    name: str
    matrices: list[Sparse]  # One mixing matrix, or several that take turns.
    directed: bool = False  # Not doubly stochastic, so only push-sum averages correctly.
    lattice: tuple[int, ...] | None = None
    node_names: list[str] | None = None  # The file's id of each node, unless those are the node numbers.
    notes: list[str] = field(default_factory=list)  # What the user should know of how the files were read.
    matching: RandomMatching | None = None  # With it, `matrices` are only the first of an endless sequence.

    @property
    def kind(self) -> str:
        return "directed" if self.directed else "changing" if len(self.matrices) > 1 or self.matching else "static"

    @property
    def links(self) -> list[int]:
        """Messages in one exchange of each turn."""
        return [int(matrix.nnz - np.count_nonzero(matrix.diagonal())) for matrix in self.matrices]

    @cached_property
    def union(self) -> Sparse:
        """Nonzero wherever any turn is."""
        return sum(self.matrices[1:], self.matrices[0])

    @cached_property
    def rho(self) -> float | None:
        return self.matching.rho if self.matching else find_rho(self.matrices, self.kind == "static", self.lattice)

    def facts(self) -> dict[str, Any]:
        degrees = np.concatenate([np.diff(matrix.indptr) - (matrix.diagonal() != 0) for matrix in self.matrices])
        components = 1 if self.matching else connected_components(self.union, connection="weak", return_labels=False)
        return {
            "name": self.name,
            "kind": self.kind,
            "turns": None if self.matching else len(self.matrices),
            "degree": {"min": int(degrees.min()), "mean": float(degrees.mean()), "max": int(degrees.max())},
            "components": int(components),
        }

    def fingerprint(self) -> str:
        sums = hashlib.sha256()
        for matrix in self.matrices:
            for part in (matrix.indptr.astype("<i8"), matrix.indices.astype("<i4"), matrix.data):
                sums.update(part)
        return sums.hexdigest()


def build_mixing_graph(topology: Topology, nodes: int, seed: int) -> MixingGraph:
    """Any but the spanning tree, which `build_overlay` makes."""
    seed = seed if topology.seed is None else topology.seed
    if topology.name == "random-matching":
        matching, sampled = RandomMatching(nodes, seed), min(SAMPLED_MATCHINGS, -(-SAMPLED_NODES // nodes))
        matrices = [weights.with_partners(matching.partners(exchange)) for exchange in range(sampled)]
        return MixingGraph(topology.name, matrices, matching=matching)
    if topology.name == "one-peer-exponential":
        return MixingGraph(topology.name, weights.one_peer_exponential(nodes), lattice=(nodes,))
    if topology.name == "file":
        return _from_files(topology, nodes)
    graph = build_graph(topology, nodes, seed)
    return MixingGraph(topology.name, [weights.metropolis(graph.adjacency)], lattice=graph.lattice)


def _from_files(topology: Topology, nodes: int) -> MixingGraph:
    paths = as_list(topology.path)
    if len(paths) > MAX_TURNS:
        raise InputError(f"topology.path lists {len(paths)} graphs; the limit is {MAX_TURNS}")
    graphs, node_names, notes = read_graphs(topology, nodes)
    names = node_names or range(nodes)
    components = weights.strong_components([graph.adjacency for graph in graphs])
    matrices = []
    for graph, path in zip(graphs, paths, strict=True):
        if graph.weighted:
            matrices.append(weights.users_weights(graph, path, names, notes))
        elif graph.directed:
            matrices.append(weights.push_weights(graph.adjacency, components))
        else:
            matrices.append(weights.metropolis(graph.adjacency))
    components = weights.strong_components(matrices)
    for graph, matrix, path in zip(graphs, matrices, paths, strict=True):
        receivers, senders = matrix.nonzero()
        if graph.weighted and len(drained := senders[components[receivers] != components[senders]]):
            raise InputError(
                f"{path}: weight that node {names[drained[0]]} sends never comes back, so push-sum would divide by "
                "zero; set topology.weights=metropolis for weights that allow this"
            )
    return MixingGraph("file", matrices, any(graph.directed for graph in graphs), node_names=node_names, notes=notes)
