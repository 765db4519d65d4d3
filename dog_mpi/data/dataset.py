"""A run's data, once it is open on every rank."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dog_mpi.data.columns.growth import Growth
from dog_mpi.data.columns.labels import Labels
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.streams.base import Stream


class HeldOut(NamedTuple):
    stream: Stream
    rows: int  # The most that a node of the stream has.
    per_node: bool = False  # Whether each node has rows of its own.
    # Whether all nodes have the same scaled rows, as the stream's one node. Otherwise it has each hosted node.
    is_common: bool = True


@dataclass
class Dataset:
    stream: Stream
    labels: Labels
    rounds: int | None = None  # That the data lasts for, where that is known and finite.
    fingerprint: object = None  # Changes when the data does; JSON can hold it. Only rank 0 may rely on it.
    schema: Schema | None = None
    scaling: Scaling = field(default_factory=Scaling)
    pooled_scaling: Scaling | None = None  # Set where `scaling` departs from it, for sites with another unit.
    growth: Growth = field(default_factory=Growth)  # The classes and features that the run of `start_from` lacked.
    dropped_rows: int = 0
    unlabelled_rows: int = 0
    late: Stream | None = None  # With late labels: in each round, the samples whose labels have just come.
    notes: list[str] = field(default_factory=list)
    site_notes: list[str] = field(default_factory=list)  # On rank 0: the notes on faulty sites.
    mended: list[object] = field(default_factory=list)  # On rank 0: what was done about faults, or to hide samples.
    # Why a new run must be refused: the defaults may have misread this rank's files. It may quote a row.
    doubt: str | None = None
    held_out: HeldOut | None = None
    groups: list[str] | None = None  # Each node's values of data.split_column.
    begins: float | None = None  # On a clock: the start of the tick that holds the earliest row.
