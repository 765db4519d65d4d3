"""Relates the clocks of the hosts to that of rank 0, by barriers: no rank leaves one before all have entered it."""

from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team

BARRIERS = 20


class Comparison(NamedTuple):
    """Of the clocks at one time, in nanoseconds for each rank."""

    moments: Array  # By its own clock.
    leads: Array  # How far its clock was ahead of rank 0's,
    errors: Array  # give or take this much.


def compare_clocks(team: Team) -> Comparison | None:
    """All ranks call it together, and rank 0 gets the result."""
    own = []
    for _ in range(BARRIERS):
        entered = team.clock.now()
        team.barrier()
        own.append((entered, team.clock.now()))
    by_rank = team.gather(np.array(own))
    return comparison_of(np.array(by_rank), team.hosts) if team.is_root else None


def comparison_of(readings: Array, hosts: list[str]) -> Comparison:
    """`readings` has, for each rank and barrier, when it entered and when it left. A host's ranks share a clock."""
    numbers = np.unique(hosts, return_inverse=True)[1]
    groups = [readings[numbers == host] for host in range(numbers.max() + 1)]
    entered = np.array([group[..., 0].max(axis=0) for group in groups])
    left = np.array([group[..., 1].min(axis=0) for group in groups])
    root = numbers[0]
    least, most = (entered - left[root]).max(axis=1), (left - entered[root]).min(axis=1)
    least[root] = most[root] = 0
    return Comparison(readings[:, -1, 1], ((least + most) // 2)[numbers], (np.abs(most - least) // 2)[numbers])


def on_common_clock(moments: Array, rank: int, before: Comparison, after: Comparison) -> Array:
    """Moments by a rank's own clock, which is taken to drift evenly."""
    drift = (after.leads[rank] - before.leads[rank]) / (after.moments[rank] - before.moments[rank])
    return moments - before.leads[rank] - (drift * (moments - before.moments[rank])).astype(np.int64)
