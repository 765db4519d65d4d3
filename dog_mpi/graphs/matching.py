"""Random matchings: in each exchange, every node averages with a fresh partner. Workers import this, but no SciPy."""

import math
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.graphs.links import EdgeEnds, Links
from dog_mpi.kernels import draw_pairs
from dog_mpi.kernels.threefry import Purpose


class RandomMatching(NamedTuple):
    nodes: int
    seed: int

    def partners(self, exchange: int) -> Array:
        """Each node's partner. With an odd number of nodes, one is left over, and is its own."""
        ids = np.arange(self.nodes)
        draws = draw_pairs(ids, ids, exchange, self.seed, Purpose.MATCHING)
        # A draw has 32 bits. With the node's number below them, no two keys are equal, and any sort gives one order.
        shuffled = np.sort((draws * 2**32).astype(np.int64) << 31 | ids) & (2**31 - 1)
        firsts, seconds = shuffled[:-1:2], shuffled[1::2]
        ids[firsts], ids[seconds] = seconds, firsts
        return ids

    def edges(self, exchange: int) -> tuple[Array, Array]:
        """Their senders and receivers, in the order of the receivers."""
        partners = self.partners(exchange)
        receivers = np.flatnonzero(partners != np.arange(self.nodes))
        return partners[receivers], receivers

    @property
    def rho(self) -> float:
        """The root mean square of the factor by which an exchange shrinks the disagreement (Boyd et al., 2006)."""
        nodes = self.nodes
        return 0.0 if nodes == 1 else math.sqrt(0.5 if nodes % 2 else (nodes - 2) / (2 * nodes - 2))


class HostedMatching(NamedTuple):
    """One rank's part in the matchings."""

    matching: RandomMatching
    owners: Array  # Each node's rank.
    rank: int
    nodes: Array  # The hosted ones.

    def links(self, exchange: int) -> Links:
        """Each node has one weight, that of its partner. They name only the ranks that host a partner.

        Rows go from rank to rank in the order of their senders.
        """
        nodes, partners = self.nodes, self.matching.partners(exchange).take(self.nodes)
        hosts, has_partner, hosted = self.owners.take(partners), partners != nodes, len(nodes)
        far = (hosts != self.rank).nonzero()[0]
        sent, hearing = far[hosts[far].argsort(kind="stable")], far[np.lexsort((partners[far], hosts[far]))]
        slots = np.empty(len(self.owners), dtype=np.int32)
        slots[nodes], slots[partners[hearing]] = np.arange(hosted), np.arange(hosted, hosted + len(far))
        rows = np.bincount(hosts[far])
        peers = rows.nonzero()[0]
        ranks, counts = peers.tolist(), rows[peers].tolist()
        return Links(
            np.arange(hosted + 1),
            slots.take(partners),
            0.5 * has_partner,
            ranks,
            counts,
            ranks,
            counts,
            sent.astype(np.int32),
            int(np.count_nonzero(has_partner)),
            EdgeEnds(partners, nodes, nodes[sent], partners[sent], np.arange(len(sent))),
            self.links,
            min(hosted, len(self.owners) - hosted),
        )
