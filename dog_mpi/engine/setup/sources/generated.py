"""Opens the data that is drawn from the seed."""

from dog_mpi.config.schema.data import SYNTHETIC_ROUNDS
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.dataset import Dataset
from dog_mpi.data.streams.drift import DriftStream
from dog_mpi.data.streams.synthetic import SyntheticStream
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.errors import InputError


def open_generated(opening: Opening) -> Dataset:
    keys, kind = opening.keys, opening.label_kind
    first_round = opening.earlier.rounds_so_far if opening.earlier else 0
    if kind == "classes":
        raise InputError("synthetic labels are -1 and +1; use loss.name=logistic or squared")
    signs = Labels(kind, ["-1", "1"], [-1.0, 1.0])
    if keys.source == "synthetic":
        return Dataset(SyntheticStream(keys, opening.hosted, opening.seed, first_round=first_round), signs)
    rounds, has_numbers = opening.rounds or SYNTHETIC_ROUNDS, kind == "numbers"
    stream = DriftStream(
        keys, opening.hosted, opening.seed, opening.nodes, rounds, opening.l2, has_numbers, first_round
    )
    return Dataset(stream, Labels(kind) if has_numbers else signs)
