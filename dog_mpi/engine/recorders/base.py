"""What every recorder has."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.reducer import NEVER, Reducer
from dog_mpi.data.streams.base import Block, SparseBlock
from dog_mpi.engine.storage.checkpoints import Snapshot

Columns = dict[str, Array]


class Chunk(NamedTuple):
    """Some successive rounds on one rank. Ranks may cut their chunks in different places."""

    done: int  # Rounds before it.
    rounds: int
    block: Block | SparseBlock
    losses: Array  # (rounds, nodes)
    qualities: Array  # (rounds, nodes)
    scores: Array  # (nodes, samples, outputs)
    played: Array | None  # (rounds, nodes, parameters), if a recorder needs them.

    @property
    def end(self) -> int:
        return self.done + self.rounds


@dataclass
class Findings:
    """One part's share of the results, on rank 0."""

    facts: dict[str, Any] = field(default_factory=dict)  # For summary.json, where nested keys are merged.
    rounds: Columns = field(default_factory=dict)  # For rounds.csv.
    nodes: Columns = field(default_factory=dict)  # For nodes.csv.
    notes: list[str] = field(default_factory=list)


class Recorder:
    """A block of rounds is the same on all ranks, and is played in chunks. Every method may be left out."""

    needs_played_models = False
    longest_block = NEVER

    def begin_block(self, done: int, rounds: int) -> None:
        pass

    def chunk_end(self, done: int) -> int:
        """The last round that the next chunk may hold."""
        return NEVER

    def before(self, chunk: Chunk) -> bool:
        """Returns whether the chunk's gradient must be written out."""
        return False

    def after(self, chunk: Chunk) -> None:
        pass

    def end_block(self, reducer: Reducer) -> None:
        """All ranks call it together."""

    def flush(self) -> None:
        """Bring to rank 0 what it needs for `save` and `section`. All ranks call it together."""

    def save(self, snapshot: Snapshot) -> None:
        pass

    def restore(self, snapshot: Snapshot) -> None:
        """It is also called, with an empty snapshot, when a resumed run must begin again."""

    def node_values(self) -> Columns:
        """One value for each hosted node, for rank 0."""
        return {}

    def section(self, values: Columns) -> Findings:
        """On rank 0, given all recorders' values for all nodes."""
        return Findings()
