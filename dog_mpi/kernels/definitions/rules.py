"""What the mixing rules compute from the rows that the hosted nodes have heard. A row may hold any value, even NaN."""

from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array, widened

LARGEST_VALUE = 1e150  # The square of a larger one could overflow.


class Heard(NamedTuple):
    """One exchange on one rank. Hosted node i has the edges from starts[i] to starts[i + 1], in its senders' order."""

    own: Array  # Each hosted node's own row.
    table: Array  # The rows as they were sent.
    starts: Array
    slots: Array  # For each edge, its row of the table,
    weights: Array  # and its entry of W. That is 0 if nothing arrived, and on the edge from a node to itself.


def edge_owners(starts: Array) -> Array:
    """For each edge, the row of the hosted node that hears over it."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def add_differences(out: Array, heard: Heard, factor: float, is_squared: bool = False) -> None:
    """out[i] += factor * sum_j W[i,j] (table[j] - own[i]), perhaps with each entry of the difference squared."""
    edges, owners, differences = _differences(heard)
    _add_at(out, owners, (factor * heard.weights[edges])[:, None] * (differences**2 if is_squared else differences))


def add_trimmed_means(out: Array, heard: Heard, dropped: int, factor: float) -> None:
    """out[i] += factor * (m - own[i]), where m is the mean of own[i] and the heard values, column by column.

    So many of the largest and of the smallest heard values are `dropped`, with NaN as the largest. So is any other
    that is beyond LARGEST_VALUE.
    """
    for node, own in enumerate(heard.own):
        edges = slice(*heard.starts[node : node + 2])
        rows = widened(heard.table[heard.slots[edges][heard.weights[edges] != 0]])
        middle = np.sort(rows, axis=0)[dropped : max(len(rows) - dropped, 0)]
        is_kept = np.abs(middle) <= LARGEST_VALUE
        out[node] += factor * np.where(is_kept, middle - own, 0).sum(axis=0) / (1 + is_kept.sum(axis=0))


def drop_farthest(weights: Array, heard: Heard, dropped: int) -> None:
    """Set `weights` to those that were heard, but to 0 for so many rows of each node that are farthest from its own.

    Of equally far rows, the later one goes. So does any other whose distance is beyond LARGEST_VALUE, or NaN.
    """
    edges, owners, differences = _differences(heard)
    squares = _squares(differences)
    order = np.lexsort((squares, owners))
    farther = np.searchsorted(owners, owners, side="right") - 1 - np.arange(len(order))
    kept = edges[order[(farther >= dropped) & (squares[order] < np.inf)]]
    weights[:] = 0
    weights[kept] = heard.weights[kept]


def move_towards(points: Array, distances: Array, heard: Heard, share: float, radii: Array) -> None:
    """For each edge: the distance from its node's own row to the heard one, and the point a `share` of the way there.

    The way is first shortened to the node's radius. Where nothing was heard, or the distance is beyond LARGEST_VALUE
    or NaN, the distance is infinite and the point is the own row.
    """
    edges, owners, differences = _differences(heard)
    points[:], distances[:] = heard.own[edge_owners(heard.starts)], np.inf
    distances[edges] = lengths = np.sqrt(_squares(differences))
    moves = share * _at_most_one(radii[owners], lengths)[:, None] * np.where(lengths[:, None] < np.inf, differences, 0)
    points[edges] += moves


def add_limited_differences(
    out: Array, all_sums: list[tuple[Array, Array, float]], heard: Heard, factor: float
) -> None:
    """Like `add_differences`, but each difference passes through one or two sums, and only their change goes on.

    Each has a row and a limit on its length for each edge, and a memory by which it first shrinks. A sum that would
    become k times too long becomes k times too short.
    """
    edges, owners, moves = _differences(heard)
    for sums, limits, memory in all_sums:
        shrunken = memory * widened(sums)
        wanted = shrunken[edges] + moves
        allowed = _at_most_one(limits[edges] ** 2, _squares(wanted))[:, None] * wanted
        moves = allowed - shrunken[edges]
        sums[:], sums[edges] = shrunken, allowed
    _add_at(out, owners, (factor * heard.weights[edges])[:, None] * moves)


def _add_at(out: Array, owners: Array, terms: Array) -> None:
    np.add.at(wide := widened(out), owners, terms)
    out[:] = wide


def _differences(heard: Heard) -> tuple[Array, Array, Array]:
    """The edges over which a row arrived, their owners, and each such row minus the owner's own."""
    edges = np.flatnonzero(heard.weights)
    owners = edge_owners(heard.starts)[edges]
    return edges, owners, widened(heard.table[heard.slots[edges]]) - heard.own[owners]


def _squares(rows: Array) -> Array:
    """The squared norms. They are infinite in the place of NaN, and for a norm beyond LARGEST_VALUE."""
    squares = np.einsum("ej,ej->e", rows, rows)
    return np.where(squares <= LARGEST_VALUE**2, squares, np.inf)


def _at_most_one(numerators: Array, divisors: Array) -> Array:
    return np.divide(numerators, divisors, out=np.ones(len(divisors)), where=divisors > numerators)
