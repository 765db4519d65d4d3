"""The round loop: the loop scores, then the algorithm learns."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config import Config
from dog_mpi.data.stream import Block, Stream
from dog_mpi.engine.probes import Probes
from dog_mpi.engine.timing import Clock
from dog_mpi.engine.wiring import Wiring
from dog_mpi.kernels import LogisticScorer
from dog_mpi.learning.losses import Loss
from dog_mpi.learning.scoring import make_scorer
from dog_mpi.learning.steps import Steps

Scoring = tuple[Callable[[int], None], Any]  # How a round is scored, and what the algorithm gets as its gradient.
CHUNK_VALUES = 1 << 16  # Samples are made ready for this many values' worth of rounds at a time.


class RoundLoop:
    def __init__(
        self, config: Config, stream: Stream, loss: Loss, wiring: Wiring, steps: Steps, probes: Probes
    ) -> None:
        self._stream, self._algorithm, self._gossip = stream, wiring.algorithm, wiring.gossip
        self._steps, self._probes, self._batch = steps, probes, config.data.batch
        self._keep_every = config.output.models_every
        self.models = models = wiring.algorithm.models
        self._gradient = np.zeros_like(models)
        self._scorer = make_scorer(models, self._gradient, config.loss.l2, loss, self._batch)
        self._spelled_out: Scoring = self._scorer.score, self._gradient
        self._fastest: Scoring = self._spelled_out
        if wiring.is_plain and isinstance(self._scorer, LogisticScorer):
            self._fastest = self._scorer.score_for_mixer, self._scorer
        self._rescorer = None
        if config.scoring == "after-update":
            self._rescorer = make_scorer(models, np.zeros_like(models), config.loss.l2, loss, self._batch)
        self._chunk_rounds = stream.cheap_rounds(CHUNK_VALUES)
        self.clock, self._stopwatch = Clock(), wiring.stopwatch
        self.done = 0  # Rounds finished before the chunk in play.
        self.node_totals = np.zeros((3, len(models)))  # Each node's loss, quality and samples.
        self.kept_models: dict[int, Array] = {}

    @property
    def round(self) -> int:
        return self.done + self._stopwatch.index + 1

    def state(self) -> dict[str, Array]:
        """All that carries over between rounds, one row for each node."""
        own = {"node_totals": self.node_totals.T, "probed_gradient": self._probes.last_gradient}
        return own | {f"algorithm.{name}": getattr(self._algorithm, name) for name in self._algorithm.state}

    def seek(self, done: int) -> None:
        self.done = done
        self._gossip.seek(done)

    def run_until(self, until: int) -> Array:
        """Play the rounds up to `until`. Returns this rank's loss and samples in each."""
        report, first = np.empty((2, until - self.done)), self.done
        with np.errstate(all="ignore"):  # Divergence is caught once a block.
            while self.done < until:
                probed = self._probes.next_after(self.done)
                end = min(until, self.done + self._chunk_rounds, max(probed - 1, self.done + 1))
                if self._keep_every:
                    end = min(end, (self.done // self._keep_every + 1) * self._keep_every)
                self._run_chunk(end, report[:, self.done - first : end - first], is_probed=end == probed)
                if self._keep_every and end % self._keep_every == 0:
                    self.kept_models[end] = self.models.copy()
        if self._algorithm.models is not self.models:
            raise TypeError("an algorithm must update self.models in place, as in `self.models[:] = ...`")
        return report

    def _run_chunk(self, end: int, report: Array, is_probed: bool) -> None:
        began, rounds = perf_counter(), end - self.done
        block = self._stream.read_rounds(self.done, rounds)
        scores = np.empty((2, rounds, len(self.models)))
        for scorer in filter(None, (self._scorer, self._rescorer)):
            scorer.load(block.features, block.labels, block.counts, *scores)
        ready = perf_counter()
        if is_probed:
            self._probes.before_round()
        self._play(self._steps.between(self.done, end), *(self._spelled_out if is_probed else self._fastest))
        if is_probed:
            self._probes.after_round(end, self._gradient, block)
        self._add_up(block, scores, report)
        self.done = end
        self.clock.data += ready - began
        self.clock.rounds += perf_counter() - ready

    def _play(self, steps: list[float], score: Callable[[int], None], gradient: Any) -> None:
        share, learn, rescorer = self._algorithm.share, self._algorithm.learn, self._rescorer
        for index, step in enumerate(self._stopwatch.laps(steps, self.clock.record)):
            share()
            score(index)
            learn(gradient, step)
            if rescorer is not None:
                rescorer.score(index)

    def _add_up(self, block: Block, scores: Array, report: Array) -> None:
        rounds = scores.shape[1]
        report[0] = scores[0].sum(axis=1)  # Not the quality: at a model of 0, it would spell out the label.
        if block.counts.min() == rounds * self._batch:
            report[1] = len(block.counts) * self._batch
        else:
            report[1] = block.real.reshape(-1, rounds, self._batch).sum(axis=(0, 2))
        self.node_totals[:2] += scores.sum(axis=1) if rounds > 1 else scores[:, 0]
        self.node_totals[2] += block.counts
