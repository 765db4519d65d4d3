"""Plays a block of rounds chunk by chunk, and shows each chunk to the recorders.

A chunk is as many rounds as one rank makes samples ready for at a time. Nothing is agreed between ranks here.
"""

import numpy as np

from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.round.hosted_models import CHUNK_VALUES
from dog_mpi.engine.round.stages import PlayedModels
from dog_mpi.engine.setup.assembly import Run

NOT_KEPT = np.empty(0)


class ChunkLoop:
    def __init__(self, run: Run, recorders: list[Recorder]) -> None:
        self._run, self._recorders, loop, stream = run, recorders, run.loop, run.dataset.stream
        self._played = None
        if any(recorder.needs_played_models for recorder in recorders):
            self._played = PlayedModels(loop.models.rows, loop.clock)
            loop.add_stage(self._played)
        if stream.has_sparse_samples:
            loop.suit_sparse_samples()
        self._length = loop.models.longest_chunk(stream)
        if self._played:
            self._length = min(self._length, max(1, CHUNK_VALUES // loop.models.rows.size))

    def play_until(self, until: int) -> None:
        run, loop = self._run, self._run.loop
        with np.errstate(all="ignore"):  # Divergence is caught once a block.
            while (done := run.done) < until:
                end = min(until, *(recorder.chunk_end(done) for recorder in self._recorders))
                longest = run.dataset.stream.usual_rounds(done, self._length)
                if run.dataset.late:
                    longest = run.dataset.late.usual_rounds(done, longest)
                self._play(done, min(end - done, longest, loop.models.rounds_alike(loop.clock.round)))

    def _play(self, done: int, rounds: int) -> None:
        run = self._run
        loop, models, stopwatch, round = run.loop, run.loop.models, run.stopwatch, run.loop.clock.round
        stopwatch.switch("data")
        samples = models.read(run.dataset.stream, done, rounds)
        late = run.dataset.late.read_chunk(done, rounds) if run.dataset.late else None
        outcomes = loop.load(samples, rounds, late)
        stopwatch.switch("bookkeeping")
        chunk = Chunk(done, rounds, samples, *outcomes, self._played.played if self._played else NOT_KEPT)
        needs_gradient = [recorder.before(chunk) for recorder in self._recorders]
        stopwatch.switch("computing")
        steps = run.steps.between(round, round + rounds)
        if any(needs_gradient) or models.must_be_written_out(round):
            models.write_out()
            loop.play(steps, stopwatch.rounds.record, factored=False)
            models.write_out()
        else:
            loop.play(steps, stopwatch.rounds.record)
        stopwatch.switch("bookkeeping")
        for recorder in self._recorders:
            recorder.after(chunk)
        run.samples += samples.counts
