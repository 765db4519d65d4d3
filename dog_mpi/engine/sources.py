"""Opens a run's data on every rank, and has the ranks agree on its shape without sending a sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.masked import MaskedSum, Tally
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.config.schema import Data
from dog_mpi.config.schema.data import MAX_FEATURES
from dog_mpi.data.labels import LabelReader, Labels, choose_labels
from dog_mpi.data.scaling import Scaling, fit_scaling
from dog_mpi.data.schema import Schema
from dog_mpi.data.shards import Shards, read_manifest
from dog_mpi.data.stream import Stream
from dog_mpi.errors import InputError, listing, on_every_rank
from dog_mpi.learning.losses import Loss


class HeldOut(NamedTuple):
    stream: Stream
    rows: int  # The most that a node of the stream has.
    per_node: bool = False  # Whether each hosted node has its own rows. Otherwise all share the stream's one node.


@dataclass
class Source:
    stream: Stream
    labels: Labels
    rounds: int | None = None  # That the data lasts for, where that is known and finite.
    fingerprint: Any = None  # Changes when the data does.
    schema: Schema | None = None
    scaling: Scaling = field(default_factory=Scaling)
    dropped_rows: int = 0
    notes: list[str] = field(default_factory=list)
    held_out: HeldOut | None = None

    def write_preparation(self, folder: Path) -> None:
        results.write_preparation(folder, self.schema, self.labels, self.scaling)


def open_source(team: Team, masked: MaskedSum, config: Config, loss: Loss, nodes: Array) -> Source:
    """All ranks call this together. `nodes` are those that this rank hosts."""
    return SourceBuilder(team, masked, config, loss, nodes).open()


class SourceBuilder:
    def __init__(self, team: Team, masked: MaskedSum, config: Config, loss: Loss, nodes: Array) -> None:
        assert config.nodes is not None
        self._team, self._masked, self._kind, self._nodes = team, masked, loss.labels, nodes
        self._options, self._seed, self._node_count = config.data, config.seed, config.nodes
        self._config = config

    def open(self) -> Source:
        if self._options.is_generated:
            return self._team.on_all(self._generated)
        if self._options.source == "python":
            return self._python()
        return self._node_files() if self._options.has_node_files else self._shards()

    def _generated(self) -> Source:
        from dog_mpi.data.drift import DriftStream
        from dog_mpi.data.synthetic import SyntheticStream

        if self._kind == "classes":
            raise InputError("synthetic labels are -1 and +1; use loss.name=logistic or squared")
        signs, first_round = (
            Labels(self._kind, ["-1", "1"], [-1.0, 1.0]),
            results.rounds_before(self._config.start_from),
        )
        if self._options.source == "synthetic":
            return Source(SyntheticStream(self._options, self._nodes, self._seed, first_round=first_round), signs)
        is_regression = self._kind == "numbers"
        stream = DriftStream(self._config, self._nodes, is_regression, first_round)
        return Source(stream, Labels(self._kind) if is_regression else signs)

    def _count(self, values: Any) -> Array:
        """A masked sum of whole numbers, which need no rounding node by node."""
        return self._masked(np.array([values], dtype=float), "counts")

    def _python(self) -> Source:
        from zlib import crc32

        from dog_mpi.data.live import LiveStream

        team, context = self._team, {"nodes": self._node_count, "seed": self._seed}
        reader = team.on_all(lambda: LabelReader(self._kind, self._options))
        stream = team.on_all(lambda: LiveStream(self._options, self._nodes, reader, context))
        width = team.largest(stream.width)

        def check_width() -> None:
            if not width:
                raise InputError("data.stream yields no sample on any node")
            if stream.width not in (0, width):
                raise InputError(f"data.stream: node {self._nodes[0]} has {stream.width} features, another has {width}")

        team.on_all(check_width)
        if stream.replayable:
            team.on_all(stream.check_replay)
        stream.width = width
        marks = sum(crc32(features.tobytes()) for features, _ in stream.first_samples) if stream.replayable else 0
        return Source(stream, reader.labels, fingerprint=[width, int(self._count([marks])[0])])

    def _from_rows_on_root(self, read: Callable[[], Any]) -> Any:
        """Like `from_root`, except that a refusal, which may quote a row, is not sent."""
        return self._team.broadcast(self._team.on_all(lambda: read() if self._team.is_root else None))

    def _staged(self, stage: Callable[[], Path]) -> Shards:
        """Only the folder's name is sent: the manifest holds labels."""
        folder = self._from_rows_on_root(stage)
        return self._team.on_all(lambda: Shards(folder, read_manifest(folder)))

    def _shards(self) -> Source:
        shards = self._staged(lambda: _stage(self._options, self._node_count, self._seed))
        manifest = shards.manifest
        source = self._stored(shards, self._nodes, manifest.longest, manifest.labels_seen, manifest.has_missing)
        source.fingerprint, source.dropped_rows = manifest.origin, manifest.dropped_rows
        return source

    def _node_files(self) -> Source:
        from tempfile import TemporaryDirectory

        from dog_mpi.data import node_files
        from dog_mpi.data.staging import index_range

        team, options = self._team, self._options
        schema = self._from_rows_on_root(lambda: node_files.first_schema(options))
        # The mapped files outlive their folder, so no copy of private rows is left behind, however the job ends later.
        with TemporaryDirectory(prefix="dog_mpi-") as scratch:
            files = team.on_all(lambda: node_files.NodeFiles(options, self._nodes, schema, Path(scratch)))
            spool = files.spool
            uses_zero, largest = spool.indices_in_use()
            facts = self._count([spool.is_indexed, uses_zero, spool.has_missing, spool.dropped_rows, files.marks])
            if facts[0]:
                largest = self._largest_masked(largest)
                schema.indices = team.on_all(lambda: index_range(bool(facts[1]), largest, options))
            shards = files.close()
        seen = None
        if schema.label.levels is None and self._kind != "numbers":
            found = self._count(node_files.whole_labels_seen(shards))
            if found[-1]:
                raise on_every_rank(InputError("labels other than whole numbers from -1 to 999 need data.classes"))
            seen = node_files.WHOLE_LABELS[found[:-1] > 0].tolist()
        longest = team.largest(int(files.counts.max()))
        source = self._stored(shards, np.arange(len(self._nodes)), longest, seen, bool(facts[2]))
        if team.is_root and Path(unused := node_files.node_paths(options, self._node_count)[0]).exists():
            source.notes.append(f"{unused} exists, but was not used; raise nodes to use it")
        source.dropped_rows, source.fingerprint = int(facts[3]), int(facts[4])
        return source

    def _largest_masked(self, own: int) -> int:
        """By bisection on masked counts, so that no rank shows its own largest feature index."""
        low, high = 0, MAX_FEATURES
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self._count([own > middle])[0] else (low, middle)
        return low

    def _stored(self, shards: Shards, places: Array, length: int, seen: list[float] | None, may_miss: bool) -> Source:
        from dog_mpi.data.stored import StoredStream

        schema, options = shards.manifest.schema, self._options
        labels = self._team.on_all(
            lambda: choose_labels(self._kind, options, schema.label.name, schema.label.levels, seen)
        )

        def total(groups: Iterator[Array], size: int) -> Array:
            tally = Tally(size)
            with np.errstate(over="ignore"):
                for terms in groups:
                    tally.add(terms)
            return self._masked.on_all(tally, "the sums of the features' squares")

        raw = StoredStream(shards, self._nodes, places, labels, Scaling())
        scaling = fit_scaling(
            raw, length, options, may_miss or (bool(options.test) and options.missing == "mean"), total
        )
        source = Source(
            StoredStream(shards, self._nodes, places, labels, scaling, options.batch),
            labels,
            -(-length // options.batch),
            None,
            schema,
            scaling,
        )
        if may_miss:
            source.notes.append("missing values were replaced by their feature's mean")
        if options.test:
            held_out, first = self._staged(lambda: _stage_held_out(options, schema, labels)), np.zeros(1, dtype=int)
            source.held_out = HeldOut(StoredStream(held_out, first, first, labels, scaling), held_out.manifest.rows)
        return source


def _stage(options: Data, nodes: int, seed: int) -> Path:
    from dog_mpi.data.cache import cached_shards

    folder = Path(options.paths[0]) if options.source == "shards" else cached_shards(options, nodes, seed)
    manifest = read_manifest(folder)
    if manifest.nodes != nodes:
        raise InputError(f"{folder} was split for {manifest.nodes} nodes, not {nodes}")
    return folder


def _stage_held_out(options: Data, schema: Schema, labels: Labels) -> Path:
    from dog_mpi.data.cache import cached_shards

    # A category that training never saw has no weight, but an unknown class cannot be scored.
    categories = [
        replace(column, unknown="ignore" if column.unknown == "add" else "refuse") for column in schema.categories
    ]
    fixed = replace(schema, categories=categories, label=replace(schema.label, unknown="refuse"))
    folder = cached_shards(replace(options, path=options.test, split="round-robin"), 1, 0, fixed)
    manifest = read_manifest(folder)
    if labels.classes and not set(manifest.labels_seen or [np.nan]) <= set(labels.stored):
        raise InputError(
            f"data.test has labels that the training data ({listing(labels.classes)}) lacks; see data.classes"
        )
    return folder
