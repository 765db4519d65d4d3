"""A benchmark's files. None that is there already is ever replaced."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from dog_mpi.errors import InputError
from dog_mpi.support.files import write_csv, write_json, writing
from dog_mpi.support.locks import exclusively

FORMAT_VERSION = 1
TABLE, FACTS, FIGURES = "bench.csv", "bench.json", ("bench.png", "bench.pdf")
LOCK = ".bench.lock"


class Benchmark(NamedTuple):
    facts: dict[str, Any]
    rows: list[dict[str, Any]]  # One for each transport and size.


@contextmanager
def bench_folder(out: Path | None) -> Iterator[Path]:
    """It is claimed before anything is timed. If it was made for a benchmark that then fails, it is removed."""
    from dog_mpi.engine.storage.run_folder import RunFolder

    folder = RunFolder(out, resume=False).path
    made = [one for one in (folder, *folder.parents) if not os.path.lexists(one)]
    with ExitStack() as cleanup:
        cleanup.callback(_remove_if_empty, made)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            cleanup.enter_context(exclusively(folder / LOCK))
        except OSError as error:
            raise InputError(f"cannot use {folder} for the results: {error.strerror}") from error
        cleanup.callback((folder / LOCK).unlink, missing_ok=True)
        for name in (TABLE, FACTS, *FIGURES):
            if os.path.lexists(folder / name):
                raise InputError(f"{folder} holds {name}, which bench would overwrite; choose another --out")
        yield folder


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


def write_benchmark(folder: Path, benchmark: Benchmark) -> None:
    from dog_mpi.experiments.bench.figure import save_figure  # Workers are spared Matplotlib.

    facts, rows = benchmark
    with writing(f"the benchmark in {folder}"):
        write_csv(folder / TABLE, list(rows[0]), (row.values() for row in rows))
        write_json(folder / FACTS, {"format_version": FORMAT_VERSION} | facts)
        save_figure(rows, [folder / name for name in FIGURES])
