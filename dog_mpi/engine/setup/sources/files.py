"""Opens a run's files or shards on every rank."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.agreement import checksum_on_root, masked_counts, masked_maxima
from dog_mpi.comm.sums.masked import MaskedSum, Tally
from dog_mpi.comm.team import Team
from dog_mpi.config import ResolvedConfig
from dog_mpi.config.schema import Data
from dog_mpi.config.schema.data import MAX_FEATURES
from dog_mpi.data.columns.labels import MAX_CLASSES, Labels, choose_labels
from dog_mpi.data.columns.preparation import Preparation, check_labels_known, closed_schema
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.columns.timeline import parse_tick
from dog_mpi.data.dataset import Dataset, HeldOut
from dog_mpi.data.fit_scaling import fit_scaling, require_room_to_scale
from dog_mpi.data.shards.format import Shards, read_manifest
from dog_mpi.data.streams.stored import StoredStream
from dog_mpi.errors import InputError, on_every_rank

if TYPE_CHECKING:
    from dog_mpi.data.shards.cache import CacheEntry

WIDE_FEATURES = 1 << 16


class StagedRows(NamedTuple):
    """The hosted nodes' rows, with facts about all nodes' rows."""

    shards: Shards
    places: Array  # The hosted nodes' numbers within the shards.
    longest: int
    has_missing: bool
    dropped_rows: int
    late_rows: int
    unknown_values: int
    fingerprint: object


class FileOpener:
    def __init__(
        self,
        team: Team,
        masked: MaskedSum,
        config: ResolvedConfig,
        kind: str,
        nodes: Array,
        earlier: Preparation | None,
    ) -> None:
        """`kind` is the loss's kind of label. `earlier` is from the run that this one starts from."""
        self._team, self._masked, self._config, self._kind, self._nodes = team, masked, config, kind, nodes
        self._options, self._node_count, self._earlier = config.data, config.nodes, earlier
        if earlier and earlier.schema and not self._options.missing_values:
            self._options = replace(self._options, missing_values=earlier.schema.missing_values)

    def open(self) -> Dataset:
        options, earlier = self._options, self._earlier
        if options.time or options.tick:
            self._team.on_all(self._check_tick)
        schema = earlier and earlier.schema_for(options)
        rows = self._node_files(options, schema) if options.has_node_files else self._shards(schema)
        labels = self._labels(rows)
        dataset = self._dataset(rows, labels, self._scaling(rows, labels))
        dataset.fingerprint, dataset.dropped_rows = rows.fingerprint, rows.dropped_rows
        dataset.notes += self._notes(rows)
        if options.test:
            dataset.held_out = self._held_out(rows.shards.manifest.schema, labels, dataset.scaling)
        return dataset

    def _check_tick(self) -> None:
        if self._options.tick is None:
            raise InputError("data.time needs data.tick, the length of a round, such as 1h")
        parse_tick(self._options.tick)

    # Staging

    def _staged_on_root(self, stage: Callable[[], "Path | CacheEntry"]) -> Shards:
        """Only the folder's name is sent: the manifest holds labels, and a refusal may quote a row."""
        staged = self._team.on_all(lambda: stage() if self._team.is_root else None)
        folder = self._team.broadcast(getattr(staged, "folder", staged))
        shards = self._team.on_all(lambda: Shards(folder, read_manifest(folder)))
        shards.cache_entry = staged
        return shards

    def _shards(self, schema: Schema | None) -> StagedRows:
        options, nodes = self._options, self._node_count

        def stage() -> "Path | CacheEntry":
            if options.source == "shards":
                return Path(options.paths[0])
            from dog_mpi.data.shards.cache import cached_shards

            return cached_shards(options, nodes, self._config.seed, schema)

        shards = self._staged_on_root(stage)
        facts = shards.manifest
        if facts.nodes != nodes:
            raise on_every_rank(InputError(f"{options.paths[0]} was split for {facts.nodes} nodes, not {nodes}"))
        counts = facts.dropped_rows, facts.late_rows, facts.unknown_values
        return StagedRows(shards, self._nodes, facts.longest, facts.has_missing, *counts, facts.origin)

    def _node_files(self, options: Data, trained: Schema | None) -> StagedRows:
        from dog_mpi.data.shards.node_files import NodeFiles, first_schema
        from dog_mpi.data.shards.staging import index_range, is_spread

        team, masked = self._team, self._masked
        schema = trained or team.broadcast(team.on_all(lambda: first_schema(options) if team.is_root else None))
        files = team.on_all(lambda: NodeFiles(options, self._nodes, schema, trained is not None))
        indices = files.spool.indices_in_use()
        is_indexed, uses_zero = masked_counts(masked, [files.spool.is_indexed, 0 in indices])
        if is_indexed and not trained:
            (largest,) = masked_maxima(masked, [int(indices.max(initial=0))], 0, MAX_FEATURES)
            (spread,) = masked_counts(masked, [is_spread(indices, largest)])
            schema.indices = team.on_all(lambda: index_range(bool(uses_zero), largest, bool(spread), options))
        shards = team.on_all(files.to_shards)
        own = shards.manifest
        has_missing, dropped, late, unknown = masked_counts(
            masked, [own.has_missing, own.dropped_rows, own.late_rows, own.unknown_values]
        )
        marks = checksum_on_root(masked, files.marks)
        places, longest = np.arange(len(self._nodes)), team.largest(own.longest)
        return StagedRows(shards, places, longest, bool(has_missing), dropped, late, unknown, marks)

    # Labels and scaling

    def _labels(self, rows: StagedRows) -> Labels:
        schema, seen, earlier = rows.shards.manifest.schema, rows.shards.manifest.labels_seen, self._earlier
        if earlier:
            return self._team.on_all(lambda: earlier.labels_for(schema, seen))
        if self._options.has_node_files and schema.label.levels is None and self._kind != "numbers":
            from dog_mpi.data.shards.node_files import WHOLE_LABELS, whole_labels_seen

            *found, others = masked_counts(self._masked, whole_labels_seen(rows.shards))
            if others:
                message = f"labels other than whole numbers from -1 to {MAX_CLASSES - 1} need data.classes"
                raise on_every_rank(InputError(message))
            seen = WHOLE_LABELS[np.flatnonzero(found)].tolist()
        return self._team.on_all(lambda: choose_labels(self._kind, self._options, schema.label, seen))

    def _scaling(self, rows: StagedRows, labels: Labels) -> Scaling:
        options = self._options
        may_miss = rows.has_missing or (bool(options.test) and options.missing == "mean")
        if self._earlier is None:
            return self._fit_scaling(rows, labels, options, may_miss)
        scaling = self._earlier.scaling
        if may_miss and scaling.fill is None:
            means = scaling.centre  # Or else the earlier run took no means, and these rows' own must do.
            if means is None and self._config.privacy.epsilon is not None:
                message = f"{self._earlier.folder} took no means, and privacy.epsilon forbids taking them of these rows"
                raise on_every_rank(InputError(f"data.missing=mean: {message}"))
            fill = self._fit_scaling(rows, labels, options, True).fill if means is None else means
            return scaling._replace(fill=fill)
        return scaling

    def _fit_scaling(self, rows: StagedRows, labels: Labels, options: Data, may_miss: bool) -> Scaling:
        def total(groups: Iterator[Array], size: int) -> Array:
            tally = Tally(size)
            with np.errstate(over="ignore"):
                for terms in groups:
                    tally.add(terms)
            return self._masked.on_all(tally, "the sums of the features' squares")

        shards, used = rows.shards, None
        raw = StoredStream(shards, self._nodes, rows.places, labels, Scaling())
        # Every rank sees all of a single file's shards, so all find the same features in use.
        is_shared_and_wide = not options.has_node_files and raw.has_sparse_tiles and raw.width > WIDE_FEATURES
        if is_shared_and_wide and 0 < len(shards.csr[1]) < raw.width:
            used = np.unique(shards.csr[1])
        if options.standardize or may_miss:
            self._team.on_all(lambda: require_room_to_scale(raw.width if used is None else len(used)))
        return fit_scaling(raw, max(rows.longest, 1), options, may_miss, total, used)

    # Streams

    def _dataset(self, rows: StagedRows, labels: Labels, scaling: Scaling) -> Dataset:
        shards, batch = rows.shards, self._options.batch
        parts = shards, self._nodes, rows.places, labels, scaling
        if self._options.tick is None:
            rounds = -(-rows.longest // batch)
            return Dataset(StoredStream(*parts, batch), labels, rounds, None, shards.manifest.schema, scaling)
        from dog_mpi.data.streams.timed import TimedStream
        from dog_mpi.engine.setup.sources.common_timeline import agree_on_timeline

        agreed = agree_on_timeline(
            self._team, self._masked, self._config, parse_tick(self._options.tick), shards, rows.places, self._earlier
        )
        stream = TimedStream(*parts, agreed.usual_batch, agreed.rows, agreed.timeline.first)
        schema = replace(shards.manifest.schema, clock=agreed.timeline)
        return Dataset(stream, labels, agreed.rounds, None, schema, scaling, notes=agreed.notes)

    def _held_out(self, trained: Schema, labels: Labels, scaling: Scaling) -> HeldOut:
        from dog_mpi.data.shards.cache import cached_shards

        options = replace(self._options, path=self._options.test, split="round-robin", time=None)
        schema, per_node = closed_schema(trained), options.has_node_files
        if self._options.time is not None:
            schema.left_out = schema.left_out | {self._options.time: "it is the clock"}
        if per_node:
            shards, places, *_ = self._node_files(options, schema)
            nodes = self._nodes
        else:
            shards = self._staged_on_root(lambda: cached_shards(options, 1, 0, schema))
            nodes = places = np.zeros(1, dtype=int)
        seen = shards.manifest.labels_seen
        self._team.on_all(lambda: check_labels_known(labels, seen, "data.test", "the training data"))
        return HeldOut(StoredStream(shards, nodes, places, labels, scaling), shards.manifest.longest, per_node)

    def _notes(self, rows: StagedRows) -> list[str]:
        options, earlier, notes = self._options, self._earlier, []
        if rows.has_missing:
            notes.append("missing values were replaced by their feature's mean")
        if rows.late_rows and options.split != "random":
            notes.append(f"{rows.late_rows:,} rows came after one with a later time; each node's rows were sorted")
        if rows.unknown_values:
            notes.append(
                f"{rows.unknown_values:,} values had a category or index that the models lack, and were ignored"
            )
        if rows.shards.manifest.time_kind and options.tick is None:
            notes.append("the shards have times, but without data.tick each round takes each node's next rows")
        elif earlier and earlier.schema and earlier.schema.clock and options.tick is None:
            notes.append(
                f"{earlier.folder} ran on a clock, but without data.tick each round takes each node's next rows"
            )
        is_centred, has_intercept = (
            (earlier.scaling.centre is not None, earlier.scaling.intercept) if earlier else (0, 0)
        )
        if earlier and ((is_centred and not options.standardize) or (has_intercept and not options.intercept)):
            notes.append(f"the scaling and intercept are those of {earlier.folder}, whatever this run's keys say")
        if options.has_node_files and self._team.is_root:
            from dog_mpi.data.shards.node_files import node_paths

            if Path(unused := node_paths(options, self._node_count)[0]).exists():
                notes.append(f"{unused} exists, but was not used; raise nodes to use it")
        return notes
