"""Opens a run's data on every rank, and has the ranks agree on its shape without sending a sample."""

from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.sums.agreement import checksum_on_root
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.data.columns.labels import LabelReader, Labels
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.data.dataset import Source
from dog_mpi.errors import InputError
from dog_mpi.learning.losses import Loss
from dog_mpi.results.preparation import read_preparation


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
        earlier = None
        if self._config.start_from is not None:
            # Each rank reads it for itself, since it holds labels and categories.
            earlier = self._team.on_all(self._earlier)
        if self._options.is_generated:
            return self._team.on_all(self._generated)
        if self._options.source == "python":
            if earlier and earlier.labels.classes not in ([], ["-1", "1"]):
                labels = earlier.labels
                positive = labels.classes[labels.positive] if labels.kind == "binary" else None
                self._options = replace(self._options, classes=labels.classes, positive=positive)
            return self._python()
        from dog_mpi.engine.setup.sources.files import FileSourceBuilder

        return FileSourceBuilder(self._team, self._masked, self._config, self._kind, self._nodes, earlier).open()

    def _earlier(self) -> Preparation | None:
        if earlier := read_preparation(self._config.start_from):
            earlier.check_keys(self._options, self._kind)
        return earlier

    def _generated(self) -> Source:
        from dog_mpi.data.streams.drift import DriftStream
        from dog_mpi.data.streams.synthetic import SyntheticStream

        if self._kind == "classes":
            raise InputError("synthetic labels are -1 and +1; use loss.name=logistic or squared")
        signs = Labels(self._kind, ["-1", "1"], [-1.0, 1.0])
        first_round = results.rounds_before(self._config.start_from)
        if self._options.source == "synthetic":
            return Source(SyntheticStream(self._options, self._nodes, self._seed, first_round=first_round), signs)
        is_regression = self._kind == "numbers"
        stream = DriftStream(self._config, self._nodes, is_regression, first_round)
        return Source(stream, Labels(self._kind) if is_regression else signs)

    def _python(self) -> Source:
        from zlib import crc32

        from dog_mpi.data.streams.live import LiveStream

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
        return Source(stream, reader.labels, fingerprint=[width, checksum_on_root(self._masked, marks)])
