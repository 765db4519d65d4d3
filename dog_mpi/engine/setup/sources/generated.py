"""Opens the data that is drawn from the seed."""

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.config import ResolvedConfig
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.dataset import Dataset
from dog_mpi.data.streams.drift import DriftStream
from dog_mpi.data.streams.synthetic import SyntheticStream
from dog_mpi.errors import InputError


def open_generated(config: ResolvedConfig, label_kind: str, nodes: Array) -> Dataset:
    if label_kind == "classes":
        raise InputError("synthetic labels are -1 and +1; use loss.name=logistic or squared")
    signs, first_round = Labels(label_kind, ["-1", "1"], [-1.0, 1.0]), results.rounds_before(config.start_from)
    if config.data.source == "synthetic":
        return Dataset(SyntheticStream(config.data, nodes, config.seed, first_round=first_round), signs)
    is_regression = label_kind == "numbers"
    stream = DriftStream(config, nodes, is_regression, first_round)
    return Dataset(stream, Labels(label_kind) if is_regression else signs)
