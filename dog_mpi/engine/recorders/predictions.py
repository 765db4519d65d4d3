"""Each node's predictions, in a file that only its own rank opens."""

import csv
import io
import os
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.data.samples import Unlabelled, sample_rounds
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.round.stages import Predicting
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.errors import InputError
from dog_mpi.results.findings import Columns
from dog_mpi.support.files import csv_cell


class Predictions(Recorder):
    """A checkpoint holds each file's length and checksum, and a resume cuts the file back to that length."""

    needs_reported_losses = False

    @classmethod
    def check(cls, run: Run) -> None:
        for path in _paths_of(run):
            if os.path.lexists(path) and not run.is_resumed:
                raise InputError(f"output.predictions: {path} exists, and would be overwritten")
            folder = next(parent for parent in path.parents if parent.exists())
            if not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise InputError(f"output.predictions: cannot write in {folder}")

    @classmethod
    def for_run(cls, run: Run) -> Self | None:
        return None if run.config.output.predictions is None else cls(run)

    def __init__(self, run: Run) -> None:
        from dog_mpi.engine.storage.prediction_files import PredictionFiles

        super().__init__(run)
        labels, journal = run.dataset.labels, run.folder / results.PREDICTED / f"rank-{run.team.rank}.npy"
        self._files = PredictionFiles(_paths_of(run), run.hosting.nodes, journal)
        self._labels, self._loss, self._batch = labels, run.loss, run.config.data.batch
        self._has_two_classes = labels.kind == "binary" or labels.outputs == 2
        self._headers: list[list[str] | None] = [None] * len(self._files.paths)  # None until a file has begun.
        self._unwritten: list[tuple[Columns, Array]] = []  # Each chunk's rows, and how many each node has.
        self._predicting = Predicting(run.family, run.loop.models.rows, run.loop.buffers)
        self._unlabelled: Unlabelled | None = None
        if run.dataset.stream.may_lack_labels:
            run.loop.add_stage(self._predicting)

    def before(self, chunk: Chunk) -> bool:
        if (stream := self.run.dataset.stream).may_lack_labels:
            self._unlabelled = stream.unlabelled(chunk.done, chunk.rounds)
            self._predicting.load_rows(self._unlabelled)
        return False

    def after(self, chunk: Chunk) -> None:
        columns, counts = self._of_samples(chunk), chunk.samples.counts
        if (rows := self._unlabelled) and len(rows.rounds):
            others = self._columns(chunk.done + rows.rounds, np.full(len(rows.rounds), ""), self._predicting.scores)
            columns = {name: _merged(column, others[name], rows.flags) for name, column in columns.items()}
            counts = counts + np.bincount(rows.owners, minlength=len(counts))
        self._unwritten.append((columns | self.run.dataset.stream.sources(chunk.done, chunk.rounds), counts.copy()))

    def _spell_out(self, texts: list[io.StringIO], columns: Columns, counts: Array) -> None:
        for row, (first, end) in enumerate(pairwise([0, *counts.cumsum().tolist()])):
            writer, header = csv.writer(texts[row], lineterminator="\n"), self._headers[row]
            if header is None:
                self._headers[row] = header = list(columns)
                writer.writerow(header)
            blank = np.full(end - first, "")  # For shards that do not know their rows' numbers.
            cells = (
                map(csv_cell, (columns[name][first:end] if name in columns else blank).tolist()) for name in header
            )
            writer.writerows(zip(*cells, strict=True))

    def _of_samples(self, chunk: Chunk) -> Columns:
        """Node by node."""
        samples, real, labels = chunk.samples, chunk.samples.real, self._labels
        truths = labels.restore(samples.labels[real] if labels.kind == "numbers" else samples.labels[real].astype(int))
        return self._columns(chunk.done + sample_rounds(samples, self._batch)[real], truths, chunk.scores[real])

    def _columns(self, rounds_before: Array, truths: Array, scores: Array) -> Columns:
        labels, scores = self._labels, scores[None]  # A loss is always shown an axis of nodes.
        predictions = labels.restore(self._loss.predict(scores)[0])
        columns = {"round": rounds_before + 1, "label": truths, "prediction": predictions}
        if self._has_two_classes:
            positive = 1 if labels.kind == "binary" else labels.positive
            columns["probability"] = self._loss.probabilities(scores)[0, :, positive]
        return columns

    def end_block(self, reducer: Reducer) -> None:
        with self.run.stopwatch.all_ranks_pause():  # A large site takes far longer over its text than a small one.
            texts = [io.StringIO() for _ in self._files.paths]
            for columns, counts in self._unwritten:
                self._spell_out(texts, columns, counts)
            self._files.append([text.getvalue().encode() for text in texts])
            self._unwritten = []

    def save(self, snapshot: Snapshot) -> None:
        snapshot.nodes |= {"predictions.lengths": self._files.lengths, "predictions.checksums": self._files.checksums}
        self._files.sync()

    def restore(self, snapshot: Snapshot) -> None:
        saved = snapshot.nodes
        self._files.cut_back(saved.get("predictions.lengths", 0), saved.get("predictions.checksums", 0))
        for row in np.flatnonzero(self._files.lengths).tolist():  # A file keeps the columns that it began with.
            with self._files.paths[row].open(encoding="utf-8") as file:
                self._headers[row] = file.readline().strip().split(",")

    def discard(self) -> None:
        self._files.remove()


def _merged(unflagged: Array, flagged: Array, flags: Array) -> Array:
    merged = np.empty(len(flags), dtype=object)
    merged[~flags], merged[flags] = unflagged, flagged
    return merged


def _paths_of(run: Run) -> list[Path]:
    pattern, data = run.config.output.predictions, run.config.data
    if pattern is None:
        return []
    from dog_mpi.config.paths import site_path

    return [Path(site_path(pattern, data, node)) for node in run.hosting.nodes.tolist()]
