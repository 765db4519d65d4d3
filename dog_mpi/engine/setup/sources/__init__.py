"""Opens a run's data on every rank. There is one file for each kind of `data.source`.

The ranks agree on the data's shape without sending a sample.
"""

from dog_mpi.data.columns.timeline import label_delay
from dog_mpi.data.dataset import Dataset
from dog_mpi.data.streams.late import LateStream
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.errors import InputError


def open_dataset(opening: Opening) -> Dataset:
    """All ranks call this together."""
    team, keys, earlier = opening.team, opening.keys, opening.earlier
    inherited = team.on_all(lambda: earlier.preparation.extended(keys, opening.label_kind)) if earlier else None
    delay = team.on_all(lambda: _label_delay(opening))
    if keys.is_generated:
        from dog_mpi.engine.setup.sources.generated import open_generated

        dataset = team.on_all(lambda: open_generated(opening))
    elif keys.stream:
        from dog_mpi.engine.setup.sources.function import open_function

        dataset = open_function(keys.stream, opening, inherited)
    else:
        from dog_mpi.engine.setup.sources.files import FileOpener

        dataset = FileOpener(opening, inherited).open()
    if inherited:
        dataset.growth = inherited.growth
    if delay and dataset.late is None:  # A clock has seen to its own.
        dataset.late = LateStream(dataset.stream, delay)
        dataset.rounds = dataset.rounds and dataset.rounds + delay
    return dataset


def _label_delay(opening: Opening) -> int:
    """No key is inherited, and to forget this one would flatter every figure."""
    if (earlier := opening.earlier) and earlier.label_delay and opening.keys.label_delay is None:
        raise InputError(
            f"start_from: the labels of {earlier} came late; give data.label_delay={earlier.label_delay} again, "
            "or 0 if they now come at once"
        )
    return label_delay(opening.keys)
