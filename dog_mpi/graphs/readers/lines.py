"""The cells of an edge list or a matrix. It is a table like one of data, with some marks that only graphs have."""

import math
import re
import unicodedata
from typing import NamedTuple

from dog_mpi.errors import InputError
from dog_mpi.support.delimited import (
    MISSING_WORDS,
    PREAMBLE,
    TELLING_LINES,
    SplitError,
    possible_delimiters,
    split_rows,
)
from dog_mpi.support.units import BYTES_PER_SECOND, KILOMETRES, SECONDS

MOST_TITLES = 10  # Rows that may stand above a table.
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
QUANTITY = re.compile(rf"({NUMBER.pattern})\s*({'|'.join([*SECONDS, *KILOMETRES, *BYTES_PER_SECOND])})?", re.IGNORECASE)
NO_VALUE = frozenset([*MISSING_WORDS, "-", "--", "\N{EN DASH}", "\N{EM DASH}"])
ONLY_NUMBERS = re.compile(r"[\d.eE+\-]+( +[\d.eE+\-]+|\t *[\d.eE+\-]+)*\s*")
SPACED_DECIMAL_COMMA = re.compile(r"(?<!\S)\d+,\d+(e-\d+|[a-zA-Z]*)(?!\S)")
QUOTED = re.compile(r'"[^"]*"')
COMMENT = re.compile(r"(^|\s)#(?!(?i:n/a)\b).*|(^\s*%|\s%(\s|$)).*")
# networkx ends a line with the edge's attributes, and names a grid's nodes by tuples.
ATTRIBUTES = re.compile(r"""[ \t,;|]*"?\{(.*)\}"?\s*$""")
ATTRIBUTE = re.compile(r"""['"]([^'"]+)['"]+: *(?:np\.\w+\()?['"]*([^,)'"]+)""")
TUPLE = r"(\((?:[^()]|\([^()]*\))*\))"
TWO_TUPLES = re.compile(rf"^{TUPLE}([ \t,;])\s*{TUPLE}")
KONECT_HEADER = re.compile(r"%\s*(sym|asym|bip)\s+\w+\s*")


class Lines(NamedTuple):
    rows: list[list[str]]  # The cells of the lines that have any.
    numbers: list[int]  # Those lines' numbers, from 1.
    texts: list[str]  # All lines.
    delimiter: str

    def above(self, row: int) -> str:
        """The titles and comments before a row."""
        return "\n".join(self.texts[: self.numbers[row] - 1])

    def is_apart(self, row: int) -> bool:
        """Whether a row has one cell, or lacks the table's delimiter, as a title does."""
        is_one_cell = sum(map(bool, self.rows[row])) == 1
        return is_one_cell or (self.delimiter != " " and self.delimiter not in self.texts[self.numbers[row] - 1])

    def attributes(self, number: int) -> dict[str, str]:
        """Those that networkx has written at the end of the line with this number."""
        found = ATTRIBUTES.search(self.texts[number - 1])
        return dict(ATTRIBUTE.findall(found[1])) if found else {}

    @property
    def konect_kind(self) -> str | None:
        """sym, asym or bip: undirected, directed or bipartite."""
        header = KONECT_HEADER.fullmatch(self.texts[0])
        return header[1] if header else None


def split_lines(path: str, text: str) -> Lines:
    if "\0" in text:
        raise UnicodeError
    texts = unicodedata.normalize("NFC", text).rstrip("\x1a").splitlines()
    lines, rows, numbers = [_without_marks(line) for line in texts], [], []
    try:
        delimiter = _delimiter([line for line, _ in lines if line])
    except SplitError as error:
        raise InputError(f"{path}: {error.problem}") from error
    for number, (line, attributes) in enumerate(lines, 1):
        try:
            cells = _cells(line, delimiter)
        except SplitError as error:
            raise InputError(f"{path}, line {number}: {error.problem}") from error
        if attributes is not None:
            if len(cells) != 2:
                advice = "if they hold spaces, separate them by a tab"
                raise InputError(f"{path}, line {number}: cannot tell two names apart in {line!r}; {advice}")
            cells += [value.strip() for title, value in ATTRIBUTE.findall(attributes) if title.lower() == "weight"][:1]
        if cells:
            rows.append(cells)
            numbers.append(number)
    return Lines(rows, numbers, texts, delimiter)


def _without_marks(line: str) -> tuple[str, str | None]:
    """The line as a plain row of a table, and networkx's attributes if it has those."""
    if ONLY_NUMBERS.fullmatch(line):
        return line, None
    if PREAMBLE.match(line) or COMMENT.match(line.lstrip()):
        return "", None
    attributes = ATTRIBUTES.search(line) or ATTRIBUTES.search(COMMENT.sub("", line))
    line = COMMENT.sub("", line[: attributes.start()] if attributes else line).strip(" ")
    return TWO_TUPLES.sub(r'"\1"\2"\3"', line), attributes[1] if attributes else None


def _delimiter(lines: list[str]) -> str:
    """The one that most lines have, since a bar or a semicolon may be part of some cells."""
    first = [QUOTED.sub("text", line) for line in lines[:TELLING_LINES]]
    first = [SPACED_DECIMAL_COMMA.sub("0", line) if len(line.split()) > 2 else line for line in first]
    marks = [mark for mark in possible_delimiters(first) if mark != " "]
    return max(marks, key=lambda mark: sum(mark in line for line in first), default=" ")


def _cells(line: str, delimiter: str) -> list[str]:
    if ONLY_NUMBERS.fullmatch(line) and not line.endswith("\t"):  # Large collections mix tabs and spaces.
        return line.split()
    unquoted = QUOTED.sub("", line)
    if re.search(r'(^|[;\t,])"', unquoted):
        raise SplitError(1, "a quote is opened and not closed")
    if delimiter == " " or delimiter not in unquoted:  # A title, or a line that was added by other means.
        delimiter = _delimiter([line])
    return [cell.strip() for row, _ in split_rows([line], delimiter) for cell in row]


def is_number(cell: str) -> bool:
    return cell.isdecimal() or bool(NUMBER.fullmatch(cell))


def to_number(cell: str) -> float:
    """A comma is a decimal mark. It is NaN for what is no number."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def is_quantity(cell: str) -> bool:
    """Whether it is a number, perhaps with a unit."""
    return cell.isdecimal() or bool(QUANTITY.fullmatch(cell))


def is_missing(cell: str) -> bool:
    return cell.casefold() in NO_VALUE
