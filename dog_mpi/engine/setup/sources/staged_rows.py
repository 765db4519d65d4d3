"""Has the rows of a run's files read, by rank 0 or by each site's own rank, and the ranks agree on their columns."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.agreement import checksum_on_root, counts_on_root, masked_counts, masked_maxima
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config.paths import site_path
from dog_mpi.config.schema import Data
from dog_mpi.config.schema.data import MAX_FEATURES
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.shards.format import Shards, read_manifest
from dog_mpi.errors import InputError, listing, on_every_rank

if TYPE_CHECKING:
    from dog_mpi.data.shards.cache import CacheEntry
    from dog_mpi.data.shards.node_files import Proposal


class StagedRows(NamedTuple):
    """The hosted nodes' rows, with facts about all nodes' rows. Only rank 0 may rely on the counts."""

    options: Data
    shards: Shards
    nodes: Array
    places: Array  # The hosted nodes' numbers within the shards.
    longest: int
    has_missing: bool
    unlabelled_rows: int  # All ranks know it.
    is_mostly_unlabelled: bool
    dropped_rows: int
    late_rows: int
    unknown_values: int
    fingerprint: object

    def source_of(self, row: int) -> str:
        """For a message: where a hosted row of the shards came from."""
        node = self.nodes[self.places == np.searchsorted(self.shards.offsets, row, side="right") - 1][0]
        files = listing(
            site_path(path, self.options, node) if self.options.has_node_files else path for path in self.options.paths
        )
        number = "".join(f", data {name} {value}" for name, value in self.shards.sources(row).items())
        return f"node {node}: {files}{number}"


class RowStager:
    """All ranks call each method together."""

    def __init__(self, team: Team, masked: MaskedSum, nodes: Array, by_header: bool, withholds_counts: bool) -> None:
        """`Privacy` explains the two flags."""
        self._team, self._masked, self._nodes = team, masked, nodes
        self._by_header, self._withholds_counts = by_header, withholds_counts

    def stage(self, options: Data, nodes: int, seed: int, trained: Schema | None) -> StagedRows:
        """With a `trained` model's schema, the files must have its columns."""
        trained = trained and replace(trained, by_header=self._by_header)
        if options.has_node_files:
            return self._node_files(options, trained)
        shards = self.shared_shards(options, nodes, seed, trained)
        facts = shards.manifest
        if facts.nodes != nodes:
            raise on_every_rank(InputError(f"{options.paths[0]} was split for {facts.nodes} nodes, not {nodes}"))
        counts = facts.dropped_rows, facts.late_rows, 0 if self._withholds_counts else facts.unknown_values
        places = self._nodes
        lacks = facts.has_missing, facts.unlabelled_rows, 2 * facts.unlabelled_rows > facts.rows
        origin = facts.origin.copy()
        origin.pop("keep_unlabelled", None)  # A resume compares the keys themselves.
        return StagedRows(options, shards, places, places, facts.longest, *lacks, *counts, origin)

    def shared_shards(self, options: Data, nodes: int, seed: int, trained: Schema | None) -> Shards:
        """Only the folder's name is sent: the manifest holds labels, and a refusal may quote a row."""

        def stage() -> "Path | CacheEntry":
            if options.source == "shards":
                return Path(options.paths[0])
            from dog_mpi.data.shards.cache import cached_shards

            needs_header = self._by_header and not trained
            return cached_shards(options, nodes, seed, _header_schema(options) if needs_header else trained)

        staged = self._team.on_all(lambda: stage() if self._team.is_root else None)
        folder = self._team.broadcast(getattr(staged, "folder", staged))
        shards = self._team.on_all(lambda: Shards(folder, read_manifest(folder)))
        shards.cache_entry = staged
        return shards

    def _node_files(self, options: Data, trained: Schema | None) -> StagedRows:
        from dog_mpi.data.shards.node_files import read_sites, summed_marks
        from dog_mpi.data.shards.staging import unnamed_shards

        team, masked = self._team, self._masked
        own_marks = team.on_all(lambda: summed_marks(options, self._nodes.tolist()))
        schema = trained or self._agreed_schema(options)
        spool = team.on_all(lambda: read_sites(options, self._nodes.tolist(), schema, trained is not None))
        is_sparse, is_indexed = masked_counts(masked, [bool(spool.is_sparse), spool.is_indexed])
        if spool.is_sparse is None:  # No hosted site has a row to show it.
            spool.is_sparse = bool(is_sparse)
        if is_indexed and not schema.indices and not trained:
            schema.indices = self._agreed_indices(options, spool.indices_in_use())
        shards = team.on_all(lambda: unnamed_shards(spool))
        own, places = shards.manifest, np.arange(len(self._nodes))
        if not (longest := team.largest(own.longest)):
            raise on_every_rank(_no_rows(options))
        gaps = [own.has_missing, own.unlabelled_rows, own.rows]
        has_missing, unlabelled, rows = [0, 0, 0] if self._by_header else map(int, masked_counts(masked, gaps))
        counts = [own.dropped_rows, own.late_rows, 0 if self._withholds_counts else own.unknown_values]
        dropped, late, unknown = counts_on_root(masked, counts)
        marks = checksum_on_root(masked, own_marks)
        lacks = bool(has_missing), unlabelled, 2 * unlabelled > rows
        return StagedRows(options, shards, self._nodes, places, longest, *lacks, dropped, late, unknown, marks)

    def _agreed_schema(self, options: Data) -> Schema:
        """That of the first site that shows its columns' kinds best. Other ranks look only if rank 0's do not."""
        from dog_mpi.data.shards.node_files import propose_schema

        team = self._team

        def proposed(is_asked: bool) -> "Proposal | None":
            nodes = self._nodes.tolist()
            return team.on_all(lambda: propose_schema(options, nodes, self._by_header) if is_asked else None)

        best = team.broadcast(proposed(team.is_root))
        if best is None or best.evidence < 1:
            proposals = filter(None, [best, *team.gather(proposed(not team.is_root))])
            best = team.broadcast(max(proposals, key=lambda one: one.evidence, default=None))
        if best is None:
            raise on_every_rank(_no_rows(options))
        return best.schema

    def _agreed_indices(self, options: Data, indices: Array) -> tuple[int, int]:
        from dog_mpi.data.shards.staging import index_range, is_spread

        masked = self._masked
        (largest,) = masked_maxima(masked, [int(indices.max(initial=0))], 0, MAX_FEATURES)
        uses_zero, spread = masked_counts(masked, [0 in indices, is_spread(indices, largest)])
        return self._team.on_all(lambda: index_range(bool(uses_zero), largest, bool(spread), options))


def _header_schema(options: Data) -> Schema:
    from dog_mpi.data.readers import open_table
    from dog_mpi.data.readers.selection import choose_schema

    with open_table(options.paths[0], options, by_header=True) as table:
        return choose_schema(table, per_site=True)


def _no_rows(options: Data) -> InputError:
    return InputError(
        f"no site has a row in {listing(options.paths)}" + " without missing values" * (options.missing != "error")
    )
