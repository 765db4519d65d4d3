"""The losses that the honest nodes suffer: in each round, and at each node."""

import math
import time
from functools import partial

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import Tally
from dog_mpi.comm.sums.reducer import NEVER, Reducer
from dog_mpi.data.samples import round_bounds
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.recorders.curve import Curve
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.errors import listing
from dog_mpi.results.findings import Columns, Findings
from dog_mpi.support.units import counted

LARGEST_LOSS = 1e280  # Sums of larger ones could overflow unseen.
COLUMNS = ("total_loss", "samples", "loss", "seconds", "report_bytes", "evaluation_bytes")


class Losses(Recorder):
    needs_reported_losses = False  # It withholds them itself, and still counts the samples.

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        config = run.config
        self._team, self._batch, self._is_reported = run.team, config.data.batch, config.privacy.report_losses
        # A plain sum passes through other ranks on its way, and those may be a node's neighbours.
        self._masked = run.masked if config.privacy.epsilon is not None else None
        self._curve = Curve("curve", COLUMNS, config)
        self._node_totals = np.zeros((3, len(run.hosting.nodes)))  # Each node's loss, quality and samples.
        self._last_post: float | None = None

    def begin_block(self, done: int, rounds: int) -> None:
        self._done, self._report = done, np.empty((2, rounds))  # This rank's loss and samples in each round.
        self._last_post = self._last_post or time.perf_counter()

    def after(self, chunk: Chunk) -> None:
        report, samples = self._report[:, chunk.done - self._done : chunk.end - self._done], chunk.samples
        honest = self.run.honest.rows
        report[0] = chunk.losses[:, honest].sum(axis=1)  # Not the quality: at a model of 0, it spells out the label.
        if samples.bounds is None and samples.counts.min() == chunk.rounds * self._batch:
            report[1] = len(samples.counts[honest]) * self._batch
        else:
            report[1] = np.diff(round_bounds(samples, chunk.rounds, self._batch)[honest].sum(axis=0))
        for totals, values in zip(self._node_totals, (chunk.losses, chunk.qualities), strict=False):
            totals += values.sum(axis=0) if chunk.rounds > 1 else values[0]
        self._node_totals[2] += samples.counts

    def diverged_in(self) -> int:
        """Under privacy the losses have no say, since all ranks are told."""
        fine = np.abs(self._report[0]) < LARGEST_LOSS
        return NEVER if fine.all() or self._masked else self._done + 1 + int(fine.argmin())

    def end_block(self, reducer: Reducer) -> None:
        now = time.perf_counter()
        receive, self._last_post = partial(self._extend, now - (self._last_post or now)), now
        if not self._is_reported:
            self._report[0] = math.nan
        if not (self._masked and self._is_reported):
            reducer.post_sum(self._report, receive)
            return
        with self._team.counting("reports"):  # Apart, since one loss beyond the sum's range voids all that is with it.
            totals = [self._masked.on_root(Tally(len(row)).add(row[None])) for row in self._report]
        if self._team.is_root:
            receive(np.array(totals))

    def _extend(self, seconds: float, report: Array) -> None:
        """Within a block, time is spread evenly over the rounds."""
        curve, ledger, count = self._curve, self._team.ledger, report.shape[1]
        curve.extend(
            count,
            total_loss=curve["total_loss"] + report[0].cumsum(),
            samples=curve["samples"] + report[1].cumsum(),
            loss=report[0] / np.where(report[1] > 0, report[1], math.nan),
            seconds=curve["seconds"] + seconds * np.arange(1, count + 1) / count,
            report_bytes=ledger.bytes_for("reports"),
            evaluation_bytes=ledger.bytes_for("evaluation"),
        )

    def _average(self) -> float:
        return self._curve["total_loss"] / (self._curve["samples"] or math.nan)

    def progress(self) -> str:
        return "" if math.isnan(average := self._average()) else f"average loss {average:.4f}"

    def save(self, snapshot: Snapshot) -> None:
        snapshot.nodes["node_totals"] = self._totals().T
        self._curve.save(snapshot)

    def restore(self, snapshot: Snapshot) -> None:
        self._node_totals.T[:] = snapshot.nodes.get("node_totals", 0)
        self._curve.restore(snapshot)

    def _totals(self) -> Array:
        totals = self._node_totals if self._is_reported else self._node_totals * [[math.nan], [math.nan], [1]]
        return self.run.honest.zeroed(totals.T).T

    def root_values(self) -> Columns:
        """For each row of rounds.csv: its round, and the totals up to it."""
        table = self._curve.table()
        counts = {name: table[name].astype(np.int64) for name in ("round", "report_bytes", "evaluation_bytes")}
        return counts | {"loss_so_far": table["total_loss"], "seconds": table["seconds"]}

    def node_values(self) -> Columns:
        return dict(zip(("total_loss", "total_quality", "samples"), self._totals(), strict=True))

    def findings(self, values: Columns) -> Findings:
        table, samples, name = self._curve.table(), values["samples"], self.run.loss.quality_name
        divisor = np.where(samples > 0, samples, math.nan)
        idle = np.setdiff1d(np.flatnonzero(samples == 0), self.run.config.liars.nodes).tolist()
        only_gossiped = f", and only gossiped: node {listing(idle)}" if samples.any() else ""
        return Findings(
            facts={
                "samples": int(samples.sum()),
                "total_loss": self._curve["total_loss"],
                "average_loss": self._average(),
                "accuracy": None,
                name: math.fsum(values["total_quality"]) / (self._curve["samples"] or math.nan),
            },
            rounds={
                "round": table["round"].astype(np.int64),
                "loss": table["loss"],
                "average_loss": table["total_loss"] / np.where(table["samples"] > 0, table["samples"], math.nan),
                "samples": table["samples"].astype(np.int64),
            },
            nodes={
                "samples": samples.astype(np.int64),
                "average_loss": values["total_loss"] / divisor,
                name: values["total_quality"] / divisor,
            },
            notes=[f"{counted(len(idle), 'node')} had no sample{only_gossiped}"] if idle else [],
        )
