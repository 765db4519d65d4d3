"""`sweep`."""

import re
import signal
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dog_mpi.cli.ending import end_job
from dog_mpi.cli.run import joined_team
from dog_mpi.engine.supervision.stopping import Signals
from dog_mpi.errors import EXIT_STOPPED, InputError, JobError, listing
from dog_mpi.support.units import counted

if TYPE_CHECKING:
    from dog_mpi.experiments.sweep.grid import Sweep
    from dog_mpi.experiments.sweep.index import IndexRow
    from dog_mpi.experiments.sweep.runner import SweepSummary


def sweep(arguments: Namespace) -> int:
    match = re.fullmatch(r"(\d+)/(\d+)", arguments.part or "0/1")
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"--part must be I/N with I from 0 to N - 1, not {arguments.part!r}")
    signals = Signals()
    with signals.caught():
        with _interruptible():
            team = joined_team()
            from dog_mpi.experiments.sweep.runner import SweepJob

        part = int(match[1]), int(match[2])
        job = SweepJob(team, lambda: _read(arguments), arguments.out, part, signals, end_job, _interruptible)
        finished, summary = job.execute()
    # Not on_root, which would broadcast a refusal that may quote a row.
    team.on_all(lambda: _conclude(summary, finished, arguments) if summary else None)
    return 0 if finished else EXIT_STOPPED


@contextmanager
def _interruptible() -> Iterator[None]:
    """While there is no run to checkpoint, Ctrl-C ends the job at once."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _read(arguments: Namespace) -> "list[Sweep]":
    from dog_mpi.config.load import read_overrides
    from dog_mpi.experiments.sweep.grid import read_sweep

    paths: list[Path] = [
        one for path in arguments.paths for one in (sorted(path.glob("*.y*ml")) if path.is_dir() else [path])
    ]
    names = [path.stem for path in paths]
    if not paths:
        raise InputError("sweep needs a sweep's YAML file, or a folder of them")
    if len(names) > 1 and (len(set(names)) < len(names) or {"runs", "report", "set-aside"} & set(names)):
        raise InputError(
            "sweep files name their folders, so they must differ from each other, `runs`, `report` and `set-aside`"
        )
    return [read_sweep(path, read_overrides(arguments.overrides), arguments.quick) for path in paths]


def _for_points(rows: "list[IndexRow]") -> str:
    points = sorted({" ".join(map(str, row.labels.values())) for row in rows})
    return f" for: {listing(points)}" if any(points) else ""


def _conclude(summary: "SweepSummary", finished: bool, arguments: Namespace) -> None:
    from dog_mpi.cli.printout import shown_path, tabulate
    from dog_mpi.experiments.sweep.index import check_outcomes
    from dog_mpi.experiments.sweep.tuning import edge_warning

    statuses = Counter(row.status for row in summary.rows)
    lines = [("note", note) for note in summary.notes]
    for key in {key: None for row in summary.rows for key in row.at_edge}:
        where = _for_points([row for row in summary.rows if key in row.at_edge])
        lines.append(("warning", edge_warning(key) + where))
    if missed := [row for row in summary.rows if row.missed_target]:
        warning = "no candidate reached tune.target in every tuning seed, so the one that ended best was taken"
        lines.append(("warning", warning + _for_points(missed)))
    lines += [("table", shown_path(folder / "results.csv")) for folder in summary.folders]
    if not finished:
        lines.append(("stopped early", "run the same command again to go on"))
    elif arguments.report and statuses["done"]:
        from dog_mpi.experiments.report import write_report

        lines.append(("report", shown_path(write_report(summary.folders, arguments.out.absolute() / "report"))))
    if summary.timed:
        from dog_mpi.cli.costs import describe_costs

        for text in describe_costs(summary.timed):
            print(tabulate(text, []), end="\n\n")
    outcome = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    needed = counted(summary.runs_needed, "run")
    print(tabulate(f"{counted(len(summary.rows), 'result')}: {outcome}; {needed} needed now", lines))
    try:
        check_outcomes(summary.rows)
    except JobError as error:
        if any(row.status == "failed" and row.ranks != 1 for row in summary.rows):
            end_job(str(error))  # MPI_Finalize could wait for an exchange that the failure cut short.
        raise
