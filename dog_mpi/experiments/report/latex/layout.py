"""A table as one or more parts below one another. LaTeX breaks their lines and pages, and scales them to fit."""

import math
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby, zip_longest
from typing import NamedTuple

from dog_mpi.experiments.report.latex.characters import (
    OTHER_CHARACTER,
    OTHER_CHARACTER_DEFINITION,
    SPACE,
    Glyph,
    Text,
    as_latex,
)

# Widths are in digits.
DIGIT_EMS, PADDING = 0.6, 2
WIDEST_CELL, WIDEST_TITLE = 26, 12  # Longer ones go on in the next line.
MOST_LINES = 30  # Of a table that is kept on one page.
MOST_LINES_OF_A_ROW = 10  # A page cannot break within a row, so a longer cell goes on in the next.
LAST_RESORT_BREAK = r"\penalty999 "


class Form(NamedTuple):
    packages: str
    width: int  # Of a part. It suits the page of the class `article`.
    begin: str
    below_titles: str
    end: str


# Only this one may stand in a float or in a column of the page.
SHORT = Form(
    "array,graphicx",
    88,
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


@dataclass
class Column:
    title: Text
    cells: list[Text]
    bold_rows: Set[int] = frozenset()
    is_text: bool = False
    is_key: bool = False  # Whether it says what a row is about, and so stands in every part of the table.

    @cached_property
    def width(self) -> int:
        """The title gives way to the cells, but keeps its words whole."""
        for_title = max([min(_width(self.title), WIDEST_TITLE), *map(_width, _words(self.title))])
        return min(max(1, for_title, *map(_width, self.cells)), WIDEST_CELL)

    @cached_property
    def lines(self) -> list[int]:
        """About how many its title and each cell take."""
        return [math.ceil(_width(text) / self.width) for text in [self.title, *self.cells]]

    @property
    def specification(self) -> str:
        if max(self.lines) <= 1:
            return "l" if self.is_text else "r"
        ragged = r"\raggedright" if self.is_text else r"\raggedleft"
        return rf">{{{ragged}\arraybackslash}}p{{{self.width * DIGIT_EMS:.1f}em}}"

    @cached_property
    def latex(self) -> list[list[str]]:
        """Of its title and each cell: a piece for each row that it takes."""
        cells = [_pieces(cell, self.width) for cell in self.cells]
        for row in self.bold_rows:
            cells[row] = [rf"\textbf{{{piece}}}" for piece in cells[row]]
        return [_pieces(self.title, self.width), *cells]


def table_as_latex(columns: list[Column]) -> str:
    lines = sum(map(max, zip(*(column.lines for column in columns), strict=True)))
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
        numbers = [as_latex(str(place + 1)) for place in range(len(columns[0].cells))]
        keys, others = [Column(as_latex("row"), numbers)], columns
    parts = [[*keys]]
    for one in others:
        if not fit(*parts[-1], one):
            parts.append([*keys])
        parts[-1].append(one)
    return parts


def _part_as_latex(columns: list[Column], form: Form) -> str:
    titles, *rows = (
        " ".join(" & ".join(pieces) + r" \\" for pieces in zip_longest(*cells, fillvalue=""))
        for cells in zip(*(column.latex for column in columns), strict=True)
    )
    begin = f"{form.begin}{{{''.join(column.specification for column in columns)}}}"
    return "\n".join([begin, r"\hline", titles, form.below_titles, *rows, r"\hline", form.end, ""])


def _pieces(text: Text, width: int) -> list[str]:
    if _width(text) <= width:
        return ["".join(glyph.latex for glyph in text)]
    spans = list(_unbreakable_spans(text, width))
    ends = zip(spans, accumulate(span.width for span in spans), strict=True)
    rows = groupby(ends, lambda pair: pair[1] // (MOST_LINES_OF_A_ROW * width))
    return ["".join(span.latex for span, _ in row) for _, row in rows]


def _unbreakable_spans(text: Text, width: int) -> Iterator[Glyph]:
    """Its words, and the glyphs of those that may be wider than the column."""
    for word in _words(text):
        if _width(word) > width:
            yield from (glyph._replace(latex=glyph.latex + LAST_RESORT_BREAK) for glyph in word)
        else:
            yield Glyph("".join(glyph.latex for glyph in word), _width(word))


def _words(text: Text) -> list[Text]:
    """And the spaces between them."""
    return [tuple(word) for _, word in groupby(text, lambda glyph: glyph == SPACE)]


def _width(glyphs: Iterable[Glyph]) -> int:
    return sum(glyph.width for glyph in glyphs)
