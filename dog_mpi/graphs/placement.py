"""Which rank hosts which nodes, and what must then travel between ranks."""

from collections.abc import Sequence

import numpy as np

from dog_mpi.arrays import Array, Sparse
from dog_mpi.graphs.links import EdgeEnds, Links
from dog_mpi.graphs.mixing_graph import MixingGraph
from dog_mpi.graphs.partition import Partitioner, by_number

# The edges that METIS may visit in further tries, at about ten million a second. A cut between hosts matters more.
WORK_FOR_HOSTS, WORK_FOR_RANKS = 8_000_000, 200_000


def number_hosts(hosts: Sequence[str] | Array) -> Array:
    """Each rank's host as a number, in the order of the hosts' first ranks, so that their names decide nothing."""
    numbers = {host: number for number, host in enumerate(dict.fromkeys(hosts))}
    return np.array([numbers[host] for host in hosts])


def place(mixing: MixingGraph, hosts: Array, follow_graph: bool) -> Array:
    """Each node's rank, given each rank's host. The graph is cut among the hosts, and each piece among its ranks.

    The ranks' shares differ by one node at most. Nodes go by number unless that sends more models between hosts, or
    as many between hosts and more between ranks.
    """
    nodes, ranks = mixing.matrices[0].shape[0], len(hosts)
    shares = nodes // ranks + (np.arange(ranks) < nodes % ranks)
    in_order = by_number(shares)
    if not follow_graph or ranks == 1:
        return in_order
    partitioner, placed = Partitioner(mixing), np.empty_like(in_order)
    node_hosts = hosts[in_order]
    node_hosts = partitioner.parts(np.arange(nodes), np.bincount(node_hosts), WORK_FOR_HOSTS, node_hosts)
    for own_nodes, own_ranks in zip(hosted_nodes(node_hosts), hosted_nodes(hosts), strict=True):
        work = WORK_FOR_RANKS * len(own_nodes) // nodes
        placed[own_nodes] = own_ranks[partitioner.parts(own_nodes, shares[own_ranks], work)]
    if np.array_equal(placed, in_order):
        return in_order
    return min(in_order, placed, key=lambda owners: _models_sent(mixing, owners, hosts))


def _models_sent(mixing: MixingGraph, owners: Array, hosts: Array) -> tuple[int, int]:
    """Between hosts and between ranks, in a cycle of exchanges."""
    senders, receivers, models = np.vstack([rank_traffic(matrix, owners) for matrix in mixing.matrices]).T
    return int(models[hosts[senders] != hosts[receivers]].sum()), int(models.sum())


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


def with_surplus(links: list[Links], weights: Sparse, owners: Array) -> list[Links]:
    surplus = weights.sum(axis=1) - 1
    return [own._replace(surplus=surplus[nodes]) for own, nodes in zip(links, hosted_nodes(owners), strict=True)]


def _counted(ranks: Array) -> tuple[list[int], list[int]]:
    distinct, counts = np.unique(ranks, return_counts=True)
    return distinct.tolist(), counts.tolist()


def rank_traffic(weights: Sparse, owners: Array) -> Array:
    """Rows of (sender, receiver, models) for one exchange."""
    receivers, needed = np.divmod(_needs(weights, owners, np.arange(len(owners))), len(owners))
    return _counted_pairs(owners[needed], receivers, len(owners))


def edge_traffic(weights: Sparse, owners: Array) -> Array:
    """Like `rank_traffic`, for an exchange in which each edge carries a row of its own."""
    senders, receivers = owners[weights.indices], np.repeat(owners, np.diff(weights.indptr))
    return _counted_pairs(senders[senders != receivers], receivers[senders != receivers], len(owners))


def _counted_pairs(senders: Array, receivers: Array, limit: int) -> Array:
    pairs, counts = np.unique(senders.astype(np.int64) * limit + receivers, return_counts=True)
    return np.column_stack([*np.divmod(pairs, limit), counts])
