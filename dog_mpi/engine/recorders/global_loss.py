"""Each node's models, scored on all nodes' samples. The models travel to the samples, as evaluation."""

import math

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import COMPACT, MaskedSum, Tally
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.comm.team import Team
from dog_mpi.data.streams.base import Block, round_bounds
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.recorders.curve import Curve, row_stride
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.errors import InputError
from dog_mpi.regret.objective import Problem
from dog_mpi.support.memory import require_memory

BLOCK_VALUES = 1 << 21  # Every rank holds all nodes' models for a block of rounds.
SCORE_VALUES = 1 << 16  # Scores at a time.
MOST_SECONDS = 86_400
SECONDS_PER_SCORE, SECONDS_PER_PARAMETER = 1e-8, 1e-10  # Those of a fast core, so that only the hopeless is refused.


def check_global_loss(problem: Problem, ranks: int) -> None:
    scores = problem.nodes * math.ceil(problem.nodes / ranks) * problem.rounds * problem.stream.largest_round
    seconds = scores * (SECONDS_PER_SCORE + SECONDS_PER_PARAMETER * problem.parameters)
    if seconds > MOST_SECONDS:
        raise InputError(
            f"regret.global_loss scores every node's model on every node's samples, which would take over "
            f"{seconds / 3600:,.0f} hours on {ranks} ranks; the limit is a day. "
            "Use fewer nodes or rounds, or more ranks"
        )
    require_memory(16 * problem.nodes * problem.parameters, "regret.global_loss, with all models on each rank,")


class GlobalLoss(Recorder):
    needs_played_models = True

    def __init__(
        self, team: Team, masked: MaskedSum, problem: Problem, rounds: int | None, owners: Array | None
    ) -> None:
        """`owners` gives each node's rank, on rank 0."""
        self._team, self._masked, self._problem = team, masked, problem
        self._hosted = team.broadcast(None if owners is None else np.bincount(owners))
        self._order = None if owners is None else np.argsort(owners, kind="stable")  # The nodes, rank by rank.
        self._chunks: list[Chunk] = []
        self.longest_block = max(1, BLOCK_VALUES // (problem.nodes * problem.parameters * problem.stream.batch))
        self.curve = Curve("global", ("worst", "mean"), row_stride(rounds))
        self.totals = np.zeros(problem.nodes if team.is_root else 0)  # Each node's global loss so far.

    def after(self, chunk: Chunk) -> None:
        self._chunks.append(chunk)

    def end_block(self, reducer: Reducer) -> None:
        played = np.concatenate([chunk.played for chunk in self._chunks if chunk.played is not None])
        with self._team.counting("evaluation"), np.errstate(all="ignore"):
            models = self._team.concatenate(np.ascontiguousarray(played.swapaxes(0, 1)), self._hosted)
            losses = np.array(
                [self._losses(models[:, place], *samples) for place, samples in enumerate(self._rounds_samples())]
            )
            total = self._masked.on_root(Tally(losses.size, COMPACT).add(losses[None]))
        self._chunks = []
        if self._order is not None:
            running = self.totals[self._order] + total.reshape(losses.shape).cumsum(axis=0)
            self.totals[self._order] = running[-1]
            self.curve.extend(len(running), worst=running.max(axis=1), mean=running.mean(axis=1))

    def _rounds_samples(self) -> list[tuple[Array, Array]]:
        """For each round of the block, all the hosted nodes' features and labels."""
        found = []
        for chunk in self._chunks:
            block = chunk.block
            assert isinstance(block, Block)
            bounds = round_bounds(block, chunk.rounds, self._problem.stream.batch)
            for first, end in zip(bounds.T, bounds.T[1:], strict=False):
                nodes, later = np.nonzero(np.arange((end - first).max()) < (end - first)[:, None])
                found.append((block.features[nodes, first[nodes] + later], block.labels[nodes, first[nodes] + later]))
        return found

    def _losses(self, models: Array, features: Array, labels: Array) -> Array:
        """Each model's summed loss on these samples."""
        problem = self._problem
        totals = len(labels) * problem.l2 / 2 * np.einsum("nj,nj->n", models, models)
        rows = np.ascontiguousarray(models).reshape(-1, features.shape[1]).T
        for first in range(0, len(labels), size := max(1, SCORE_VALUES // rows.shape[1])):
            scores = (features[first : first + size] @ rows).reshape(-1, len(models), problem.outputs)
            targets = np.broadcast_to(labels[first : first + size, None], scores.shape[:2])
            totals += problem.loss.value(scores, targets).sum(axis=0)
        return totals

    def save(self, snapshot: Snapshot) -> None:
        snapshot.root["global.totals"] = self.totals
        self.curve.save(snapshot)

    def restore(self, snapshot: Snapshot) -> None:
        self.totals[:] = snapshot.root.get("global.totals", 0)
        self.curve.restore(snapshot)
