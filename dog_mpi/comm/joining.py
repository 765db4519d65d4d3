"""Gives the nodes that have no model yet the mean of their neighbours' models."""

from contextlib import closing

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.exchange import Exchange, Neighbourhood
from dog_mpi.comm.team import Team
from dog_mpi.graphs.links import Links
from dog_mpi.kernels.definitions.rules import edge_owners


def take_neighbours_models(team: Team, graphs: list[Links], models: Array, is_new: Array, may_give: Array) -> Array:
    """All ranks call this together. It fills in `models`, and flags the new nodes that no model has reached.

    Models spread by one link in each wave, so a node among new ones gets its model from the nearest of them.
    """
    lacks, waves = is_new.copy(), 0
    neighbourhoods = [Neighbourhood(team, links, persistent=False) for links in graphs]
    while team.largest(bool(lacks.any())):
        gives, waves = may_give & ~lacks, waves + 1
        # The last column counts the models in a sum. One that is not given may not be finite.
        offered = np.where(gives[:, None], np.column_stack([models, gives]), 0)
        waiting = np.flatnonzero(lacks)
        sums = np.zeros((len(waiting), offered.shape[1]))
        for neighbourhood in neighbourhoods:
            _add_heard(sums, waiting, neighbourhood.links, _table(neighbourhood, offered))
        has_heard = sums[:, -1] > 0
        models[waiting[has_heard]], lacks[waiting] = sums[has_heard, :-1] / sums[has_heard, -1:], ~has_heard
        if not team.largest(bool(has_heard.any())):
            break
    for links in graphs:
        for destination, rows in zip(links.destinations, links.sent_counts, strict=True):
            team.ledger.count_pair(team.rank, destination, waves * rows * 8 * (models.shape[1] + 1), waves)
    return lacks


def _table(neighbourhood: Neighbourhood, own: Array) -> Array:
    links = neighbourhood.links
    inbox = np.empty((sum(links.received_counts), own.shape[1]))
    with closing(Exchange(neighbourhood, own[links.sent], inbox)) as exchange:
        exchange.start()
        exchange.wait()
    return np.vstack([own, inbox])


def _add_heard(sums: Array, nodes: Array, links: Links, table: Array) -> None:
    """In the order of the neighbours, which is the same on any ranks."""
    is_heard = (table[links.slots, -1] > 0) & (links.weights != 0)
    receivers = edge_owners(links.starts)
    for edge in np.flatnonzero(is_heard & np.isin(receivers, nodes)).tolist():
        sums[np.searchsorted(nodes, receivers[edge])] += table[links.slots[edge]]
