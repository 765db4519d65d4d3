"""`sweep`."""

import re
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from dog_mpi.cli import end_job
from dog_mpi.cli.run import joined_team
from dog_mpi.engine.stopping import Signals
from dog_mpi.errors import EXIT_STOPPED, InputError, listing

if TYPE_CHECKING:
    from dog_mpi.experiments.sweep.grid import Sweep
    from dog_mpi.experiments.sweep.runner import Harvest


def sweep(arguments: Namespace) -> int:
    match = re.fullmatch(r"(\d+)/(\d+)", arguments.part or "0/1")
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"--part must be I/N with I from 0 to N - 1, not {arguments.part!r}")
    signals = Signals()
    with signals.caught():
        team = joined_team()
        from dog_mpi.experiments.sweep.runner import SweepJob

        part = int(match[1]), int(match[2])
        finished, harvest = SweepJob(team, lambda: _read(arguments), arguments.out, part, signals, end_job).execute()
    # Not on_root, which would broadcast a refusal that may quote a row.
    team.on_all(lambda: _conclude(harvest, finished, arguments) if harvest else None)
    return 0 if finished else EXIT_STOPPED


def _read(arguments: Namespace) -> "list[Sweep]":
    from dog_mpi.config.load import read_overrides
    from dog_mpi.experiments.sweep.grid import read_sweep

    paths: list[Path] = [
        one for path in arguments.paths for one in (sorted(path.glob("*.y*ml")) if path.is_dir() else [path])
    ]
    names = [path.stem for path in paths]
    if not paths:
        raise InputError("sweep needs a sweep's YAML file, or a folder of them")
    if len(names) > 1 and (len(set(names)) < len(names) or {"runs", "report"} & set(names)):
        raise InputError("sweep files name their folders, so they must differ from each other, `runs` and `report`")
    return [read_sweep(path, read_overrides(arguments.overrides), arguments.quick) for path in paths]


def _conclude(harvest: "Harvest", finished: bool, arguments: Namespace) -> None:
    from dog_mpi.cli.printout import shown_path, tabulate
    from dog_mpi.units import counted

    statuses = Counter(row["status"] for row in harvest.rows)
    at_edge = {" ".join(map(str, row["labels"].values())) for row in harvest.rows if row["step_at_edge"]}
    lines = [("note", note) for note in harvest.notes]
    if at_edge:
        lines.append(("warning", f"the best step is at the edge of its grid for: {listing(sorted(at_edge))}"))
    lines += [("table", shown_path(folder / "results.csv")) for folder in harvest.folders]
    if not finished:
        lines.append(("stopped early", "run the same command again to go on"))
    elif arguments.report and statuses["done"]:
        from dog_mpi.experiments.report import write_report

        lines.append(("report", shown_path(write_report(harvest.folders, arguments.out.absolute() / "report"))))
    outcome = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    print(
        tabulate(f"{counted(len(harvest.rows), 'result')}: {outcome}; {counted(harvest.ran, 'run')} needed now", lines)
    )
    if refused := next((row for row in harvest.rows if row["status"] == "refused"), None):
        raise InputError(
            f"{counted(statuses['refused'], 'run')} refused, such as {refused['labels']}: {refused['message']}"
        )
