"""A table as one `tabular` or, if that would not fit a page, as several, between which the page may break."""

from collections.abc import Iterator, Set
from itertools import pairwise, zip_longest
from typing import NamedTuple

from dog_mpi.experiments.report.latex.characters import (
    OTHER_CHARACTER,
    OTHER_CHARACTER_DEFINITION,
    SPACE,
    Text,
    as_latex,
)

# The page of LaTeX's article class, at any of its font sizes. Widths are in ems.
PAGE_WIDTH, PAGE_LINES = 32.5, 34
PADDING = 1.2  # Of a column.
BOLD_STRETCH = 1.17
WIDEST_CELL = 12.0  # In a table that is too wide. Longer text goes on in the next line.
NARROWEST_TITLE = 5.0


class Column(NamedTuple):
    title: Text
    cells: list[Text]
    bold_rows: Set[int] = frozenset()
    is_text: bool = False
    is_key: bool = False  # Whether it says what a row is about, and so stands in every part of the table.


class SetColumn(NamedTuple):
    """A column whose title and cells are broken into lines of LaTeX."""

    title: list[str]
    cells: list[list[str]]
    width: float
    alignment: str


def tabulars(columns: list[Column]) -> str:
    text = "\\par\\medskip\\noindent\n".join(one for part in _side_by_side(columns) for one in _paged(part))
    if text.count(r"\begin{tabular}") > 1:
        text = f"\\noindent\n{text}"
    return f"{OTHER_CHARACTER_DEFINITION}\n{text}" if OTHER_CHARACTER in text else text


def _side_by_side(columns: list[Column]) -> list[list[SetColumn]]:
    """The parts of the table, each with as many columns as fit."""
    natural = [max(_width(column.title), _widest_cell(column)) for column in columns]
    if sum(natural) + PADDING * (len(columns) + 1.25) <= PAGE_WIDTH:  # With room for a paragraph's indent.
        return [[_set(column, width) for column, width in zip(columns, natural, strict=True)]]
    narrow = [_set(column, _narrowed_width(column)) for column in columns]
    keys = [one for one, column in zip(narrow, columns, strict=True) if column.is_key]
    others = [one for one, column in zip(narrow, columns, strict=True) if not column.is_key]
    if _fits(narrow, spare=1.5):
        return [narrow]
    if not (keys and others and all(_fits([*keys, one]) for one in others)):
        numbers = Column(as_latex("row"), [as_latex(str(place + 1)) for place in range(len(columns[0].cells))])
        keys, others = [_set(numbers, _narrowed_width(numbers))], narrow
    parts = [[*keys, others[0]]]
    for one in others[1:]:
        if _fits([*parts[-1], one]):
            parts[-1].append(one)
        else:
            parts.append([*keys, one])
    return parts


def _fits(columns: list[SetColumn], spare: float = 0) -> bool:
    return sum(column.width + PADDING for column in columns) + spare <= PAGE_WIDTH


def _paged(columns: list[SetColumn]) -> Iterator[str]:
    """A row's lines stay together, unless they alone fill a page."""
    head = _lines([column.title for column in columns])
    room, pages = max(1, PAGE_LINES - len(head)), [list[str]()]
    for cells in zip(*(column.cells for column in columns), strict=True):
        lines = _lines(list(cells))
        for piece in (lines[start : start + room] for start in range(0, len(lines), room)):
            if len(pages[-1]) + len(piece) > room:
                pages.append([])
            pages[-1] += piece
    begin = rf"\begin{{tabular}}{{{''.join(column.alignment for column in columns)}}}"
    for body in pages:
        yield "\n".join([begin, r"\hline", *head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def _lines(cells: list[list[str]]) -> list[str]:
    return [" & ".join(line) + r" \\" for line in zip_longest(*cells, fillvalue="")]


def _width(text: Text) -> float:
    return sum(glyph.width for glyph in text)


def _stretch(column: Column, row: int) -> float:
    return BOLD_STRETCH if row in column.bold_rows else 1


def _widest_cell(column: Column) -> float:
    return max((_width(cell) * _stretch(column, row) for row, cell in enumerate(column.cells)), default=0)


def _narrowed_width(column: Column) -> float:
    """The title gives way to the cells, but keeps its words whole. A number is broken only as a last resort."""
    title = column.title
    spaces = [-1, *(place for place, glyph in enumerate(title) if glyph == SPACE), len(title)]
    longest_word = max(_width(title[start + 1 : end]) for start, end in pairwise(spaces))
    for_title = max(longest_word, min(_width(title), NARROWEST_TITLE), _width(title) / 3)
    for_cells = min(_widest_cell(column), WIDEST_CELL if column.is_text else 2 * WIDEST_CELL)
    return max(for_cells, min(for_title, WIDEST_CELL))


def _set(column: Column, width: float) -> SetColumn:
    cells = [_broken(cell, width / _stretch(column, row)) for row, cell in enumerate(column.cells)]
    for row in column.bold_rows:
        cells[row] = [rf"\textbf{{{line}}}" for line in cells[row]]
    return SetColumn(_broken(column.title, width), cells, width, "l" if column.is_text else "r")


def _broken(text: Text, width: float) -> list[str]:
    """Lines break at a space if they have one, and otherwise anywhere."""
    lines, start, used, space = [], 0, 0.0, 0
    for place, glyph in enumerate(text):
        if glyph == SPACE:
            space = place
        used += glyph.width
        while used > width + 1e-9 and place > start:
            end, after = (space, space + 1) if space > start else (place, place)
            lines.append(text[start:end])
            start, used = after, _width(text[after : place + 1])
    return ["".join(glyph.latex for glyph in line) for line in [*lines, text[start:]]]
