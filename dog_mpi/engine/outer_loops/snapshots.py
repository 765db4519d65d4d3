"""Between blocks: from the state of a run's parts to a checkpoint, and back."""

from collections.abc import Callable
from typing import Any
from zlib import crc32

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.recorders.curve import Curve
from dog_mpi.engine.setup.assembly import BaseRun, Run
from dog_mpi.engine.storage.checkpoints import Checkpoints, Snapshot
from dog_mpi.engine.storage.teamwork import remove_folder, share_out
from dog_mpi.errors import ContractError, on_every_rank
from dog_mpi.results import history
from dog_mpi.support.files import writing


class Snapshots:
    """All ranks call each method together."""

    def __init__(self, run: Run, recorders: list[Recorder]) -> None:
        self._run, self._team, self._recorders = run, run.team, recorders
        self._parts = with_curves(recorders)
        self.checkpoints = Checkpoints(run.team, run.folder, run.hosting.nodes)
        self.saved_at = 0  # The round of the newest checkpoint.
        self._opened = Snapshot()  # From `open` to `restore`.

    def save(self) -> None:
        run = self._run
        if self.saved_at == run.done:
            return
        snapshot = Snapshot(run.done, loop_state(run))
        if (checksums := run.dataset.stream.checksums()) is not None:
            snapshot.nodes["stream.checksums"] = checksums
        for recorder in self._recorders:
            recorder.flush()

        def save_parts() -> None:
            for part in self._parts:
                part.save(snapshot)

        self._team.on_all(save_parts)
        self.checkpoints.save(snapshot, run.layout and run.layout.owners, run.is_owner_only)
        self.saved_at = run.done

    def open(self) -> None:
        """Read the newest checkpoint that can be used. It changes no file, so a refusal leaves the run as it was."""
        from dog_mpi.engine.storage.migration import upgraded

        run = self._run
        snapshot = upgraded(self.checkpoints.restore(), self._team, run.config, run.loop, run.layout)
        absent = [name for name in run.loop.state.names if f"algorithm.{name}" not in snapshot.nodes]
        if snapshot.round and absent:
            note = f"the checkpoint did not hold the algorithm's {absent[0]}, so the run began again"
            self.checkpoints.notes.append(note)
        else:
            self._opened = snapshot

    def restore(self, admit: Callable[[int], None]) -> None:
        """Go on from the checkpoint that was opened or, with none, from the beginning.

        `admit` is told its round, and may refuse it before any later output is removed.
        """
        run, snapshot, self._opened = self._run, self._opened, Snapshot()
        admit(snapshot.round)

        def restore_parts() -> None:
            for part in self._parts:
                part.restore(snapshot)

        self._team.on_all(lambda: run.dataset.stream.seek(snapshot.round, snapshot.nodes.get("stream.checksums")))
        self._team.on_all(restore_parts)
        if snapshot.round:
            run.loop.restore(snapshot.nodes)
        run.loop.clock.round, self.saved_at = run.earlier_rounds + snapshot.round, snapshot.round
        self._forget_after(snapshot.round)

    def _forget_after(self, round: int) -> None:
        """Remove what the resumed run will write again, perhaps from other ranks."""
        team, folder = self._team, self._run.folder
        paths = share_out(team, lambda: list((folder / results.HISTORY).glob("*")))

        @writing(f"the kept models in {folder}")
        def cut_history() -> None:
            for path in paths:
                history.forget_after(path, round)

        team.on_all(cut_history)  # First, since it may refuse.
        team.on_root(lambda: (folder / results.STOPPED).unlink(missing_ok=True))
        remove_folder(team, folder / results.MODELS)


def with_curves(recorders: list[Recorder[Any]]) -> list[Recorder[Any] | Curve]:
    """All that saves a part of a snapshot, beside the round loop."""
    return [*recorders, *(curve for one in recorders for curve in one.curves)]


def loop_state(run: BaseRun) -> dict[str, Array]:
    """What the round loop carries over between rounds, unless the ranks disagree on it. All call this together."""
    state, owner = run.team.on_all(run.loop.save), run.loop.chosen.kind.__name__
    numbers = {name: array.item() for name, array in state.items() if not array.ndim}
    if run.team.differs(crc32(repr(numbers).encode()) << 1):
        rule = "a number in its state must be the same on all ranks; for one at each node, use an array"
        raise on_every_rank(ContractError(f"{owner} breaks a rule: {rule}"))
    return state
