"""The opening of a report on costs, as the text that `sweep` prints."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report.table import Table
from dog_mpi.experiments.report.topics import costs

MOST_ROWS = 60
LINE_WIDTH = 110


def describe_costs(folders: list[Path]) -> Iterator[str]:
    """A text for each study."""
    for study in read_studies(folders):
        table = costs.cost_table(study, "costs", list(costs.shown_costs(study).values()), with_speed_up=True)
        notes = " ".join([table.caption, *costs.warnings(study)])
        yield "\n  ".join([study.title, *_wrapped(costs.opening(study)[0]), *_aligned(table), *_wrapped(notes)])


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, LINE_WIDTH)


def _aligned(table: Table) -> list[str]:
    rows = [table.header, *([text for text, _ in row] for row in table.cells(MOST_ROWS))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines + [f"  ... ({len(table.rows):,} rows in all, which the report has)"] * (len(table.rows) > MOST_ROWS)
