"""Opens the data that the user's own Python function yields."""

from zlib import crc32

from msgspec.structs import replace

from dog_mpi.comm.sums.agreement import checksum_on_root
from dog_mpi.data.columns.labels import LabelReader
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.data.dataset import Dataset
from dog_mpi.data.streams.live import LiveStream
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.errors import InputError


def open_function(name: str, opening: Opening, earlier: Preparation | None) -> Dataset:
    team, options, nodes = opening.team, opening.keys, opening.hosted
    if earlier and earlier.labels.classes not in ([], ["-1", "1"]):
        labels = earlier.labels
        positive = labels.classes[labels.positive] if labels.kind == "binary" else None
        options = replace(options, classes=labels.classes, positive=positive)
    if not opening.privacy.rows_have_a_say:  # A neighbour could see that a row was not learnt.
        options = replace(options, keep_unlabelled=False)
    reader = team.on_all(lambda: LabelReader(opening.label_kind, options))
    stream = team.on_all(
        lambda: LiveStream(name, options, nodes, reader, {"nodes": opening.nodes, "seed": opening.seed})
    )
    width = team.largest(stream.width)

    def check_width() -> None:
        if not width:
            raise InputError("data.stream yields no sample on any node")
        if stream.width not in (0, width):
            raise InputError(f"data.stream: node {nodes[0]} has {stream.width} features, another has {width}")

    team.on_all(check_width)
    if stream.replayable:
        team.on_all(stream.check_replay)
    stream.width = width
    marks = sum(crc32(features.tobytes()) for features, _ in stream.first_samples) if stream.replayable else 0
    return Dataset(stream, reader.labels, fingerprint=[width, checksum_on_root(opening.masked, marks)])
