"""Rank 0's view of the graph on the ranks, from which the models' traffic follows exactly."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config import Config
from dog_mpi.config.schema import Topology
from dog_mpi.learning.algorithms import find_algorithm
from dog_mpi.learning.combinations import check_combination
from dog_mpi.network.build import Network, build_network
from dog_mpi.network.links import Links
from dog_mpi.network.placement import hosted_nodes, place, rank_traffic, split_links

DRAWN_EDGES = 5000  # Larger graphs are not kept for the report's picture.


class Layout(NamedTuple):
    graph: dict[str, Any]  # Facts for the summary.
    rho: float | None
    fingerprint: str
    owners: Array  # Each node's rank.
    every: int
    links: list[int]  # For each turn, the messages between nodes
    rank_traffic: list[Array]  # and the (sender, receiver, models) between ranks.
    edges: list[tuple[int, int]] | None

    def exchanges(self, rounds: Any) -> list[Any]:
        """How often each turn has come after so many rounds."""
        turns = len(self.links)
        return [(rounds // self.every + turns - 1 - turn) // turns for turn in range(turns)]

    def messages(self, rounds: Any) -> Any:
        return sum(count * links for count, links in zip(self.exchanges(rounds), self.links, strict=True))

    def models_between_ranks(self, rounds: Any) -> Any:
        sent = [int(pairs[:, 2].sum()) for pairs in self.rank_traffic]
        return sum(count * models for count, models in zip(self.exchanges(rounds), sent, strict=True))

    def pair_traffic(self, since: int, until: int, row_bytes: int) -> Iterator[tuple[int, int, int, int]]:
        """(sender, receiver, bytes, messages) for the rounds after `since`."""
        for pairs, before, after in zip(self.rank_traffic, self.exchanges(since), self.exchanges(until), strict=True):
            for sender, receiver, models in pairs.tolist():
                yield sender, receiver, (after - before) * models * row_bytes, after - before


def plan_layout(config: Config, ranks: int) -> tuple[Layout, list[Array], list[list[Links]]]:
    """The layout, and each rank's nodes and links."""
    assert config.nodes is not None
    talks_to = find_algorithm(config.algorithm)[0].talks_to
    topology = config.topology if talks_to == "neighbours" else Topology(name="disconnected")
    network = build_network(topology, config.nodes, config.seed)
    check_combination(config, network.kind)
    owners = place(network, ranks, follow_graph=topology.placement == "graph")
    turns = [split_links(weights, owners) for weights in network.turns]
    traffic = [rank_traffic(links) for links in turns]
    layout = Layout(
        network.facts(),
        network.rho,
        network.fingerprint(),
        owners,
        config.gossip.every,
        network.links,
        traffic,
        _edges(network),
    )
    if talks_to == "everyone":
        layout = _as_all_reduce(layout, coded=config.gossip.codec != "none")
    return layout, hosted_nodes(owners), [list(links) for links in zip(*turns, strict=True)]


def _as_all_reduce(layout: Layout, coded: bool) -> Layout:
    """Counted as the least that any all-reduce sends: a vector up and a vector down each edge of a spanning tree."""
    hosted = np.bincount(layout.owners).tolist()
    pairs = [(rank, 0, hosted[rank] if coded else 1) for rank in range(1, len(hosted))]
    pairs += [(0, rank, 1) for rank in range(1, len(hosted))]
    return layout._replace(
        graph={"name": "all-reduce", "kind": "static", "components": 1},
        rho=0.0,
        links=[2 * (len(layout.owners) - 1)],
        rank_traffic=[np.array(pairs, dtype=np.int64).reshape(-1, 3)],
        edges=None,
    )


def _edges(network: Network) -> list[tuple[int, int]] | None:
    if sum(network.links) + network.turns[0].shape[0] > 2 * DRAWN_EDGES:
        return None
    receivers, senders = network.union.nonzero()
    return [pair for pair in zip(senders.tolist(), receivers.tolist(), strict=True) if pair[0] != pair[1]]
