"""The final models' scores on `data.test`."""

import math
from typing import Self

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.dataset import HeldOut
from dog_mpi.data.streams.base import TILE_VALUES
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.results.findings import Columns, Findings

TILE_ROWS = 1 << 12


class HeldOutScores(Recorder):
    """With a test file for each node, a node's model is scored on its own rows, and the mean model on all."""

    @classmethod
    def for_run(cls, run: Run) -> Self | None:
        return cls(run, run.dataset.held_out) if run.dataset.held_out else None

    def __init__(self, run: Run, held_out: HeldOut) -> None:
        super().__init__(run)
        self._held_out, self._names = held_out, ["loss", run.loss.quality_name]

    def node_values(self) -> Columns:
        team, masked, models = self.run.team, self.run.masked, self.run.loop.models.current()
        with team.counting("evaluation"), np.errstate(all="ignore"):
            mean = masked.rows_on_root(models) / self.run.config.nodes
            if self._held_out.per_node:
                mean = team.broadcast(mean)
                sums = np.stack([self._sums(row, np.vstack([model, mean])) for row, model in enumerate(models)])
                own, self._of_mean = sums[:, 0], masked.rows_on_root(sums[:, 1])
            else:
                sums = self._sums(0, np.vstack([models, mean]) if team.is_root else models)
                own, self._of_mean = sums[: len(models)], sums[-1]
        rows = np.where(own[:, 2] > 0, own[:, 2], math.nan)  # On a clock, a site may have none.
        return {f"test_{name}": own[:, place] / rows for place, name in enumerate(self._names)} | {"test_rows": rows}

    def _sums(self, row: int, models: Array) -> Array:
        """For each model, on one node's rows: its loss with the penalty, as in training; its quality; and the rows."""
        (stream, rows, _), run, sums = self._held_out, self.run, np.zeros((len(models), 3))
        span = TILE_ROWS if stream.has_sparse_tiles else max(1, TILE_VALUES // stream.width)
        for first in range(0, rows, span):
            tile = stream.tile(first, min(span, rows - first), slice(row, row + 1))
            count = int(tile.counts[0])
            size = max(1, 8 * TILE_VALUES // (span * run.family.outputs))
            for chosen in (slice(start, start + size) for start in range(0, len(models) if count else 0, size)):
                scores = run.family.scores_of_each(models[chosen], tile.features)[0, :count]
                labels = np.broadcast_to(tile.labels[0, :count, None], scores.shape[:2])
                sums[chosen, 0] += run.loss.value(scores, labels).sum(axis=0)
                sums[chosen, 1] += run.loss.quality(scores, labels).sum(axis=0)
            sums[:, 2] += count
        sums[:, 0] += sums[:, 2] * run.config.loss.l2 / 2 * (models * models).sum(axis=1)
        return sums

    def findings(self, values: Columns) -> Findings:
        *totals, rows = self._of_mean.tolist()
        columns = {f"test_{name}": values[f"test_{name}"] for name in self._names}
        has_rows = values["test_rows"] > 0
        facts = {
            "rows": None if math.isnan(rows) else int(rows),
            "mean_model": {name: total / rows for name, total in zip(self._names, totals, strict=True)},
            "mean_of_nodes": {name: float(values[f"test_{name}"][has_rows].mean()) for name in self._names},
        }
        return Findings({"test": facts}, nodes=columns)
