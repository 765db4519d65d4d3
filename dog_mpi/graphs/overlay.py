"""An overlay: the graph of the nodes that talk, on the physical network that carries their messages."""

from typing import NamedTuple

from dog_mpi.config.schema import Topology
from dog_mpi.config.schema.network import NetworkKeys
from dog_mpi.graphs.mixing_graph import MixingGraph, build_mixing_graph
from dog_mpi.graphs.physical import PhysicalNetwork, RoutedNetwork, UniformNetwork
from dog_mpi.graphs.weights import metropolis


class Overlay(NamedTuple):
    graph: MixingGraph
    network: PhysicalNetwork


def build_overlay(topology: Topology, keys: NetworkKeys, nodes: int, seed: int, message_bytes: int) -> Overlay:
    """`message_bytes` is the size for which a spanning tree is made."""
    if not keys.path:
        return Overlay(build_mixing_graph(topology, nodes, seed), UniformNetwork(keys))
    if topology.name == "spanning-tree":
        network = RoutedNetwork(keys.path, keys, nodes)
        return Overlay(MixingGraph(topology.name, [metropolis(network.spanning_tree(message_bytes))]), network)
    graph = build_mixing_graph(topology, nodes, seed)
    return Overlay(graph, RoutedNetwork(keys.path, keys, nodes, graph.node_names))
