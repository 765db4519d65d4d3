"""Opens a run's data on every rank. There is one file for each kind of `data.source`.

The ranks agree on the data's shape without sending a sample.
"""

from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import ResolvedConfig
from dog_mpi.data.columns.timeline import label_delay
from dog_mpi.data.dataset import Dataset
from dog_mpi.data.streams.late import LateStream
from dog_mpi.errors import InputError
from dog_mpi.results.preparation import inherited_preparation


def open_dataset(
    team: Team,
    masked: MaskedSum,
    config: ResolvedConfig,
    label_kind: str,
    nodes: Array,
    hides_rows: bool,
    is_guarded: bool,
) -> Dataset:
    """All ranks call this together. `label_kind` is what the loss takes, and `nodes` are those that this rank hosts.

    With `hides_rows`, no row may have a say in what the ranks agree on. `Beginning` explains `is_guarded`.
    """
    if not is_guarded:
        config = replace(config, data=replace(config.data, keep_unlabelled=False))
    # Each rank reads it for itself, since it holds labels and categories.
    earlier = team.on_all(lambda: inherited_preparation(config, label_kind)) if config.start_from else None
    delay = team.on_all(lambda: _label_delay(config))
    if config.data.is_generated:
        from dog_mpi.engine.setup.sources.generated import open_generated

        dataset = team.on_all(lambda: open_generated(config, label_kind, nodes))
    elif config.data.stream:
        from dog_mpi.engine.setup.sources.function import open_function

        dataset = open_function(team, masked, config.data.stream, config, label_kind, nodes, earlier)
    else:
        from dog_mpi.engine.setup.sources.files import FileOpener

        dataset = FileOpener(team, masked, config, label_kind, nodes, earlier, hides_rows).open(is_guarded)
    if earlier:
        dataset.growth = earlier.growth
    if delay and dataset.late is None:  # A clock has seen to its own.
        dataset.late = LateStream(dataset.stream, delay)
        dataset.rounds = dataset.rounds and dataset.rounds + delay
    return dataset


def _label_delay(config: ResolvedConfig) -> int:
    """No key is inherited, and to forget this one would flatter every figure."""
    if config.start_from and config.data.label_delay is None and (earlier := results.label_delay_of(config.start_from)):
        raise InputError(
            f"start_from: the labels of {config.start_from} came late; give data.label_delay={earlier} again, "
            "or 0 if they now come at once"
        )
    return label_delay(config.data)
