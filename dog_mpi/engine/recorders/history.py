"""The models after every k-th round."""

from pathlib import Path

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.support.files import writing


class History(Recorder):
    def __init__(self, folder: Path, rank: int, nodes: Array, loop: RoundLoop, every: int) -> None:
        self._folder, self._rank, self._nodes, self._loop, self._every = folder, rank, nodes, loop, every
        self._kept: dict[int, Array] = {}

    def chunk_end(self, done: int) -> int:
        return (done // self._every + 1) * self._every

    def after(self, chunk: Chunk) -> None:
        if chunk.end % self._every == 0:
            self._kept[chunk.end] = self._loop.current_models().copy()

    def end_block(self, reducer: Reducer) -> None:
        if self._kept:
            with writing(f"the kept models in {self._folder}"):
                results.write_history(self._folder, self._rank, self._nodes, self._kept)
            self._kept = {}
