"""A table as one `tabular` or, if that would not fit a page, as several, between which the page may break."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cached_property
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
PAGE_WIDTH, PAGE_LINES = 32.8, 34
PADDING = 1.2  # Of a column.
INDENT = 1.6  # Of a paragraph.
BOLD_STRETCH = 1.16
TEXT_WIDTHS = (24, 20, 16, 12)  # In a table that is too wide, these are tried in turn. Longer text takes more lines.
WIDEST_NUMBER, WIDEST_TITLE = 24, 12
NARROWEST_TITLE = 5.0


@dataclass
class Column:
    title: Text
    cells: list[Text]
    bold_rows: Set[int] = frozenset()
    is_text: bool = False
    is_key: bool = False  # Whether it says what a row is about, and so stands in every part of the table.

    def stretch(self, row: int) -> float:
        return BOLD_STRETCH if row in self.bold_rows else 1

    @cached_property
    def width(self) -> float:
        """Of its widest cell."""
        return max((_width(cell) * self.stretch(row) for row, cell in enumerate(self.cells)), default=0)


class SetColumn(NamedTuple):
    """A column whose title and cells are broken into lines of LaTeX."""

    title: list[str]
    cells: list[list[str]]
    width: float
    alignment: str


def tabulars(columns: list[Column]) -> str:
    parts = _side_by_side(columns)
    blocks = [block for part in parts for block in _paged(part)]
    if len(blocks) > 1 or not _fits(parts[0], spare=INDENT):
        blocks = [rf"\noindent{block}" for block in blocks]
    text = "\\par\\medskip\n".join(blocks)
    return f"{OTHER_CHARACTER_DEFINITION}\n{text}" if OTHER_CHARACTER in text else text


def _side_by_side(columns: list[Column]) -> list[list[SetColumn]]:
    """The parts of the table, each with as many columns as fit."""
    natural = [max(_width(column.title), column.width) for column in columns]
    for widths in (natural, *([_narrowed_width(column, most) for column in columns] for most in TEXT_WIDTHS)):
        if sum(widths) + PADDING * len(columns) <= PAGE_WIDTH:
            return [list(map(_set, columns, widths))]
    narrow = list(map(_set, columns, widths))
    keys = [one for one, column in zip(narrow, columns, strict=True) if column.is_key]
    others = [one for one, column in zip(narrow, columns, strict=True) if not column.is_key]
    if not (keys and others and all(_fits([*keys, one]) for one in others)):
        numbers = Column(as_latex("row"), [as_latex(str(place + 1)) for place in range(len(columns[0].cells))])
        keys, others = [_set(numbers, _narrowed_width(numbers, WIDEST_NUMBER))], narrow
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
    """A row's lines stay together, on the page and in one line of the file, unless they alone fill a page."""
    head = _lines([column.title for column in columns])
    room, pages, used = max(1, PAGE_LINES - len(head)), [list[str]()], 0
    for cells in zip(*(column.cells for column in columns), strict=True):
        lines = _lines(list(cells))
        for piece in (lines[start : start + room] for start in range(0, len(lines), room)):
            if (used := used + len(piece)) > room:
                pages.append([])
                used = len(piece)
            pages[-1].append(" ".join(piece))
    begin = rf"\begin{{tabular}}{{{''.join(column.alignment for column in columns)}}}"
    for body in pages:
        yield "\n".join([begin, r"\hline", " ".join(head), r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def _lines(cells: list[list[str]]) -> list[str]:
    return [" & ".join(line) + r" \\" for line in zip_longest(*cells, fillvalue="")]


def _width(text: Text) -> float:
    return sum(glyph.width for glyph in text)


def _narrowed_width(column: Column, widest_text: float) -> float:
    """The title gives way to the cells, but keeps its words whole. A number is broken only as a last resort."""
    title = column.title
    spaces = [-1, *(place for place, glyph in enumerate(title) if glyph == SPACE), len(title)]
    longest_word = max(_width(title[start + 1 : end]) for start, end in pairwise(spaces))
    for_title = max(longest_word, min(_width(title), NARROWEST_TITLE), _width(title) / 3)
    for_cells = min(column.width, widest_text if column.is_text else WIDEST_NUMBER)
    return max(for_cells, min(for_title, WIDEST_TITLE))


def _set(column: Column, width: float) -> SetColumn:
    cells = [_broken(cell, width / column.stretch(row)) for row, cell in enumerate(column.cells)]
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
