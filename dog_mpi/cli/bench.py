"""`bench`, and its printout."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from dog_mpi.cli.arguments import one_path
from dog_mpi.cli.ending import end_job
from dog_mpi.cli.run import joined_team
from dog_mpi.config import Config
from dog_mpi.experiments.bench.sizes import read_sizes
from dog_mpi.support.units import counted

TIMES = ("min", "mean", "max", "p99")


def bench(arguments: Namespace) -> None:
    path, sizes = one_path(arguments), read_sizes(arguments.sizes)

    def configure() -> Config:
        from dog_mpi.config.load import load_config

        return load_config(path, arguments.overrides)

    team = joined_team()
    from dog_mpi.experiments.bench.job import run_bench

    if ending := run_bench(team, configure, sizes, arguments.out, on_stall=end_job):
        (facts, rows), folder = ending
        print(*_tables(rows), _described(facts, folder), sep="\n\n")


def _tables(rows: list[dict[str, Any]]) -> Iterator[str]:
    titles = ["bytes", *(f"{name} (us)" for name in TIMES), "overlap"]
    for transport, own in groupby(rows, lambda row: row["transport"]):
        lines = [titles, *map(_cells, own)]
        yield "\n".join([transport, *("".join(f"{cell:>13}" for cell in line) for line in lines)])


def _cells(row: dict[str, Any]) -> list[str]:
    times = (f"{1e6 * row[f'{name}_seconds']:,.2f}" for name in TIMES)
    return [f"{row['message_bytes']:,}", *times, f"{row['overlap']:.0%}"]


def _described(facts: dict[str, Any], folder: Path) -> str:
    from dog_mpi.cli.printout import describe_graph, link_lines, shown_path, tabulate

    crowded = ["ranks shared cores, so these times say little about a real cluster"] * facts["oversubscribed"]
    lines = [
        ("graph", describe_graph(facts["graph"], facts["rho"])),
        *([("DOG would use", facts["transport"])] if facts["links"] else []),
        *link_lines(facts["links"], shared_cores=False),
        *(("note", note) for note in facts["notes"] + crowded),
        ("results", shown_path(folder)),
    ]
    nodes, ranks, hosts = counted(facts["nodes"], "node"), counted(facts["ranks"], "rank"), len(facts["hosts"])
    return tabulate(f"bench: {nodes} on {ranks} of {counted(hosts, 'host')}, {facts['mpi_library']}", lines)
