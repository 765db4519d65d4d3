"""Which samples a figure may cover. On per-site data it is none or many of each site's, also after any subtraction."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.agreement import masked_counts
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.data.streams.base import Stream
from dog_mpi.engine.setup.node_sets import NodeSet

FEWEST_SAMPLES = 20
FEWEST_POOLED = 3  # The mean and the variance of fewer values give those away.


def pooled_nodes(team: Team, masked: MaskedSum, lengths: Array) -> Array:
    """Flags the hosted nodes whose rows, so many at each, may count in statistics of all nodes.

    A site can subtract its own rows from those, and rank 0 the totals that long sites tell it. So if that could leave
    only a few rows, the short sites are left out.
    """
    is_long = lengths >= FEWEST_SAMPLES
    longest, (short_rows,) = team.largest(int(lengths.max())), masked_counts(masked, [lengths[~is_long].sum()])
    if longest >= FEWEST_SAMPLES:
        return is_long | (short_rows == 0 or short_rows >= 2 * FEWEST_SAMPLES)
    if 0 < short_rows - longest < FEWEST_POOLED:
        return lengths >= max(longest, FEWEST_POOLED)
    return np.ones(len(lengths), dtype=bool)


class Coverage:
    """All ranks call each method together."""

    def __init__(self, team: Team, masked: MaskedSum, stream: Stream, honest: NodeSet, shields_samples: bool) -> None:
        self._team, self._masked, self._honest, self._shields = team, masked, honest, shields_samples
        self._fewest = FEWEST_SAMPLES if self._shields else 1
        self._has_few_rows: Array | bool = False
        if self._shields and stream.pass_rounds:  # Samples from either side of the end of a pass may be the same rows.
            self._fewest *= 2
            self._has_few_rows = stream.samples_until(np.array([stream.pass_rounds]))[:, 0] < FEWEST_SAMPLES

    def nodes(self, samples: Array, finished: bool = True) -> NodeSet:
        """Those whose totals may be told, given their numbers of samples. A stopped run's would be told again."""
        if not self._shields:
            return self._honest
        has_enough = (samples == 0) | ((samples >= self._fewest) & np.logical_not(self._has_few_rows))
        flags = self._honest.flags & has_enough & finished
        return NodeSet(flags, masked_counts(self._masked, [flags.sum()])[0])

    def cuts(self, counts: Array, finished: bool = True) -> list[int]:
        """The places among some rounds at which totals may be told. The last of these rounds is the run's latest.

        `counts` has a row for each hosted node: its samples up to each round, or 0 if it is left out. The cuts of a
        stopped run leave room for later ones, and are the first of those that it will have when it is finished.
        """
        places = np.arange(counts.shape[1])
        soonest, is_barred = np.append(0, places + 1), np.zeros(len(places), dtype=np.int64)
        for own in np.unique(counts[counts[:, -1] > 0], axis=0):
            before, left = np.append(0, own), own[-1] - own
            is_barred |= (left < self._fewest) & ((left > 0) | (self._shields and not finished))
            enough = np.searchsorted(own, before + self._fewest)
            np.maximum(soonest, enough, out=soonest, where=before < own[-1])
        agreed = np.append(soonest, is_barred)
        self._team.finish(self._team.begin_largest(agreed))
        soonest, cuts = agreed[: len(soonest)], [-1]
        for place in np.flatnonzero(agreed[len(soonest) :] == 0).tolist():
            if place >= soonest[cuts[-1] + 1]:
                cuts.append(place)
        return cuts[1:]
