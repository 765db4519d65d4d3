"""Each node's predictions, in a file that only its own rank opens."""

import csv
import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Self
from zlib import crc32

import numpy as np

from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.config.paths import node_path
from dog_mpi.data.samples import sample_rounds
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.errors import InputError
from dog_mpi.support.files import csv_cell, writing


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
        nodes, labels = run.hosting.nodes, run.dataset.labels
        self._paths = _paths_of(run)
        self._labels, self._loss, self._batch = labels, run.loss, run.config.data.batch
        self._has_two_classes = labels.kind == "binary" or labels.outputs == 2
        self._lengths, self._checksums = np.zeros((2, len(nodes)), dtype=np.int64)
        self._unwritten = [io.StringIO() for _ in self._paths]
        for text in self._unwritten:
            text.write("round,label,prediction" + ",probability" * self._has_two_classes + "\n")

    def after(self, chunk: Chunk) -> None:
        scores, labels = chunk.scores, self._labels
        is_numbers = labels.kind == "numbers"
        columns = [
            chunk.done + 1 + sample_rounds(chunk.samples, self._batch),
            labels.restore(chunk.samples.labels if is_numbers else chunk.samples.labels.astype(int)),
            labels.restore(self._loss.predict(scores)),
        ]
        if self._has_two_classes:
            columns.append(self._loss.probabilities(scores)[..., 1 if labels.kind == "binary" else labels.positive])
        for row, count in enumerate(chunk.samples.counts.tolist()):
            cells = (map(csv_cell, column[row, :count].tolist()) for column in columns)
            csv.writer(self._unwritten[row], lineterminator="\n").writerows(zip(*cells, strict=True))

    def end_block(self, reducer: Reducer) -> None:
        for row, path in enumerate(self._paths):
            if text := self._unwritten[row].getvalue().encode():
                with writing(f"the predictions in {path.parent}"):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("ab") as file:
                        self._lengths[row] += file.write(text)
                self._checksums[row] = crc32(text, self._checksums[row])
                self._unwritten[row] = io.StringIO()

    def save(self, snapshot: Snapshot) -> None:
        snapshot.nodes |= {"predictions.lengths": self._lengths, "predictions.checksums": self._checksums}
        for path in self._paths:
            with writing(f"the predictions in {path.parent}"), path.open("ab") as file:
                os.fsync(file.fileno())

    def restore(self, snapshot: Snapshot) -> None:
        self._lengths[:] = snapshot.nodes.get("predictions.lengths", 0)
        self._checksums[:] = snapshot.nodes.get("predictions.checksums", 0)
        for path, length, checksum in zip(self._paths, self._lengths.tolist(), self._checksums, strict=True):
            if (path.stat().st_size if path.exists() else 0) < length:
                raise InputError(f"cannot resume: {path} is missing, or shorter than it was at the checkpoint")
            if length and crc32(np.memmap(path, mode="r", shape=length).data) != checksum:
                raise InputError(f"cannot resume: {path} holds other predictions than this run wrote")
        for row, (path, length) in enumerate(zip(self._paths, self._lengths.tolist(), strict=True)):
            with suppress(FileNotFoundError):
                os.truncate(path, length)
            if length:
                self._unwritten[row] = io.StringIO()

    def discard(self) -> None:
        for path, length in zip(self._paths, self._lengths.tolist(), strict=True):
            if length:
                path.unlink(missing_ok=True)


def _paths_of(run: Run) -> list[Path]:
    pattern = run.config.output.predictions
    return [] if pattern is None else [Path(node_path(pattern, node)) for node in run.hosting.nodes.tolist()]
