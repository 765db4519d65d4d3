"""What every recorder has."""

import math
from typing import TYPE_CHECKING, Generic, NamedTuple, Self, TypeVar

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.reducer import NEVER, Reducer
from dog_mpi.data.samples import Samples, SparseSamples
from dog_mpi.engine.recorders.curve import Curve
from dog_mpi.engine.setup.assembly import BaseRun, Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.regret.objective import Supervisor
from dog_mpi.results.findings import Columns, Findings

if TYPE_CHECKING:  # Python itself knows a default only from 3.13 on.
    import typing_extensions

    KindOfRun = typing_extensions.TypeVar("KindOfRun", bound=BaseRun, default=Run)
else:
    KindOfRun = TypeVar("KindOfRun")


def ratio(totals: Array, counts: Array) -> Array:
    """NaN, which is a blank in the results, where there was nothing to count."""
    return totals / np.where(counts > 0, counts, math.nan)


class Chunk(NamedTuple):
    """Some successive rounds on one rank. Ranks may cut their chunks in different places."""

    done: int  # Rounds before it.
    rounds: int
    samples: Samples | SparseSamples
    losses: Array  # (rounds, nodes)
    qualities: Array  # (rounds, nodes)
    scores: Array  # Laid out as the samples' labels, with a last axis of outputs.
    played: Array  # (rounds, nodes, parameters) if a recorder `needs_played_models`, and otherwise empty.

    @property
    def end(self) -> int:
        return self.done + self.rounds


class Recorder(Generic[KindOfRun]):
    """One measure, with its own state, its part of a checkpoint and its part of the results.

    Every method may be left out. They stand in the order in which they are called, and only those that say so may
    talk to other ranks. No recorder knows another: it reads what others have measured from `values`, by name.
    A `Recorder[BaseRun]` needs no samples, and can serve a user's own loop. There a block may end early.
    """

    needs_reported_losses = True  # Whether it shows rank 0 something that privacy.report_losses=false keeps back.
    needs_played_models = False  # Whether it reads a chunk's `played`. The chunk's samples are then never sparse.
    longest_block = NEVER
    curves: tuple[Curve, ...] = ()  # From `add_curve`. Checkpoints hold them without `save` and `restore`.

    @classmethod
    def check(cls, run: KindOfRun) -> None:
        """Refuse what could not be measured later. It is early, and the run has no `steps` and no `loop` yet."""

    @classmethod
    def for_run(cls, run: KindOfRun) -> Self | None:
        """None if this run does not take the measure."""
        return cls(run)

    def __init__(self, run: KindOfRun) -> None:
        self.run = run

    def add_curve(self, name: str, *columns: str) -> Curve:
        """For `__init__`. All curves of a run keep the same rounds, which are the rows of rounds.csv."""
        curve = Curve(name, columns, self.run.config.rounds, self.run.scored_every)
        self.curves += (curve,)
        return curve

    def restore(self, snapshot: Snapshot) -> None:
        """When a run is resumed. If it must begin again, the snapshot is empty."""

    # For each block of rounds. Blocks are the same on all ranks.

    def begin_block(self, done: int, rounds: int) -> None:
        """All ranks call it together."""

    def chunk_end(self, done: int) -> int:
        """The last round that the next chunk may hold."""
        return NEVER

    def before(self, chunk: Chunk) -> bool:
        """Returns whether the gradient of the chunk's last round must be left in `run.loop.scorer.gradient`.

        To see that of every round, let `chunk_end` return `done + 1`, which is slow. If a chunk begins at the same
        round on all ranks, they call this together for it.
        """
        return False

    def after(self, chunk: Chunk) -> None:
        pass

    def diverged_in(self) -> int:
        """The block's first round in which it saw the run diverge."""
        return NEVER

    def end_block(self, reducer: Reducer) -> None:
        """All ranks call it together. Work that holds up other ranks belongs in `run.stopwatch.all_ranks_pause`."""

    def progress(self) -> str:
        """On rank 0: a remark for the progress bar."""
        return ""

    # For a checkpoint.

    def flush(self) -> None:
        """Bring to rank 0 what it needs for `save`, or for `findings`. All ranks call it together."""

    def save(self, snapshot: Snapshot) -> None:
        pass

    # At the end. Between `node_values` and `findings` there is a last `flush`.

    def end_rounds(self, finished: bool) -> None:
        """From now on, a measure may tell only of the nodes in `run.covered`. All ranks call it together."""

    def root_values(self) -> Columns:
        """What it has measured so far that other recorders may want. It is read only on rank 0."""
        return {}

    def evaluate(self, values: Columns, supervisor: Supervisor) -> None:
        """Long work after the last round, given all `root_values`. All ranks call it together.

        It is left out if the run stopped early, and may itself raise StoppedError on all ranks.
        """

    def node_values(self) -> Columns:
        """One value for each hosted node, to be sent to rank 0 unmasked. All ranks call it together."""
        return {}

    def findings(self, values: Columns) -> Findings:
        """On rank 0, given all recorders' `root_values`, and their `node_values` for all nodes."""
        return Findings()

    def write(self) -> None:
        """Before the summary is written: files that are too large for `findings`. All ranks call it together."""

    def discard(self) -> None:
        """Instead of all that, if a new run fails before it has anything to keep: remove the files that it wrote."""
