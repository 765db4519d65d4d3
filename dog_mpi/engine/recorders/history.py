"""The models after every k-th round."""

from typing import Self

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.results import history
from dog_mpi.support.files import writing


class History(Recorder):
    needs_reported_losses = False

    @classmethod
    def for_run(cls, run: Run) -> Self | None:
        every = run.config.output.models_every
        return cls(run, every) if every else None

    def __init__(self, run: Run, every: int) -> None:
        super().__init__(run)
        self._every, self._table = every, history.table_of(run.folder, run.team.rank)
        self._is_on_disk = True  # Whether all that was appended would outlast a loss of power.
        self._kept: dict[int, Array] = {}

    def chunk_end(self, done: int) -> int:
        return (done // self._every + 1) * self._every

    def after(self, chunk: Chunk) -> None:
        if chunk.end % self._every == 0:
            self._kept[chunk.end] = self.run.loop.models.current().copy()

    def end_block(self, reducer: Reducer) -> None:
        if self._kept:
            with self.run.stopwatch.all_ranks_pause(), writing(f"the kept models in {self.run.folder}"):
                history.append(self._table, self.run.hosting.nodes, self._kept, self.run.is_owner_only)
            self._kept, self._is_on_disk = {}, False

    def save(self, snapshot: Snapshot) -> None:
        if not self._is_on_disk:
            with writing(f"the kept models in {self.run.folder}"):
                history.sync(self._table)
            self._is_on_disk = True
