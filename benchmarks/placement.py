"""The share of a graph's edges that cross hosts, beside METIS called directly and the order by number.

python benchmarks/placement.py [NODES] [HOSTS] [RANKS]
"""

import argparse
import time

import numpy as np
import pymetis
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from dog_mpi.config.schema import Topology
from dog_mpi.graphs.mixing_graph import MixingGraph
from dog_mpi.graphs.placement import place
from dog_mpi.graphs.topologies import build_mixing_graph

GRAPHS = {
    "ring": Topology(name="ring"),
    "torus": Topology(name="torus"),
    "random geometric": None,
    "random, degree 15": Topology(name="random-regular", degree=15),
    "Watts-Strogatz": Topology(name="watts-strogatz", degree=4, rewire=0.1),
}


def geometric(nodes: int, degree: int = 12) -> MixingGraph:
    points = np.random.default_rng(0).random((nodes, 2))
    pairs = KDTree(points).query_pairs((degree / np.pi / nodes) ** 0.5, output_type="ndarray")
    one_way = csr_array((np.ones(len(pairs)), pairs.T), shape=(nodes, nodes))
    return MixingGraph("file", [one_way + one_way.T])


def compare(name: str, mixing: MixingGraph, hosts: int, ranks: int) -> None:
    graph, dealt = mixing.union.copy(), np.arange(ranks) % hosts
    graph.setdiag(0)
    graph.eliminate_zeros()
    began = time.process_time()
    placed = dealt[place(mixing, dealt, follow_graph=True)]
    seconds = time.process_time() - began
    metis = pymetis.part_graph(hosts, pymetis.CSRAdjacency(graph.indptr.astype(int), graph.indices.astype(int)))
    by_number = np.arange(len(placed)) * hosts // len(placed)
    receivers, senders = graph.nonzero()
    shares = [np.mean(own[receivers] != own[senders]) for own in (by_number, np.asarray(metis.vertex_part), placed)]
    ratio = shares[2] / min(shares[:2])
    print(f"{name:20}" + "".join(f"{share:11.2%}" for share in shares) + f"{ratio:11.2f}{seconds:11.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for size, default in (("nodes", 4096), ("hosts", 32), ("ranks", 4096)):
        parser.add_argument(size, type=int, nargs="?", default=default)
    sizes = parser.parse_args()
    print(" " * 20 + "".join(f"{title:>11}" for title in ("by number", "METIS", "dog_mpi", "ratio", "seconds")))
    for name, keys in GRAPHS.items():
        mixing = build_mixing_graph(keys, sizes.nodes, 0) if keys else geometric(sizes.nodes)
        compare(name, mixing, sizes.hosts, sizes.ranks)
