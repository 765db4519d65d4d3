"""Feeds a run's stream to the round loop a chunk of rounds at a time, and shows each chunk to the recorders."""

from time import perf_counter

import numpy as np

from dog_mpi.config import Config
from dog_mpi.data.streams.base import Stream
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.recorders.timing import Timing
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.round.stages import PlayedModels
from dog_mpi.kernels import KERNELS
from dog_mpi.learning.losses import Loss, kernel_name
from dog_mpi.learning.steps import Steps

CHUNK_VALUES = 1 << 16  # Samples are made ready for this many values' worth of rounds at a time.
SPARSE_CHUNK_SAMPLES = 1 << 13


def stays_sparse(config: Config, stream: Stream, loop: RoundLoop, loss: Loss) -> bool:
    """Whether rounds that send nothing can cost only their samples' non-zeros."""
    has_silent_rounds = loop.chosen.kind.talks_to == "nobody" or config.gossip.every > 1
    is_compiled = KERNELS == "compiled" and kernel_name(loss) is not None
    needs_models = config.regret.global_loss
    return (
        stream.has_sparse_blocks
        and has_silent_rounds
        and is_compiled
        and loop.takes_factored_gradient
        and not needs_models
    )


class Feeder:
    def __init__(
        self, loop: RoundLoop, stream: Stream, steps: Steps, recorders: list[Recorder], timing: Timing, every: int
    ) -> None:
        self._loop, self._stream, self._steps, self._recorders, self._timing = loop, stream, steps, recorders, timing
        self._every = every if loop.has_scaled_models and loop.chosen.kind.talks_to != "nobody" else None
        self._length = stream.cheap_rounds(CHUNK_VALUES)
        if loop.has_scaled_models:
            self._length = max(1, SPARSE_CHUNK_SAMPLES // (len(stream.nodes) * stream.batch))
        self._played = None
        if any(recorder.needs_played_models for recorder in recorders):
            loop.add_stage(played := PlayedModels(loop.models, loop.clock))
            self._played, self._length = played, min(self._length, max(1, CHUNK_VALUES // loop.models.size))
        self.done = 0  # This run's rounds before the chunk in play.

    def play_until(self, until: int) -> None:
        with np.errstate(all="ignore"):  # Divergence is caught once a block.
            while self.done < until:
                end = min(until, self.done + self._length, *(one.chunk_end(self.done) for one in self._recorders))
                talks = False
                if self._every:  # On sparse data, a round that talks is a chunk of its own.
                    silent = self._every - 1 - self._loop.clock.round % self._every
                    end, talks = min(end, self.done + max(silent, 1)), not silent
                self._play(end - self.done, talks)
                self.done = end

    def _play(self, rounds: int, talks: bool) -> None:
        loop, began = self._loop, perf_counter()
        read = self._stream.read_sparse if loop.has_scaled_models else self._stream.read_rounds
        block = read(self.done, rounds)
        outcomes, ready = loop.load(block, rounds), perf_counter()
        chunk = Chunk(self.done, rounds, block, *outcomes, self._played.played if self._played else None)
        needs_gradient = [recorder.before(chunk) for recorder in self._recorders]
        is_written_out = talks or any(needs_gradient)
        if is_written_out and loop.has_scaled_models:
            loop.scorer.apply_scales()
        loop.play(
            self._steps.between(loop.clock.round, loop.clock.round + rounds), self._timing.record, not is_written_out
        )
        if is_written_out and loop.has_scaled_models:
            loop.scorer.apply_scales()
        for recorder in self._recorders:
            recorder.after(chunk)
        self._timing.data_seconds += ready - began
        self._timing.round_seconds += perf_counter() - ready
