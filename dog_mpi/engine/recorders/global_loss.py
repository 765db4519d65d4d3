"""Each node's models, scored on all nodes' samples. The models travel to the samples, as evaluation."""

import math
from typing import Self, cast

import numpy as np

from dog_mpi.arrays import Array, joined_ranges
from dog_mpi.comm.sums.masked import COMPACT, Tally
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.data.samples import Samples, round_bounds
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.setup.node_sets import Honest
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.errors import InputError
from dog_mpi.results.findings import Columns
from dog_mpi.support.memory import require_memory

BLOCK_VALUES = 1 << 21  # Every rank holds all nodes' models for a block of rounds.
SCORE_VALUES = 1 << 16  # Scores at a time.
MOST_SECONDS = 86_400
SECONDS_PER_SCORE, SECONDS_PER_PARAMETER = 1e-8, 1e-10  # Those of a fast core, so that only the hopeless is refused.


class GlobalLoss(Recorder):
    needs_played_models = True

    @classmethod
    def check(cls, run: Run) -> None:
        if not run.config.regret.global_loss:
            return
        nodes, ranks, parameters = run.config.nodes, run.team.size, run.family.parameters
        scores = nodes * math.ceil(nodes / ranks) * (run.config.rounds or 1) * run.dataset.stream.largest_round
        seconds = scores * (SECONDS_PER_SCORE + SECONDS_PER_PARAMETER * parameters)
        if seconds > MOST_SECONDS:
            raise InputError(
                f"regret.global_loss scores every node's model on every node's samples, which would take over "
                f"{seconds / 3600:,.0f} hours on {ranks} ranks; the limit is a day. "
                "Use fewer nodes or rounds, or more ranks"
            )
        require_memory(16 * nodes * parameters, "regret.global_loss, with all models on each rank,")

    @classmethod
    def for_run(cls, run: Run) -> Self | None:
        return cls(run) if run.config.regret.global_loss else None

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        nodes, self._batch = run.config.nodes, run.dataset.stream.batch
        self.longest_block = max(1, BLOCK_VALUES // (nodes * run.family.parameters * self._batch))
        self._order = run.layout and np.argsort(run.layout.owners, kind="stable")  # On rank 0: the nodes, rank by rank.
        self._hosted: Array | None = None  # How many nodes each rank has.
        self._chunks: list[Chunk] = []
        self._curve = self.add_curve("global", "worst", "mean")
        self._totals = np.zeros(nodes if run.team.is_root else 0)  # Each node's global loss so far.
        self._all_honest = Honest(nodes, run.config.liars.nodes, np.arange(len(self._totals)))

    def after(self, chunk: Chunk) -> None:
        self._chunks.append(chunk)

    def end_block(self, reducer: Reducer) -> None:
        team, played = self.run.team, np.concatenate([chunk.played for chunk in self._chunks])
        if self._hosted is None:
            self._hosted = team.broadcast(self.run.layout and np.bincount(self.run.layout.owners))
        with team.counting("evaluation"), np.errstate(all="ignore"):
            models = team.concatenate(np.ascontiguousarray(self.run.honest.zeroed(played.swapaxes(0, 1))), self._hosted)
            losses = np.array(
                [self._losses(models[:, place], *samples) for place, samples in enumerate(self._rounds_samples())]
            )
            total = self.run.masked.on_root(Tally(losses.size, COMPACT).add(losses[None]))
        self._chunks = []
        if self._order is not None:
            running = self._totals[self._order] + total.reshape(losses.shape).cumsum(axis=0)
            self._totals[self._order] = running[-1]
            running = running[:, self._all_honest.flags[self._order]]
            self._curve.extend(len(running), worst=running.max(axis=1), mean=running.mean(axis=1))

    def _rounds_samples(self) -> list[tuple[Array, Array]]:
        """For each round of the block, the features and labels of all honest hosted nodes."""
        found, honest = [], self.run.honest.rows
        for chunk in self._chunks:
            samples = cast(Samples, chunk.samples)
            bounds, firsts = round_bounds(samples, chunk.rounds, self._batch)[honest], samples.firsts[honest]
            features = samples.features.reshape(samples.labels.size, -1)
            for first, end in zip(bounds.T, bounds.T[1:], strict=False):
                places = joined_ranges(firsts + first, end - first)
                found.append((features[places], samples.labels.ravel()[places]))
        return found

    def _losses(self, models: Array, features: Array, labels: Array) -> Array:
        """Each model's summed loss on these samples."""
        run = self.run
        totals = len(labels) * run.config.loss.l2 / 2 * np.einsum("nj,nj->n", models, models)
        models = np.ascontiguousarray(models)
        for first in range(0, len(labels), size := max(1, SCORE_VALUES // (len(models) * run.family.outputs))):
            scores = run.family.scores_of_each(models, features[first : first + size])
            targets = np.broadcast_to(labels[first : first + size, None], scores.shape[:2])
            totals += run.loss.value(scores, targets).sum(axis=0)
        return totals

    def save(self, snapshot: Snapshot) -> None:
        snapshot.root["global.totals"] = self._totals

    def restore(self, snapshot: Snapshot) -> None:
        self._totals[:] = snapshot.root.get("global.totals", 0)

    def root_values(self) -> Columns:
        """Each node's total, and for each row of rounds.csv, the worst and the mean total up to it."""
        table, totals = self._curve.table(), self._all_honest.blanked(self._totals)
        return {"global_loss": totals} | {f"{name}_global_loss_so_far": table[name] for name in ("worst", "mean")}
