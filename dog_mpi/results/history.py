"""The models after every k-th round: history/rank-R.npy, a table to which rank R of every job appends.

Each row has a `round`, a `node` and its `model`, and the rounds ascend. NumPy leaves room in a file's header for its
length to grow. Rows beyond that length are those of an append that was cut short, and nothing reads them.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError
from dog_mpi.results import HISTORY, migration
from dog_mpi.support.files import replacing

TABLES = "rank-*.npy"


def table_of(run: Path, rank: int) -> Path:
    return run / HISTORY / f"rank-{rank}.npy"


def append(table: Path, nodes: Array, kept: dict[int, Array], owner_only: bool) -> None:
    """`kept` has these nodes' models after each of some rounds."""
    some = next(iter(kept.values()))
    kind = np.dtype([("round", "<i8"), ("node", "<i8"), ("model", some.dtype.newbyteorder("<"), some.shape[1:])])
    if not table.exists():
        table.parent.mkdir(0o700 if owner_only else 0o777, exist_ok=True)
        with replacing(table, "wb", durable=True, owner_only=owner_only) as file:
            _write_header(file, 0, kind)
    with table.open("r+b") as file:
        count, kind = _read_header(file)
        file.seek(count * kind.itemsize, os.SEEK_CUR)
        rows = np.empty(len(nodes), kind)
        for round, models in kept.items():
            rows["round"], rows["node"], rows["model"] = round, nodes, models
            file.write(rows.data)
        _write_header(file, count + len(kept) * len(nodes), kind)


def sync(table: Path) -> None:
    with table.open("r+b") as file:
        os.fsync(file.fileno())


def forget_after(path: Path, round: int) -> None:
    """Takes the later rounds out of one of the folder's files."""
    try:
        (_cut if path.match(TABLES) else migration.forget_history_after)(path, round)
    except ValueError as error:
        raise InputError(f"cannot resume: {path} is damaged; move it away to go on without its models") from error


def _cut(path: Path, round: int) -> None:
    with path.open("r+b") as file:
        count, kind = _read_header(file)
        start = file.tell()
        # After a loss of power, what followed the last checkpoint may be missing, or be zeros.
        count = min(count, (file.seek(0, os.SEEK_END) - start) // kind.itemsize)
        rounds = np.memmap(file, kind, "r", start, count)["round"] if count else np.empty(0)
        count = int(np.logical_and.accumulate((rounds > 0) & (rounds <= round)).sum())
        _write_header(file, count, kind)
        file.truncate(start + count * kind.itemsize)
    if not count:
        path.unlink()


def read(run: Path) -> Iterator[tuple[int, Array, Array]]:
    """Each part of the history: a round, some nodes, and their models after it."""
    yield from migration.history_by_blocks(run / HISTORY)
    for table in (run / HISTORY).glob(TABLES):
        rows = np.load(table, mmap_mode="r")
        rounds, firsts = np.unique(rows["round"], return_index=True)
        for round, own in zip(rounds.tolist(), np.split(rows, firsts)[1:], strict=True):
            yield round, own["node"], own["model"]


def _read_header(file: IO[bytes]) -> tuple[int, np.dtype]:
    npy.read_magic(file)
    (count,), _, kind = npy.read_array_header_1_0(file)
    return count, kind


def _write_header(file: IO[bytes], count: int, kind: np.dtype) -> None:
    file.seek(0)
    npy.write_array_header_1_0(file, {"descr": npy.dtype_to_descr(kind), "fortran_order": False, "shape": (count,)})
