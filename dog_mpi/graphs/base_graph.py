"""The Base-(k + 1) graph (Takezawa et al., 2023): a short cycle of graphs of degree k, whose product is the mean.

The functions take the nodes as a table, and do the same within each of its rows.
"""

import math
from functools import cache

import numpy as np

from dog_mpi.arrays import Array, Sparse
from dog_mpi.graphs.weights import with_edge_weights

Edges = tuple[Array, Array, float]  # Their two ends, and the weight that they all have.
Turn = list[Edges]


def base_matrices(nodes: int, degree: int) -> list[Sparse]:
    """The nodes stand in a grid. Its rows average by digits, and then its columns, whose length has small factors."""
    largest = degree + 1
    smooth = max(divisor for divisor in _divisors(nodes) if _factors(divisor, largest) is not None)

    def length(rows: int) -> int:
        return _length_by_digits(nodes // rows, largest) + len(_factors(rows, largest) or ())

    grid = np.arange(nodes, dtype=np.int32).reshape(min(smooth, 1, key=length), -1)
    turns = _by_digits(grid, largest) + _by_factors(grid.T, largest)
    return [with_edge_weights(nodes, turn) for turn in turns or [[]]]


def _divisors(number: int) -> set[int]:
    small = [divisor for divisor in range(1, math.isqrt(number) + 1) if number % divisor == 0]
    return {*small, *(number // divisor for divisor in small)}


@cache
def _factors(number: int, largest: int) -> tuple[int, ...] | None:
    """The fewest, none of them above `largest`. None if a prime factor is."""
    if number == 1:
        return ()
    firsts = sorted(divisor for divisor in _divisors(number) if 1 < divisor <= largest)
    ways = [(first, *rest) for first in firsts if (rest := _factors(number // first, largest)) is not None]
    return min(ways, key=len, default=None)


def _digits(number: int, base: int) -> list[tuple[int, int]]:
    """Each digit but the zeros, with its power, from the highest."""
    digits = [(number // base**power % base, power) for power in range(number.bit_length())]
    return [(digit, power) for digit, power in reversed(digits) if digit]


def _length_by_digits(count: int, largest: int) -> int:
    digit, power = _digits(count, largest)[0]
    first_group = digit * largest**power
    return len(_factors(first_group, largest) or ()) + (1 + power) * (first_group < count)


def _cliques(nodes: Array) -> Edges:
    first, second = np.triu_indices(size := nodes.shape[-1], 1)
    return nodes[..., first], nodes[..., second], 1 / size


def _by_factors(nodes: Array, largest: int) -> list[Turn]:
    """A row is a grid with an axis for each factor of its length. Each turn averages along one axis."""
    factors = _factors(nodes.shape[-1], largest) or ()
    grid = nodes.reshape(-1, *factors) if factors else nodes
    return [[_cliques(np.moveaxis(grid, -1 - axis, -1))] for axis in range(len(factors))]


def _by_digits(nodes: Array, largest: int) -> list[Turn]:
    """A row has a group for each digit of its length in base `largest`, and a group has that many blocks.

    All groups first average within themselves. Then, from the largest, a group trades with the later nodes so that each
    of its blocks has the row's mean, and averages within its blocks again. Nodes that are done go on averaging.
    """
    (rows, count), digits = nodes.shape, _digits(nodes.shape[1], largest)
    turns: list[Turn] = [[] for _ in range(_length_by_digits(count, largest))]
    first_trade = _length_by_digits(digits[0][0] * largest ** digits[0][1], largest)

    def repeat(cycle: list[Turn], during: list[Turn]) -> None:
        for number, turn in enumerate(during if cycle else []):
            turn += cycle[number % len(cycle)]

    for trade, (digit, power) in enumerate(digits, first_trade):
        group, nodes = np.split(nodes, [digit * largest**power], axis=1)
        whole, blocks = _by_factors(group, largest), group.reshape(rows, digit, -1)
        repeat(whole, turns[:first_trade])
        if later := nodes.shape[1]:
            weight = blocks.shape[2] / (group.shape[1] + later)
            turns[trade].append((blocks[..., :later], np.repeat(nodes[:, None], digit, axis=1), weight))
            unmet = blocks[..., later:].reshape(rows, -1)
            full, rest = np.split(unmet, [unmet.shape[1] // largest * largest], axis=1)
            turns[trade] += [_cliques(part) for part in (full.reshape(-1, largest), rest) if part.size]
        repeat(_by_factors(blocks, largest) or whole, turns[trade + bool(later) :])
    return turns
