"""With `data.validation` and `start_from`: refuses held-out rows unless it is shown that no earlier run learnt them.

Each rank compares its own rows, and only masked counts reach rank 0. A site's rows are never compared with another
site's, so the counts are the same on any ranks.
"""

import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.agreement import counts_on_root
from dog_mpi.config.keys import Trait, significant
from dog_mpi.data.dataset import Dataset
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.streams.node_rows import NodeRows
from dog_mpi.data.streams.stored import StoredStream
from dog_mpi.data.validation import held_out_rows
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.engine.setup.start_from.earlier_samples import EarlierData, read_again
from dog_mpi.errors import ShowableError, on_every_rank
from dog_mpi.results.earlier_run import EarlierRun
from dog_mpi.support.files import digest

CHANCE_DEVIATIONS = 4  # So many standard deviations more equal rows than expected are taken for no chance.


def refuse_learnt_rows(opening: Opening, dataset: Dataset) -> None:
    """All ranks call this together."""
    if not ((latest := opening.earlier) and opening.keys.validation and isinstance(dataset.stream, StoredStream)):
        return
    comparison = Comparison(opening, dataset, dataset.stream)
    for earlier in opening.team.from_root(lambda: _whole_chain(latest)):
        if cause := comparison.objection(earlier):
            raise on_every_rank(_refusal(f"{earlier.folder} {cause}"))


def _refusal(cause: str) -> ShowableError:
    return ShowableError(
        f"data.validation needs rows that no run of start_from has learnt from, but {cause}; "
        "score the models on rows of their own with data.test instead"
    )


def _whole_chain(latest: EarlierRun) -> list[EarlierData]:
    chain, start_from, expected = list[EarlierData](), None, None
    for run in latest.chain():
        if expected not in (None, run.fingerprint):
            break
        chain.append(EarlierData.of(run))
        start_from, expected = run.result.config.start_from, run.identity["run to start from"]
    if start_from:
        raise _refusal(f"{start_from} cannot be compared with this run, since that folder is gone or has changed")
    return chain


class EqualRows(NamedTuple):
    """Counts of rows. A row has a twin if its own run has another like it, and is shared if the other run has."""

    suspects: int  # Held out, shared, and without a twin.
    held_out: int
    earlier: int
    earlier_twins: int  # Those that are not shared.
    later: int
    later_twins: int

    @property
    def exceed_chance(self) -> bool:
        """A new row is as likely to be a suspect as an earlier row is to equal another earlier row and no later one.

        The later twins stand in for that chance where the earlier rows are too few to show it. Data without twins is
        allowed no suspect.
        """
        scale = self.held_out / max(self.earlier, 1)
        expected = scale * self.earlier_twins
        hinted = self.held_out * self.later_twins * min(self.earlier, self.later) / self.later**2
        return self.suspects > expected + CHANCE_DEVIATIONS * math.sqrt(expected * (1 + 2 * scale) + hinted)


def _has_twin(keys: Array) -> Array:
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[places] > 1


class Comparison:
    """Of this run's rows with those of earlier runs. All ranks call `objection` together, and get the same answer."""

    def __init__(self, opening: Opening, dataset: Dataset, stream: StoredStream) -> None:
        self._opening, self._team, self._dataset, self._stream = opening, opening.team, dataset, stream
        self._data = replace(opening.keys, missing_values=stream.shards.manifest.schema.missing_values)

    def objection(self, earlier: EarlierData) -> str | None:
        team, opening, now, before = self._team, self._opening, self._data, earlier.data
        draws_alike = earlier.seed == opening.seed and before.validation >= now.validation
        if team.broadcast(digest(self._dataset.fingerprint) == earlier.fingerprint):
            if not draws_alike:
                return _other_share(earlier)
            # The fingerprint of sites' files leaves out the keys, which may drop or sort rows.
            if not now.has_node_files or significant(now, Trait.SHARDS) == significant(before, Trait.SHARDS):
                return None
        if earlier.is_private or not opening.privacy.rows_have_a_say:
            return "had other data or keys, and under privacy.epsilon the rows may not be compared"
        if before.has_node_files and not now.has_node_files:
            return "cannot be compared with this run, since its rows stay at their sites"
        if (shards := read_again(opening, self._dataset, earlier)) is None:
            return "cannot be compared with this run, since its data is gone, has changed or is stored in another way"
        totals = counts_on_root(opening.masked, self._own_counts(shards, before.has_node_files).tolist())
        return team.from_root(lambda: _verdict(earlier, draws_alike, totals))

    def _own_counts(self, shards: Shards, were_sites: bool) -> Array:
        """The sums of `_counts` over the hosted sites or, on rank 0, those of the one file."""
        own, are_sites = self._stream.shards, self._data.has_node_files
        if not (are_sites or self._team.is_root):
            return np.zeros(2 + len(EqualRows._fields), dtype=int)
        earlier, later = shards.row_hashes(), self._hashes
        if not are_sites:
            return _counts(earlier, later, self._is_held_out, np.array_equal(shards.offsets, own.offsets))
        later_sites, held_out = (np.split(rows, own.offsets[1:-1]) for rows in (later, self._is_held_out))
        before = np.split(earlier, shards.offsets[1:-1]) if were_sites else [earlier] * own.manifest.nodes
        return np.sum(list(map(partial(_counts, are_dealt_alike=were_sites), before, later_sites, held_out)), axis=0)

    @cached_property
    def _hashes(self) -> Array:
        return self._stream.shards.row_hashes()

    @cached_property
    def _is_held_out(self) -> Array:
        shards = self._stream.shards
        places = np.arange(shards.manifest.nodes)
        nodes = self._stream.nodes if self._data.has_node_files else places
        rows = held_out_rows(NodeRows.whole(shards, places), nodes, self._data.validation, self._opening.seed)
        return np.isin(np.arange(shards.manifest.rows), rows.joined())


def _counts(earlier: Array, later: Array, is_held_out: Array, are_dealt_alike: bool) -> Array:
    """From the rows' hashes: whether the rows differ, whether their places do, and then the fields of `EqualRows`."""
    differ = not np.array_equal(np.sort(earlier), np.sort(later))
    moved = not (are_dealt_alike and np.array_equal(earlier, later))
    has_twin, is_shared = _has_twin(later), np.isin(later, earlier)
    equal = EqualRows(
        suspects=(is_held_out & is_shared & ~has_twin).sum(),
        held_out=is_held_out.sum(),
        earlier=len(earlier),
        earlier_twins=(_has_twin(earlier) & ~np.isin(earlier, later)).sum(),
        later=len(later),
        later_twins=(has_twin & ~is_shared).sum(),
    )
    return np.array([differ, moved, *equal])


def _verdict(earlier: EarlierData, draws_alike: bool, totals: list[int]) -> str | None:
    differ, moved, *counts = totals
    if draws_alike and not moved:
        return None
    if not differ:
        return _other_share(earlier)
    if (equal := EqualRows(*counts)).exceed_chance:
        return f"had {equal.suspects:,} of the {equal.held_out:,} held-out rows, which chance does not explain"
    return None


def _other_share(earlier: EarlierData) -> str:
    return (
        f"had the same rows, and did not hold the same ones out (it had seed={earlier.seed}, "
        f"data.split={earlier.data.split} and data.validation={earlier.data.validation:g})"
    )
