"""An overlay: the graph of the nodes that talk, on the physical network that carries their messages."""

from typing import NamedTuple

from dog_mpi.config.schema import Topology
from dog_mpi.config.schema.network import NetworkKeys
from dog_mpi.graphs.from_files import graph_names
from dog_mpi.graphs.mixing_graph import MixingGraph
from dog_mpi.graphs.network.file import NetworkReader, read_network_file
from dog_mpi.graphs.network.physical import PhysicalNetwork, RoutedNetwork, UniformNetwork
from dog_mpi.graphs.topologies import build_mixing_graph
from dog_mpi.graphs.weights import metropolis


class Overlay(NamedTuple):
    graph: MixingGraph
    network: PhysicalNetwork


def build_network(keys: NetworkKeys, topology: Topology, nodes: int, read: NetworkReader) -> PhysicalNetwork:
    """The graph's file numbers the nodes even where no graph is used, so a number is one site under every algorithm."""
    if not keys.path:
        return UniformNetwork(keys)
    return RoutedNetwork(read(keys.path, keys, nodes, graph_names(topology, nodes)), keys)


def build_overlay(network: PhysicalNetwork, topology: Topology, nodes: int, seed: int, message_bytes: int) -> Overlay:
    """`message_bytes` is the size for which a spanning tree is made."""
    if topology.name == "spanning-tree" and isinstance(network, RoutedNetwork):
        return Overlay(MixingGraph(topology.name, [metropolis(network.spanning_tree(message_bytes))]), network)
    return Overlay(build_mixing_graph(topology, nodes, seed), network)


def node_names(keys: NetworkKeys, topology: Topology, nodes: int) -> list[str]:
    """Those that the graph's file gives the nodes, or else the network's. It is empty if neither gives any."""
    return graph_names(topology, nodes) or (read_network_file(keys.path, keys, nodes, None).names if keys.path else [])
