"""The final models' scores on the held-out rows, which come from `data.test` or `data.validation`."""

from typing import Self

import numpy as np

from dog_mpi.data.dataset import HeldOut
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.recorders.held_out.fingerprints import shared_fingerprint
from dog_mpi.engine.recorders.held_out.scorer import HeldOutScorer, over_nodes, per_row
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.setup.coverage import FEWEST_SAMPLES
from dog_mpi.errors import listing
from dog_mpi.results.findings import Columns, Findings
from dog_mpi.support.units import counted


class HeldOutScores(Recorder):
    """With a test file for each node, a node's model is scored on its own rows, and the mean model on all."""

    @classmethod
    def for_run(cls, run: Run) -> Self | None:
        return cls(run, run.dataset.held_out) if run.dataset.held_out else None

    def __init__(self, run: Run, held_out: HeldOut) -> None:
        super().__init__(run)
        self._scorer, self._is_per_node = HeldOutScorer(run, held_out), held_out.per_node
        self._fingerprint = shared_fingerprint(run.config.data) if run.team.is_root else None

    def node_values(self) -> Columns:
        with self.run.team.counting("evaluation"):
            self._of_mean = self._scorer.of_mean_model()
        sums = self._scorer.of_nodes()
        scores = zip(self._scorer.names, per_row(sums).T, strict=True)
        return {f"test_{name}": own for name, own in scores} | {"test_rows": sums[:, 2]}

    def findings(self, values: Columns) -> Findings:
        names, rows = self._scorer.names, values["test_rows"]
        scores = {name: over_nodes(name, values[f"test_{name}"], rows) for name in names}
        facts = {
            "source": "test" if self.run.config.data.test else "validation",
            "fingerprint": self._fingerprint,  # So that a report compares only scores on the same rows.
            "rows": int(rows.sum() if self._is_per_node else rows.max()),
            "mean_model": dict(zip(names, per_row(self._of_mean).tolist(), strict=True)),
            "mean_of_nodes": {name: mean for name, (mean, _) in scores.items()},
            "worst_node": {name: worst for name, (_, worst) in scores.items()},
        }
        failed = int(np.sum(~np.isfinite(values["test_loss"][rows > 0])))
        note = (
            f"the held-out loss of {counted(failed, 'node')} is not finite, although the loss while learning was; "
            "lower step.size, or look for huge values in the held-out rows"
        )
        columns = {f"test_{name}": values[f"test_{name}"] for name in names}
        return Findings(
            {"test": facts if rows.any() else None}, nodes=columns, notes=[note] * bool(failed) + self._untold(values)
        )

    def _untold(self, values: Columns) -> list[str]:
        """Another note names the nodes of which no loss at all is told."""
        is_told = (values["samples"] > 0) & ~np.isnan(values["total_loss"])
        nodes = np.flatnonzero((values["test_rows"] == 0) & is_told).tolist()
        if not nodes or self.run.config.regret.allow_disclosure:
            return []
        return [
            f"no held-out score covers node {listing(nodes)}, since it would cover fewer than {FEWEST_SAMPLES} of a "
            "site's held-out rows; hold out more, or see regret.allow_disclosure"
        ]
