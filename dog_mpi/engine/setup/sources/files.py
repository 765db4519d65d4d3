"""Opens a run's files or shards on every rank."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.agreement import counts_on_root, masked_counts
from dog_mpi.config.paths import node_path
from dog_mpi.config.schema.data import SHUFFLING_SPLITS
from dog_mpi.data.columns.labels import MAX_CLASSES, Labels, choose_labels
from dog_mpi.data.columns.preparation import Preparation, check_labels_known, closed_schema
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.columns.timeline import Tick, label_delay, parse_tick
from dog_mpi.data.dataset import Dataset, HeldOut
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.streams.node_rows import NodeRows
from dog_mpi.data.streams.passes import MultiPassStream
from dog_mpi.data.streams.stored import StoredStream
from dog_mpi.engine.setup.sources import private_rows
from dog_mpi.engine.setup.sources.faulty_sites import SiteCheck
from dog_mpi.engine.setup.sources.named_sites import places_by_name
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.engine.setup.sources.roster import groups_of_nodes
from dog_mpi.engine.setup.sources.scaling.base import Scaler
from dog_mpi.engine.setup.sources.scaling.per_node import NodeScaler
from dog_mpi.engine.setup.sources.scaling.pooled import PooledScaler
from dog_mpi.engine.setup.sources.staged_rows import RowStager, StagedRows
from dog_mpi.engine.setup.sources.validation_share import DividedRows, HeldOutRows, divide_rows
from dog_mpi.errors import InputError, listing, on_every_rank
from dog_mpi.support.unnamed_files import is_made_up


class FileOpener:
    def __init__(self, opening: Opening, earlier: Preparation | None) -> None:
        """`earlier` is that of the run that this one starts from, with the classes and categories that it gains."""
        self._opening, self._team, self._masked, self._nodes = opening, opening.team, opening.masked, opening.hosted
        self._options, self._earlier = opening.keys, earlier
        self._privacy = privacy = opening.privacy
        self._stager = RowStager(
            opening.team, opening.masked, opening.hosted, privacy.reads_by_header, privacy.withholds_counts
        )
        if earlier and earlier.schema and not self._options.missing_values:
            self._options = replace(self._options, missing_values=earlier.schema.missing_values)

    def open(self) -> Dataset:
        options, opening, earlier = self._options, self._opening, self._earlier
        self._team.on_all(self._check_keys)
        rows = self._stager.stage(
            options, opening.nodes, opening.seed, earlier and earlier.schema_for(options, opening.nodes)
        )
        rows, groups = self._placed(rows)
        if self._privacy.reads_by_header:
            self._team.on_all(lambda: private_rows.check_rows(rows))
        self._team.on_all(self._check_all_files_are_used)
        labels = self._labels(rows)
        divided = divide_rows(rows, opening.seed)
        check = self._site_check(rows, labels)
        scaler = self._scaler(rows, divided.training, labels, check.outvoted if check else None, groups)
        shared, unscaled, notes = (
            scaler.continued(earlier, self._privacy.rows_have_a_say) if earlier else scaler.fitted()
        )
        is_apart = check.scaled_apart(shared) if check else None
        scaling = shared if is_apart is None else scaler.with_own_units(shared, is_apart)
        schema = replace(rows.shards.manifest.schema, unscaled=unscaled)
        if options.tick is None:
            dataset = self._dataset(rows, divided, labels, scaling, schema)
        else:
            dataset = self._timed_dataset(parse_tick(options.tick), rows, labels, scaling, schema)
        dataset.groups = groups
        dataset.fingerprint, dataset.dropped_rows = rows.fingerprint, rows.dropped_rows
        dataset.unlabelled_rows = rows.unlabelled_rows
        dataset.notes += self._notes(rows) + notes + scaler.shielding
        has_pooled_scaling = not (shared.is_per_node or (check and check.is_divided))
        dataset.pooled_scaling = shared if is_apart is not None and has_pooled_scaling else None
        dataset.mended = [*scaler.shielding]
        dataset.doubt = _doubt_about(rows) if options.source == "file" and not earlier else None
        if check:
            report = check.report(shared)
            dataset.site_notes = self._team.on_root(report.notes) or []
            dataset.mended += report.mended
        if options.test:
            of_test = shared if has_pooled_scaling and not options.has_node_test_files else scaling
            self._add_test_rows(dataset, rows.shards.manifest.schema, labels, of_test)
        elif held := divided.validation:
            dataset.held_out = self._held_out(rows.shards, held, options.has_node_files, labels, scaling)
        return dataset

    def _check_keys(self) -> None:
        options = self._options
        if options.tick:
            parse_tick(options.tick)
        if self._earlier and options.has_node_files and not options.sites:
            self._check_no_site_has_left(self._earlier)

    def _check_no_site_has_left(self, earlier: Preparation) -> None:
        for node in self._nodes[self._nodes < earlier.nodes].tolist():
            if not (is_made_up(path := node_path(self._options.paths[0], node)) or Path(path).exists()):
                raise InputError(
                    f"node {node}: cannot read {path}, since there is no such file; if that site has left since "
                    f"{earlier.folder}, list the others in data.sites"
                )

    def _placed(self, rows: StagedRows) -> tuple[StagedRows, list[str] | None]:
        """With each site at the node of its name. For a column split, also all nodes' values of that column."""
        opening, facts, places = self._opening, rows.shards.manifest, np.arange(self._opening.nodes)
        groups = facts.schema.groups if facts.origin.get("split") == "column" else None
        if not (names := groups or opening.keys.sites):
            return rows, None
        if opening.goes_by_names and (opening.topology.path or opening.network.path):
            places = self._team.from_root(lambda: places_by_name(opening, names))
        if (sites := groups_of_nodes(names, places)) != (opening.keys.sites or sites):
            raise on_every_rank(InputError(f"data.sites must be in the order of the nodes, which are {listing(sites)}"))
        return (rows._replace(places=places[self._nodes]), sites) if groups else (rows, None)

    def _check_all_files_are_used(self) -> None:
        """Rank 0 counted the sites' files, but it may not see those on other hosts."""
        if self._opening.has_counted_sites and (unused := self._unused_file()):
            raise InputError(
                f"{unused} would be left out, since rank 0 cannot see it; set nodes to the number of sites"
            )

    def _unused_file(self) -> str | None:
        is_numbered = self._options.has_node_files and not self._options.sites
        path = node_path(self._options.paths[0], self._opening.nodes) if is_numbered else None
        return path if path and Path(path).exists() else None

    def _labels(self, rows: StagedRows) -> Labels:
        schema, seen, earlier = rows.shards.manifest.schema, rows.shards.manifest.labels_seen, self._earlier
        are_undeclared = schema.label.levels is None and self._opening.label_kind != "numbers"
        if earlier:
            return self._team.on_all(lambda: earlier.labels_for(schema, self._labels_seen(rows.shards, earlier.labels)))
        if are_undeclared and self._privacy.reads_by_header and self._options.source == "file":
            negative = self._team.on_all(lambda: private_rows.negative_label(self._opening.label_kind, rows))
            (uses_minus_one,) = counts_on_root(self._masked, [negative == -1])  # Rank 0 stores the spelling.
            seen = [-1.0 if uses_minus_one else negative, 1.0]
        elif are_undeclared and self._options.has_node_files:
            from dog_mpi.data.shards.node_files import WHOLE_LABELS, whole_labels_seen

            *found, others = masked_counts(self._masked, whole_labels_seen(rows.shards))
            if others:
                self._team.on_all(lambda: _refuse_other_labels(rows, WHOLE_LABELS))
            seen = WHOLE_LABELS[np.flatnonzero(found)].tolist()
        return self._team.on_all(lambda: choose_labels(self._opening.label_kind, self._options, schema.label, seen))

    def _labels_seen(self, shards: Shards, labels: Labels) -> list[float] | None:
        if self._privacy.reads_by_header:
            return private_rows.labels_seen(shards.manifest, labels)
        return shards.manifest.labels_seen

    @property
    def _scales_by_node(self) -> bool:
        return self._options.standardize == "node" or bool(self._earlier and self._earlier.is_per_node)

    def _site_check(self, rows: StagedRows, labels: Labels) -> SiteCheck | None:
        options, earlier = self._options, self._earlier
        if not (options.has_node_files and options.check_sites and self._privacy.allows_site_check):
            return None
        is_scaled = earlier is None or earlier.scaling.centre is not None
        pools_features = bool(options.standardize) and is_scaled and not self._scales_by_node
        return SiteCheck(self._opening, rows, labels, pools_features)

    def _scaler(
        self, rows: StagedRows, training: NodeRows, labels: Labels, outvoted: Array | None, groups: list[str] | None
    ) -> Scaler:
        options = self._options
        may_miss = rows.has_missing or (
            options.missing == "mean" and (bool(options.test) or self._privacy.reads_by_header)
        )
        parts = self._team, self._masked, rows, training, labels, may_miss
        if self._scales_by_node:
            return NodeScaler(*parts, opening=self._opening, groups=groups)
        return PooledScaler(*parts, outvoted=outvoted, shields_samples=self._opening.shields_samples)

    def _dataset(
        self, rows: StagedRows, divided: DividedRows, labels: Labels, scaling: Scaling, schema: Schema
    ) -> Dataset:
        batch, passes, seed = self._options.batch, self._options.passes, self._opening.seed
        once = StoredStream(rows.shards, rows.nodes, divided.training, labels, scaling, batch, rows.unlabelled_rows > 0)
        pass_rounds = -(-divided.longest // batch)
        stream = once if passes == 1 else MultiPassStream(once, pass_rounds, passes, seed)
        notes = []
        if passes > 1 and (self._opening.rounds or passes * pass_rounds) > pass_rounds:
            notes.append(
                f"from round {pass_rounds + 1:,} on, later passes score samples that were seen before, which flatters "
                "the loss and the other measures; judge the models on held-out data"
            )
        return Dataset(stream, labels, passes * pass_rounds, None, schema, scaling, notes=notes)

    def _timed_dataset(self, tick: Tick, rows: StagedRows, labels: Labels, scaling: Scaling, schema: Schema) -> Dataset:
        from dog_mpi.data.streams.timed import TimedStream
        from dog_mpi.engine.setup.sources.common_timeline import agree_on_timeline

        agreed = agree_on_timeline(self._opening, tick, rows)
        whole, batch = NodeRows.whole(rows.shards, rows.places), agreed.usual_batch
        plain = StoredStream(rows.shards, rows.nodes, whole, labels, scaling, batch, rows.unlabelled_rows > 0)
        timeline, delay = agreed.timeline, label_delay(self._options)
        stream, schema = TimedStream(plain, agreed.rows, timeline, agreed.scored_from), replace(schema, clock=timeline)
        late = TimedStream(plain, agreed.rows, replace(timeline, first=timeline.first - delay)) if delay else None
        return Dataset(
            stream, labels, agreed.rounds, None, schema, scaling, late=late, notes=agreed.notes, begins=agreed.begins
        )

    def _add_test_rows(self, dataset: Dataset, trained: Schema, labels: Labels, scaling: Scaling) -> None:
        options = replace(self._options, source="file", path=self._options.test, split="round-robin", time=None)
        options = replace(options, keep_unlabelled=False)  # Nothing is predicted for them.
        schema, per_node = closed_schema(trained), options.has_node_files
        schema.left_out = schema.left_out | dict.fromkeys(self._options.time_columns, "it is the clock")
        if per_node:
            rows = self._stager.stage(options, self._opening.nodes, 0, schema)
            shards, nodes, places, unknown = rows.shards, rows.nodes, rows.places, rows.unknown_values
        else:
            shards = self._stager.shared_shards(options, 1, 0, schema)
            nodes = places = np.zeros(1, dtype=int)
            unknown = shards.manifest.unknown_values
        if unknown:
            dataset.notes.append(f"in data.test, {_ignored(unknown)}")
        if self._privacy.rows_have_a_say:
            dataset.doubt = dataset.doubt or shards.manifest.unmatched
        seen = self._labels_seen(shards, labels)
        self._team.on_all(lambda: check_labels_known(labels, seen, "data.test", "the training data"))
        held = HeldOutRows(nodes, NodeRows.whole(shards, places), shards.manifest.longest)
        dataset.held_out = self._held_out(shards, held, per_node, labels, scaling)

    def _held_out(self, shards: Shards, held: HeldOutRows, per_node: bool, labels: Labels, scaling: Scaling) -> HeldOut:
        nodes, rows, longest = held
        if scaling.is_per_node and not per_node:  # Each node scales the shared rows in its own way.
            nodes, rows = self._nodes, rows.of(np.zeros_like(self._nodes))
        is_common = not (per_node or scaling.is_per_node)
        stream = StoredStream(shards, nodes, rows, labels, scaling, 1, bool(shards.manifest.unlabelled_rows))
        return HeldOut(stream, longest, per_node, is_common)

    def _notes(self, rows: StagedRows) -> list[str]:
        options, earlier, notes = self._options, self._earlier, []
        if rows.has_missing:
            notes.append("missing values were replaced by their feature's mean")
        if (
            self._privacy.reads_by_header
            and (indices := rows.shards.manifest.schema.indices)
            and options.source == "file"
        ):
            notes.append(
                f"under privacy, only the indices {indices[0]} to {indices[1] - 1:,} are features, and others are "
                "ignored; see data.first_index and data.features"
            )
        if options.validation:
            notes.append(
                "the held-out scores are those of data.validation, a share of data.path, and not of a test file"
            )
        if rows.late_rows and options.split not in SHUFFLING_SPLITS:
            notes.append(f"{rows.late_rows:,} rows came after one with a later time; each node's rows were sorted")
        if (
            options.label_delay
            and options.tick is None
            and rows.shards.manifest.origin.get("split") in SHUFFLING_SPLITS
        ):
            notes.append(
                "data.split shuffles the rows, so a forecast's later labels are learnt despite data.label_delay"
            )
        if rows.unknown_values:
            notes.append(_ignored(rows.unknown_values))
        if rows.shards.manifest.time_kind and options.tick is None:
            notes.append("the shards have times, but without data.tick each round takes each node's next rows")
        elif earlier and earlier.schema and earlier.schema.clock and options.tick is None:
            notes.append(
                f"{earlier.folder} ran on a clock, but without data.tick each round takes each node's next rows"
            )
        if earlier and earlier.overrules(options):
            notes.append(f"the scaling and intercept are those of {earlier.folder}, whatever this run's keys say")
        if self._team.is_root and (unused := self._unused_file()):
            notes.append(f"{unused} exists, but was not used; raise nodes to use it")
        return notes


def _doubt_about(rows: StagedRows) -> str | None:
    facts = rows.shards.manifest
    if rows.is_mostly_unlabelled and rows.options.label is None:  # It may be a column of remarks.
        return f"the column {facts.schema.label.name!r} is mostly empty; set data.label to it or to the true label"
    return facts.doubt


def _refuse_other_labels(rows: StagedRows, allowed: Array) -> None:
    if len(others := np.flatnonzero(~np.isin(rows.shards.labels, allowed) & ~np.isnan(rows.shards.labels))):
        raise InputError(
            f"{rows.source_of(others[0])}, column {rows.shards.manifest.schema.label.name!r}: labels other than whole "
            f"numbers from -1 to {MAX_CLASSES - 1} need data.classes, or a loss for numbers; if this one is wrong, "
            "mend it or list it in data.missing_values"
        )


def _ignored(count: int) -> str:
    return f"{count:,} values had a category or index that the models lack, and were ignored"
