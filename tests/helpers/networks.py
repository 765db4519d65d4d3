"""Networks from files, without a run around them."""

from dog_mpi.config.schema.network import NetworkKeys
from dog_mpi.graphs.network.file import read_network_file
from dog_mpi.graphs.network.physical import RoutedNetwork


def read_network(path, nodes=3, graph_names=None, **keys):
    keys = NetworkKeys(**keys)
    return RoutedNetwork(read_network_file(str(path), keys, nodes, graph_names), keys)
