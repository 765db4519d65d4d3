"""A table of the report, and its files."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dog_mpi.experiments.report.latex.characters import as_latex
from dog_mpi.experiments.report.latex.layout import Column, table_as_latex
from dog_mpi.experiments.report.lettering import Lettering
from dog_mpi.experiments.report.statistics import Estimate, number_text
from dog_mpi.support.files import write_csv

Row = Mapping[str, object]


class Table(NamedTuple):
    name: str
    caption: str
    rows: Sequence[Row]
    bold: frozenset[tuple[int, str]] = frozenset()  # The row and the column of each best value.
    keys: tuple[str, ...] = ("method",)  # The columns that say what a row is about.

    @property
    def header(self) -> list[str]:
        """The columns in which anything stands."""
        names = {name: None for row in self.rows for name in row}
        return [name for name in names if any(row.get(name) is not None for row in self.rows)]

    def cells(self, most_rows: int | None = None) -> Iterator[list[tuple[str, bool]]]:
        """Each cell's text, and whether it is bold."""
        header = self.header
        for place, row in enumerate(self.rows[:most_rows]):
            yield [(_text(row.get(name)), (place, name) in self.bold) for name in header]

    def write_csv(self, path: Path) -> None:
        """An estimate is two columns, at full precision."""
        columns: dict[str, Sequence[object]] = {}
        for name in self.header:
            cells = [row.get(name) for row in self.rows]
            columns[name] = [cell.mean if isinstance(cell, Estimate) else cell for cell in cells]
            if any(isinstance(cell, Estimate) for cell in cells):
                columns[f"{name} (95% margin)"] = [
                    cell.margin if isinstance(cell, Estimate) else None for cell in cells
                ]
        write_csv(path, list(columns), zip(*columns.values(), strict=True))

    def write_latex(self, path: Path, lettering: Lettering) -> None:
        columns = [
            Column(
                lettering.for_latex(name),
                [_latex_cell(row.get(name), lettering) for row in self.rows],
                bold_rows={place for place, own in self.bold if own == name},
                is_text=any(isinstance(row.get(name), str) for row in self.rows),
                is_key=name in self.keys,
            )
            for name in self.header
        ]
        path.write_text(table_as_latex(columns), encoding="utf-8")


def _latex_cell(cell: object, lettering: Lettering) -> str:
    if isinstance(cell, str):
        return lettering.for_latex(cell)
    text = _text(cell)
    return as_latex(f"\N{MINUS SIGN}{text[1:]}" if text.startswith("-") else text)


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else number_text(cell)
    return "" if cell is None else str(cell)
