"""Which rank hosts which nodes, and what must then travel between ranks."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from dog_mpi.arrays import Array, Sparse
from dog_mpi.graphs.links import EdgeEnds, Links
from dog_mpi.graphs.mixing_graph import MixingGraph


def number_hosts(hosts: Sequence[str] | Array) -> Array:
    """Each rank's host as a number, in the order of the hosts' first ranks, so that their names decide nothing."""
    numbers = {host: number for number, host in enumerate(dict.fromkeys(hosts))}
    return np.array([numbers[host] for host in hosts])


def place(mixing: MixingGraph, ranks: int, follow_graph: bool) -> Array:
    """Each node's rank: the best of a few equal-sized cuts, by the number of models that cross between ranks."""
    nodes = mixing.matrices[0].shape[0]
    blocks = np.repeat(np.arange(ranks, dtype=np.int32), nodes // ranks + (np.arange(ranks) < nodes % ranks))
    if not follow_graph or ranks in (1, nodes):
        return blocks
    union = mixing.union
    orders = [reverse_cuthill_mckee(union, symmetric_mode=mixing.kind == "static")]
    if mixing.lattice and len(mixing.lattice) == 2:
        orders.append(_z_order(mixing.lattice))
    candidates = [blocks, *(blocks[np.argsort(order)] for order in orders)]
    return min(candidates, key=lambda owners: len(_needs(union, owners, np.arange(nodes))))


def _z_order(shape: tuple[int, ...]) -> Array:
    """A grid's cells in an order whose runs are compact tiles."""
    row, column = np.indices(shape).reshape(2, -1)
    bits = range(max(shape).bit_length())
    return np.argsort(sum((row >> bit & 1) << (2 * bit + 1) | (column >> bit & 1) << (2 * bit) for bit in bits))


def hosted_nodes(owners: Array) -> list[Array]:
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])


def _needs(weights: Sparse, owners: Array, names: Array) -> Array:
    """The distinct values of rank * nodes + names[node] for which a rank needs another rank's node, in order."""
    receivers = np.repeat(owners, np.diff(weights.indptr))
    crossing = receivers != owners[weights.indices]
    needs = np.sort(receivers[crossing].astype(np.int64) * len(owners) + names[weights.indices[crossing]])
    return needs[np.diff(needs, prepend=-1) > 0]


def split_links(weights: Sparse, owners: Array) -> list[Links]:
    """Each rank's Links. A model goes once to each rank that needs it, however many of its nodes do."""
    nodes, hosted = len(owners), hosted_nodes(owners)
    order = np.concatenate(hosted)
    position = np.argsort(order)
    first = np.cumsum([0] + [len(own) for own in hosted])
    receiver, needed = np.divmod(_needs(weights, owners, position), nodes)
    sender = owners[order[needed]]
    by_sender = np.argsort(sender, kind="stable")
    incoming = np.searchsorted(receiver, np.arange(len(first)))
    outgoing = np.searchsorted(sender[by_sender], np.arange(len(first)))
    slot_of = np.empty(nodes, dtype=np.int32)
    links = []
    for rank, own in enumerate(hosted):
        arriving = slice(incoming[rank], incoming[rank + 1])
        leaving = by_sender[outgoing[rank] : outgoing[rank + 1]]
        table = np.concatenate([own, order[needed[arriving]]])
        slot_of[table] = np.arange(len(table))
        rows = weights[own]
        links.append(
            Links(
                rows.indptr.astype(np.int64),
                slot_of[rows.indices],
                rows.data,
                *_counted(sender[arriving]),
                *_counted(receiver[leaving]),
                (needed[leaving] - first[rank]).astype(np.int32),
                int(np.count_nonzero(rows.indices != np.repeat(own, np.diff(rows.indptr)))),
            )
        )
    return links


def with_edge_ends(links: list[Links], weights: Sparse, owners: Array) -> list[Links]:
    by_sender, found = weights.T.tocsr(), []
    for rank, (own, nodes) in enumerate(zip(links, hosted_nodes(owners), strict=True)):
        incoming, outgoing = weights[nodes].tocoo(), by_sender[nodes].tocoo()
        crosses = owners[outgoing.col] != rank
        rows, far = outgoing.row[crosses], outgoing.col[crosses].astype(np.int64)
        # The outbox is in the order of the destinations, and then of the hosted rows.
        outbox = np.repeat(np.array(own.destinations, dtype=np.int64), own.sent_counts) * len(nodes) + own.sent
        places = np.searchsorted(outbox, owners[far].astype(np.int64) * len(nodes) + rows)
        ends = EdgeEnds(incoming.col.astype(np.int64), nodes[incoming.row], nodes[rows], far, places)
        found.append(own._replace(ends=ends))
    return found


def _counted(ranks: Array) -> tuple[list[int], list[int]]:
    distinct, counts = np.unique(ranks, return_counts=True)
    return distinct.tolist(), counts.tolist()


def rank_traffic(links: list[Links]) -> Array:
    """Rows of (sender, receiver, models) for one exchange."""
    rows = [
        (rank, destination, count)
        for rank, own in enumerate(links)
        for destination, count in zip(own.destinations, own.sent_counts, strict=True)
    ]
    return np.array(rows, dtype=np.int64).reshape(-1, 3)
