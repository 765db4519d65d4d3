"""The slowest node or link of each kind of cost. Its time on the critical path says whether it holds a run back."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.kernels.definitions.simulated_time import OF_SLOWEST, Cost
from dog_mpi.simulated_time.link_state import FixedLinks, FreshLinks, Messages

TIE = 1e-9  # The two directions of a path may differ by rounding.


def find_slowest(links: FixedLinks | FreshLinks, compute: Array, access: Array) -> dict[Cost, list[int]]:
    """A node, or the two ends of a link. The list is empty where several are equally slow."""
    nodes = np.arange(len(compute))[:, None]
    slowest = {Cost.COMPUTE: _largest(compute, nodes), Cost.LATENCY: [], Cost.BANDWIDTH: []}
    if isinstance(links, FreshLinks):  # No link need be used often, and the lines are taken to carry equally much.
        return slowest | {Cost.ACCESS: _largest(1 / access, nodes)}
    every = links.every
    ends = np.sort([every.senders, every.receivers], axis=0).T
    messages = np.maximum(*(np.bincount(end, minlength=len(nodes)) for end in (every.senders, every.receivers)))
    return slowest | {
        Cost.LATENCY: _largest(every.latency, ends),
        Cost.BANDWIDTH: _largest(every.seconds_per_byte, ends),
        Cost.ACCESS: _largest(messages / access, nodes),
    }


def _largest(values: Array, owners: Array) -> list[int]:
    tied = owners[values >= (1 - TIE) * values.max(initial=0)]
    return tied[0].tolist() if values.any() and (tied == tied[0]).all() else []


def columns_of(cost: Cost, is_slowest: Array) -> Array:
    """Where each of some nodes or links counts in a critical path."""
    return np.uint8(cost) + np.uint8(OF_SLOWEST) * is_slowest


def go_between(messages: Messages, ends: list[int]) -> Array:
    """For each message, whether it goes between the two ends, either way."""
    if not ends:
        return np.zeros(len(messages.senders), dtype=bool)
    (first, second), senders, receivers = ends, messages.senders, messages.receivers
    return ((senders == first) & (receivers == second)) | ((senders == second) & (receivers == first))
