"""An overlay: the graph of the nodes that talk, on the physical network that carries their messages."""

from typing import NamedTuple

from dog_mpi.config import ResolvedConfig
from dog_mpi.config.schema import Topology
from dog_mpi.graphs.from_files import read_graphs
from dog_mpi.graphs.mixing_graph import MixingGraph
from dog_mpi.graphs.network_file import read_network_file
from dog_mpi.graphs.physical import PhysicalNetwork, RoutedNetwork, UniformNetwork
from dog_mpi.graphs.topologies import build_mixing_graph
from dog_mpi.graphs.weights import metropolis


class Overlay(NamedTuple):
    graph: MixingGraph
    network: PhysicalNetwork


def build_overlay(config: ResolvedConfig, topology: Topology, message_bytes: int, is_guarded: bool = True) -> Overlay:
    """`topology` may differ from the config's, as it does for an algorithm that uses no graph.

    The config's graph file numbers the nodes all the same, so that a number means one site under every algorithm.
    `message_bytes` is the size for which a spanning tree is made, and `is_guarded` is for `read_network_file`.
    """
    keys, nodes = config.network, config.nodes
    if not keys.path:
        return Overlay(build_mixing_graph(topology, nodes, config.seed), UniformNetwork(keys))
    network = RoutedNetwork(keys.path, keys, nodes, _graph_names(config), is_guarded)
    if topology.name == "spanning-tree":
        return Overlay(MixingGraph(topology.name, [metropolis(network.spanning_tree(message_bytes))]), network)
    return Overlay(build_mixing_graph(topology, nodes, config.seed), network)


def node_names(config: ResolvedConfig) -> list[str]:
    """Those that the graph's file gives the nodes, or else the network's. It is empty if neither gives any."""
    names, keys = _graph_names(config), config.network
    return names or (read_network_file(keys.path, keys, config.nodes, None).names if keys.path else [])


def _graph_names(config: ResolvedConfig) -> list[str] | None:
    return read_graphs(config.topology, config.nodes).node_names if config.topology.path else None
