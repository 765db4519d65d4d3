"""With `start_from`: the data of the runs before this one and, under privacy, which of them may have had its samples.

Samples count as the same unless they are shown to be new, so that epsilon is never understated. Nothing is stored
that could show it, since that would disclose rows: each rank reads its own earlier files again.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.comm.sums.agreement import counts_on_root
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import Config, ResolvedConfig
from dog_mpi.config.schema import Data
from dog_mpi.data.columns.preparation import Preparation, closed_schema
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.dataset import Dataset
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.streams.stored import StoredStream
from dog_mpi.engine.setup.sources.staged_rows import RowStager
from dog_mpi.engine.storage.privacy_account import AccountFile, EarlierLooks, PrivateRun, Repetition
from dog_mpi.errors import InputError
from dog_mpi.results.preparation import read_preparation
from dog_mpi.support.files import digest, read_versioned

if TYPE_CHECKING:
    from dog_mpi.results.reading import Result

UNKNOWN: Repetition = "cannot be compared with this run"


class EarlierData(NamedTuple):
    folder: str
    data: Data
    seed: int
    fingerprint: str  # Of its data.
    is_private: bool  # Whether it ran with privacy.epsilon.
    started_from: str | None  # The fingerprint of the run before it.


def earlier_runs(start_from: str | None) -> Iterator[tuple["Result", Preparation, EarlierData]]:
    """On rank 0: the chain, from its latest run, as far as its folders exist."""
    from dog_mpi.results.reading import Result

    visited = set[str]()
    while start_from and start_from not in visited and (Path(start_from) / results.PREPARATION).exists():
        visited.add(start_from)
        run = Result(Path(start_from))
        if preparation := read_preparation(start_from):
            identity = read_versioned(run.folder / results.IDENTITY, results.FORMAT_VERSION)
            data = run.config.data if identity.get("is_guarded") else replace(run.config.data, keep_unlabelled=False)
            facts = as_read(data, preparation.schema), run.config.seed, identity["data"]
            is_private = bool(run.summary.get("privacy"))
            yield run, preparation, EarlierData(start_from, *facts, is_private, identity.get("run to start from"))
        start_from = run.config.start_from


def as_read(data: Data, schema: Schema | None) -> Data:
    """With the words for a missing value, which a run may have inherited."""
    return replace(data, missing_values=schema.missing_values) if schema else data


def read_again(
    team: Team,
    masked: MaskedSum,
    config: ResolvedConfig,
    dataset: Dataset,
    earlier: EarlierData | PrivateRun,
    hides_rows: bool,
) -> Shards | None:
    """An earlier run's rows, stored as this run's are. None, on all ranks, if they cannot be had so."""
    stream, before = dataset.stream, replace(earlier.data, cache=config.data.cache)  # Its own may have been temporary.
    if not (isinstance(stream, StoredStream) and dataset.schema and before.paths):
        return None
    if before.has_node_files and before.sites != config.data.sites:  # A node's earlier rows may be another site's.
        return None
    schema = closed_schema(dataset.schema)
    schema.left_out = schema.left_out | dict.fromkeys([*before.drop, *before.time_columns], "")
    stager = RowStager(team, masked, stream.nodes, hides_rows, withholds_counts=True)
    try:
        rows = stager.stage(before, config.nodes, earlier.seed, schema)
    except InputError:  # On all ranks: a file is gone, or is no longer what it was.
        return None
    (unlike,) = counts_on_root(masked, [not _are_alike(rows.shards, stream.shards)])
    return rows.shards if team.broadcast(not unlike and digest(rows.fingerprint) == earlier.fingerprint) else None


def find_earlier_looks(team: Team, masked: MaskedSum, config: ResolvedConfig, dataset: Dataset) -> list[EarlierLooks]:
    """All ranks call this together, and only rank 0 may rely on the answer."""
    return [
        EarlierLooks(
            run, None if _is_plainly_new(config, dataset, run) else _repetition(team, masked, config, dataset, run)
        )
        for run in team.from_root(lambda: _private_runs(config.start_from))
    ]


def _private_runs(start_from: str | None) -> list[PrivateRun]:
    """A private run lists those before it. From any other, the chain is followed as far as its folders exist."""
    runs = list[PrivateRun]()
    for run, preparation, earlier in earlier_runs(start_from):
        if earlier.is_private:
            account, privacy, schema = AccountFile.read(run.folder), run.summary["privacy"], preparation.schema
            clock, noise = schema and schema.clock, privacy["noise_deviation"] / privacy["clip"]
            ended = (clock.kind, (clock.first + preparation.rounds) * clock.tick) if clock else None
            looks = max(account.looks, 1) * earlier.data.passes
            runs.append(
                PrivateRun(earlier.folder, looks, noise, earlier.data, earlier.seed, earlier.fingerprint, ended)
            )
            if account.earlier is not None:
                return runs + account.earlier
    return runs


def _is_plainly_new(config: Config, dataset: Dataset, earlier: PrivateRun) -> bool:
    now, before = config.data, earlier.data
    if now.is_generated or before.is_generated:  # Such samples are numbered by round and batch.
        return now.source != before.source or now.batch >= before.batch
    clock = dataset.schema and dataset.schema.clock
    if clock and earlier.ended and dataset.begins is not None:
        return clock.kind == earlier.ended[0] and dataset.begins >= earlier.ended[1]
    return False


def _repetition(
    team: Team, masked: MaskedSum, config: ResolvedConfig, dataset: Dataset, earlier: PrivateRun
) -> Repetition | None:
    stream, before = dataset.stream, earlier.data
    is_same = stream.replayable and not before.is_generated and digest(dataset.fingerprint) == earlier.fingerprint
    if team.broadcast(is_same):
        return "had the same data"
    are_sites = before.has_node_files
    if not isinstance(stream, StoredStream) or are_sites != config.data.has_node_files:
        return UNKNOWN
    if (shards := read_again(team, masked, config, dataset, earlier, hides_rows=True)) is None:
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
