"""The losses that the honest nodes suffer: in each round, and at each node."""

import math

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.reducer import NEVER, Reducer
from dog_mpi.data.samples import round_bounds
from dog_mpi.engine.recorders.base import Chunk, Recorder, ratio
from dog_mpi.engine.recorders.curve import counts_up_to
from dog_mpi.engine.recorders.losses.marks import NAME as MARKS
from dog_mpi.engine.recorders.losses.marks import Marks, masked_totals
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.setup.coverage import FEWEST_SAMPLES
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.errors import listing
from dog_mpi.results.findings import Columns, Findings, whole_numbers
from dog_mpi.support.units import counted

LARGEST_LOSS = 1e280  # Sums of larger ones could overflow unseen.
COLUMNS = ("total_loss", "samples", "loss", "report_bytes", "evaluation_bytes")


class Losses(Recorder):
    needs_reported_losses = False  # It withholds them itself, and still counts the samples.

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        config = run.config
        self._team, self._batch, self._is_reported = run.team, config.data.batch, run.privacy.reports_losses
        # A plain sum passes through other ranks on its way, and those may be a node's neighbours.
        self._is_masked = not run.privacy.rows_have_a_say or config.data.is_per_site
        self._marks = Marks(run) if config.shields_samples and self._is_reported else None
        self._curve = self.add_curve("curve", *COLUMNS)
        self._node_totals = np.zeros((2, len(run.hosting.nodes)))  # Each node's loss and quality.

    def begin_block(self, done: int, rounds: int) -> None:
        self._done, self._report = done, np.empty((2, rounds))  # This rank's loss and samples in each round.

    def after(self, chunk: Chunk) -> None:
        report, samples = self._report[:, chunk.done - self._done : chunk.end - self._done], chunk.samples
        honest = self.run.honest.rows
        report[0] = _sums(chunk.losses[:, honest], axis=1)  # Not the quality: at a model of 0, it spells out the label.
        if samples.bounds is None and samples.counts.min() == chunk.rounds * self._batch:
            report[1] = len(samples.counts[honest]) * self._batch
        else:
            report[1] = np.diff(round_bounds(samples, chunk.rounds, self._batch)[honest].sum(axis=0))
        if self._marks:
            self._marks.add(chunk, self._node_totals[0], self.run.samples)
        for totals, values in zip(self._node_totals, (chunk.losses, chunk.qualities), strict=True):
            totals += _sums(values, axis=0)

    def diverged_in(self) -> int:
        """All ranks are told. So under privacy the losses have no say, and on per-site data no round is singled out."""
        config, fine = self.run.config, np.abs(self._report[0]) < LARGEST_LOSS
        if fine.all() or not self.run.privacy.rows_have_a_say:
            return NEVER
        return self._done + (len(fine) if config.shields_samples else 1 + int(fine.argmin()))

    def end_block(self, reducer: Reducer) -> None:
        if not self._is_reported:
            self._report[0] = math.nan
        if not (self._is_masked and self._is_reported):
            reducer.post_sum(self._report, self._extend)
            return
        totals = self._report * math.nan
        if not self._marks:
            with self.run.stopwatch.all_ranks_pause(), self._team.counting("reports"):
                totals = masked_totals(self.run, *self._report[:, None])
        if self._team.is_root:
            self._extend(totals)

    def _extend(self, report: Array) -> None:
        curve, ledger, count = self._curve, self._team.ledger, report.shape[1]
        (losses, samples), places = report, curve.next_places(count)
        curve.extend_at(
            places,
            total_loss=curve["total_loss"] + losses.cumsum()[places],
            samples=curve["samples"] + counts_up_to(places, samples),
            loss=ratio(losses[places], samples[places]),
            report_bytes=ledger.bytes_for("reports"),
            evaluation_bytes=ledger.bytes_for("evaluation"),
        )

    def progress(self) -> str:
        average = self._curve["total_loss"] / (self._curve["samples"] or math.nan)
        return "" if math.isnan(average) else f"average loss {average:.4f}"

    def save(self, snapshot: Snapshot) -> None:
        totals = self._node_totals if self._is_reported else self._node_totals * math.nan
        snapshot.nodes["node_totals"] = self.run.honest.zeroed(np.vstack([totals, self.run.samples]).T)
        if self._marks:
            self._marks.save(snapshot)

    def restore(self, snapshot: Snapshot) -> None:
        if snapshot.round:
            *self._node_totals[:], self.run.samples[:] = snapshot.nodes["node_totals"].T
        if MARKS in snapshot.nodes:  # Rank 0 has no totals to go on from, even if it may now be told.
            self._marks = Marks(self.run)
        if self._marks:
            self._marks.restore(snapshot)

    def end_rounds(self, finished: bool) -> None:
        self._finished, self._table = finished, self._curve.table()
        self._loss, self._samples = self._curve["total_loss"], self._curve["samples"]
        if self._marks:
            rounds, totals = self._marks.tell(self._node_totals[0], finished)
            if self._team.is_root:
                self._loss, self._samples = totals[:, -1].tolist() if totals.size and totals[1, -1] else [math.nan] * 2
                self._table |= _between(self._table["round"], rounds, totals)
                self._table["report_bytes"][-1:] = self._team.ledger.bytes_for("reports")

    def root_values(self) -> Columns:
        """For each row of rounds.csv: its round, and the totals up to it."""
        table = self._table
        counts = {name: table[name].astype(np.int64) for name in ("round", "report_bytes", "evaluation_bytes")}
        totals = {"loss_so_far": table["total_loss"], "samples_so_far": table["samples"]}
        return counts | totals

    def node_values(self) -> Columns:
        """A loss that is not told is NaN."""
        run, totals = self.run, self._node_totals if self._is_reported else self._node_totals * math.nan
        columns = zip(("total_loss", "total_quality"), run.covered.blanked(totals.T).T, strict=True)
        return dict(columns) | {"samples": run.honest.zeroed(run.samples)}

    def findings(self, values: Columns) -> Findings:
        table, samples, name = self._table, values["samples"], self.run.loss.quality_name
        is_told = ~np.isnan(values["total_loss"])
        return Findings(
            facts={
                "samples": int(samples.sum()),
                "total_loss": self._loss,
                "average_loss": self._loss / (self._samples or math.nan),
                "accuracy": None,
                name: math.fsum(values["total_quality"][is_told]) / (int(samples[is_told].sum()) or math.nan),
            },
            rounds={
                "round": table["round"].astype(np.int64),
                "loss": table["loss"],
                "average_loss": ratio(table["total_loss"], table["samples"]),
                "samples": whole_numbers(table["samples"]),
            },
            nodes={
                "samples": samples,
                "average_loss": ratio(values["total_loss"], samples),
                name: ratio(values["total_quality"], samples),
            },
            notes=self._notes(samples, is_told),
        )

    def _notes(self, samples: Array, is_told: Array) -> list[str]:
        notes, idle = [], np.setdiff1d(np.flatnonzero(samples == 0), self.run.config.liars.nodes).tolist()
        if idle:
            only_gossiped = f", and only gossiped: node {listing(idle)}" if samples.any() else ""
            notes.append(f"{counted(len(idle), 'node')} had no sample{only_gossiped}")
        if self._marks and (untold := np.flatnonzero((samples > 0) & ~is_told).tolist()):
            what = (
                f"no loss or metric covers node {listing(untold)}, since it would cover fewer than {FEWEST_SAMPLES} "
                "of a site's samples"
                if self._finished
                else "until the run is finished, its losses end before its latest samples, and the nodes' own are blank"
            )
            notes.append(f"{what}; see regret.allow_disclosure")
        return notes


def _sums(values: Array, axis: int) -> Array:
    """NumPy takes several times as long to sum over an axis of length 1 as to copy the values."""
    return values.squeeze(axis) if values.shape[axis] == 1 else values.sum(axis)


def _between(rows: Array, rounds: Array, totals: Array) -> Columns:
    """For rows with these rounds, given the totals up to some rounds. A loss is the mean since the last known one."""
    columns, is_row = np.full((3, len(rows)), math.nan), np.isin(rounds, rows)
    places, totals = np.searchsorted(rows, rounds[is_row]), totals[:, is_row]
    losses, samples = np.diff(totals, prepend=0)
    columns[:, places] = *totals, ratio(losses, samples)
    return dict(zip(("total_loss", "samples", "loss"), columns, strict=True))
