"""With `start_from`: the data of the runs before this one and, under privacy, which of them may have had its samples.

Samples count as the same unless they are shown to be new, so that epsilon is never understated. Nothing is stored
that could show it, since that would disclose rows: each rank reads its own earlier files again.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dog_mpi.comm.sums.agreement import counts_on_root
from dog_mpi.config.schema import Data
from dog_mpi.data.columns.preparation import closed_schema
from dog_mpi.data.dataset import Dataset
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.streams.stored import StoredStream
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.engine.setup.sources.staged_rows import RowStager
from dog_mpi.engine.storage.privacy_account import AccountFile, EarlierLooks, PrivateRun, Repetition
from dog_mpi.errors import InputError
from dog_mpi.results.earlier_run import EarlierRun
from dog_mpi.support.files import digest

UNKNOWN: Repetition = "cannot be compared with this run"


class EarlierData(NamedTuple):
    """What all ranks are told of an earlier run."""

    folder: str
    data: Data
    seed: int
    fingerprint: str  # Of its data.
    is_private: bool

    @classmethod
    def of(cls, run: EarlierRun) -> "EarlierData":
        return cls(str(run), run.data, run.result.config.seed, run.identity["data"], run.is_private)


def read_again(opening: Opening, dataset: Dataset, earlier: EarlierData | PrivateRun) -> Shards | None:
    """An earlier run's rows, stored as this run's are. None, on all ranks, if they cannot be had so."""
    stream, before = dataset.stream, replace(earlier.data, cache=opening.keys.cache)  # Its own may have been temporary.
    if not (isinstance(stream, StoredStream) and dataset.schema and before.paths):
        return None
    if before.has_node_files and before.sites != opening.keys.sites:  # A node's earlier rows may be another site's.
        return None
    schema = closed_schema(dataset.schema)
    schema.left_out = schema.left_out | dict.fromkeys([*before.drop, *before.time_columns], "")
    team, masked, by_header = opening.team, opening.masked, not opening.privacy.rows_have_a_say
    stager = RowStager(team, masked, stream.nodes, by_header, withholds_counts=True)
    try:
        rows = stager.stage(before, opening.nodes, earlier.seed, schema)
    except InputError:  # On all ranks: a file is gone, or is no longer what it was.
        return None
    (unlike,) = counts_on_root(masked, [not _are_alike(rows.shards, stream.shards)])
    return rows.shards if team.broadcast(not unlike and digest(rows.fingerprint) == earlier.fingerprint) else None


def find_earlier_looks(opening: Opening, dataset: Dataset) -> list[EarlierLooks]:
    """All ranks call this together, and only rank 0 may rely on the answer."""
    if (earlier := opening.earlier) is None:
        return []
    return [
        EarlierLooks(run, None if _is_plainly_new(opening.keys, dataset, run) else _repetition(opening, dataset, run))
        for run in opening.team.from_root(lambda: _private_runs(earlier))
    ]


def _private_runs(latest: EarlierRun) -> list[PrivateRun]:
    """A private run lists those before it. From any other, the chain is followed as far as its folders exist."""
    runs = list[PrivateRun]()
    for run in latest.chain():
        if run.is_private:
            account, privacy, schema = AccountFile.read(run.folder), run.summary["privacy"], run.preparation.schema
            clock, noise = schema and schema.clock, privacy["noise_deviation"] / privacy["clip"]
            ended = (clock.kind, (clock.first + run.summary["rounds"]) * clock.tick) if clock else None
            folder, data, seed, fingerprint, _ = EarlierData.of(run)
            runs.append(PrivateRun(folder, max(account.looks, 1) * data.passes, noise, data, seed, fingerprint, ended))
            if account.earlier is not None:
                return runs + account.earlier
    return runs


def _is_plainly_new(now: Data, dataset: Dataset, earlier: PrivateRun) -> bool:
    before = earlier.data
    if now.is_generated or before.is_generated:  # Such samples are numbered by round and batch.
        return now.source != before.source or now.batch >= before.batch
    clock = dataset.schema and dataset.schema.clock
    if clock and earlier.ended and dataset.begins is not None:
        return clock.kind == earlier.ended[0] and dataset.begins >= earlier.ended[1]
    return False


def _repetition(opening: Opening, dataset: Dataset, earlier: PrivateRun) -> Repetition | None:
    team, masked, stream, before = opening.team, opening.masked, dataset.stream, earlier.data
    is_same = stream.replayable and not before.is_generated and digest(dataset.fingerprint) == earlier.fingerprint
    if team.broadcast(is_same):
        return "had the same data"
    are_sites = before.has_node_files
    if not isinstance(stream, StoredStream) or are_sites != opening.keys.has_node_files:
        return UNKNOWN
    if (shards := read_again(opening, dataset, earlier)) is None:
        return UNKNOWN
    (equal,) = counts_on_root(masked, [(are_sites or team.is_root) and _share_a_row(shards, stream.shards, are_sites)])
    return "had some equal rows" if equal else None


def _are_alike(first: Shards, second: Shards) -> bool:
    """Whether equal rows are stored in the same way."""
    one, other = first.manifest, second.manifest
    return one.sparse == other.sparse and one.schema.label.levels == other.schema.label.levels


def _share_a_row(first: Shards, second: Shards, within_nodes: bool) -> bool:
    earlier, later = (shards.row_hashes() + shards.row_owners() * within_nodes for shards in (first, second))
    return bool(np.isin(later, earlier).any())
