"""Each node's predictions, in a file that only its own rank opens."""

import csv
import io
import os
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from dog_mpi import results
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.config.paths import node_path
from dog_mpi.data.samples import sample_rounds
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.engine.storage.prediction_files import PredictionFiles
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
            if (
                not os.access(folder := next(parent for parent in path.parents if parent.exists()), os.W_OK)
                or not folder.is_dir()
            ):
                raise InputError(f"output.predictions: cannot write in {folder}")

    @classmethod
    def for_run(cls, run: Run) -> Self | None:
        return None if run.config.output.predictions is None else cls(run)

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        labels, journal = run.dataset.labels, run.folder / results.PREDICTED / f"rank-{run.team.rank}.npy"
        self._files = PredictionFiles(_paths_of(run), run.hosting.nodes, journal)
        self._labels, self._loss, self._batch = labels, run.loss, run.config.data.batch
        self._has_two_classes = labels.kind == "binary" or labels.outputs == 2
        self._headers: list[list[str] | None] = [None] * len(self._files.paths)  # None until a file has begun.
        self._unwritten = [io.StringIO() for _ in self._files.paths]

    def after(self, chunk: Chunk) -> None:
        columns, ends = self._columns(chunk), chunk.samples.counts.cumsum().tolist()
        for row, (first, end) in enumerate(pairwise([0, *ends])):
            writer, header = csv.writer(self._unwritten[row], lineterminator="\n"), self._headers[row]
            if header is None:
                self._headers[row] = header = list(columns)
                writer.writerow(header)
            blank = np.full(end - first, "")  # For shards that do not know their rows' numbers.
            cells = (
                map(csv_cell, (columns[name][first:end] if name in columns else blank).tolist()) for name in header
            )
            writer.writerows(zip(*cells, strict=True))

    def _columns(self, chunk: Chunk) -> Columns:
        """For the chunk's samples, node by node."""
        samples, scores, labels = chunk.samples, chunk.scores, self._labels
        columns = {
            "round": chunk.done + 1 + sample_rounds(samples, self._batch),
            "label": labels.restore(samples.labels if labels.kind == "numbers" else samples.labels.astype(int)),
            "prediction": labels.restore(self._loss.predict(scores)),
        }
        if self._has_two_classes:
            positive = 1 if labels.kind == "binary" else labels.positive
            columns["probability"] = self._loss.probabilities(scores)[..., positive]
        real = samples.real
        sources = self.run.dataset.stream.sources(chunk.done, chunk.rounds)
        return {name: column[real] for name, column in columns.items()} | sources

    def end_block(self, reducer: Reducer) -> None:
        self._files.append([text.getvalue().encode() for text in self._unwritten])
        self._unwritten = [io.StringIO() for _ in self._unwritten]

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


def _paths_of(run: Run) -> list[Path]:
    pattern = run.config.output.predictions
    return [] if pattern is None else [Path(node_path(pattern, node)) for node in run.hosting.nodes.tolist()]
