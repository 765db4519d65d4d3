"""A table as LaTeX, which breaks its lines and pages, or scales it to fit. A wide one becomes several parts."""

import math
from collections.abc import Set
from typing import NamedTuple

from dog_mpi.experiments.report.latex.characters import LONGEST_WORD, OTHER_CHARACTER, OTHER_CHARACTER_DEFINITION

# Widths are in characters of the source, of which a command takes more than it prints.
CHARACTER_EMS, PADDING = 0.6, 2
WIDEST_TITLE = 12  # A longer one goes on in the next line, unless the cells are wider.
MOST_LINES = 30  # Of a table that is kept on one page.


class Form(NamedTuple):
    packages: str
    width: int  # Of a part. It suits the page of the class `article`.
    begin: str
    below_titles: str
    end: str


# Only this one may stand in a float or in a column of the page.
SHORT = Form(
    "array,graphicx",
    100,
    "\\noindent\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n\\begin{tabular}",
    r"\hline",
    r"\end{tabular}}",
)
# It would use up a table's number, although it has no caption.
LONG = Form(
    "array,longtable",
    62,
    r"{\footnotesize\begin{longtable}[l]",
    r"\hline\endhead",
    r"\end{longtable}\addtocounter{table}{-1}}",
)


class Column(NamedTuple):
    title: str
    cells: list[str]
    bold_rows: Set[int] = frozenset()
    is_text: bool = False
    is_key: bool = False  # Whether it says what a row is about, and so stands in every part of the table.

    @property
    def width(self) -> int:
        """The title gives way to the cells, but keeps its words whole."""
        needed = [min(len(self.title), WIDEST_TITLE), *map(len, self.title.split()), *map(len, self.cells)]
        return min(max(1, *needed), LONGEST_WORD)

    @property
    def specification(self) -> str:
        if max(map(len, [self.title, *self.cells])) <= self.width:
            return "l" if self.is_text else "r"
        ragged = r"\raggedright" if self.is_text else r"\raggedleft"
        return rf">{{{ragged}\arraybackslash}}p{{{self.width * CHARACTER_EMS:.1f}em}}"

    @property
    def entries(self) -> list[str]:
        cells = (rf"\textbf{{{cell}}}" if row in self.bold_rows else cell for row, cell in enumerate(self.cells))
        return [self.title, *cells]


def table_as_latex(columns: list[Column]) -> str:
    rows = zip(*(column.cells for column in columns), strict=True)
    lines = sum(math.ceil(max(map(len, row)) / LONGEST_WORD) for row in rows)
    form = SHORT if lines <= MOST_LINES else LONG
    text = "\\par\\medskip\n".join(_part_as_latex(part, form) for part in _parts(columns, form.width))
    definition = f"{OTHER_CHARACTER_DEFINITION}\n" if OTHER_CHARACTER in text else ""
    return f"% Needs \\usepackage{{{form.packages}}}\n{definition}{text}"


def _parts(columns: list[Column], width: int) -> list[list[Column]]:
    """Each has the keys, or row numbers if those are too wide, and as many other columns as fit."""

    def fit(*part: Column) -> bool:
        return sum(column.width + PADDING for column in part) <= width

    if fit(*columns):
        return [columns]
    keys, others = [one for one in columns if one.is_key], [one for one in columns if not one.is_key]
    if not (keys and others and all(fit(*keys, one) for one in others)):
        keys, others = [Column("row", [str(row + 1) for row in range(len(columns[0].cells))])], columns
    parts = [[*keys]]
    for one in others:
        if not fit(*parts[-1], one):
            parts.append([*keys])
        parts[-1].append(one)
    return parts


def _part_as_latex(columns: list[Column], form: Form) -> str:
    titles, *rows = (" & ".join(row) + r" \\" for row in zip(*(column.entries for column in columns), strict=True))
    begin = f"{form.begin}{{{''.join(column.specification for column in columns)}}}"
    return "\n".join([begin, r"\hline", titles, form.below_titles, *rows, r"\hline", form.end, ""])
