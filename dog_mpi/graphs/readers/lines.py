"""Splits the text of an edge list or a matrix into cells."""

import csv
import re
import unicodedata
from typing import NamedTuple

from dog_mpi.errors import InputError

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
ONLY_NUMBERS = re.compile(r"[\d.eE+\-]+( +[\d.eE+\-]+|\t *[\d.eE+\-]+)*\s*")
DECIMAL_COMMA = re.compile(r"\w+ +\w+ +\d+,\d+(e-\d+)?")
COMMENT = re.compile(r"(^|\s)#.*|(^\s*%|\s%(\s|$)).*|^sep=.$")
# networkx ends a line with the edge's attributes, and names a grid's nodes by tuples.
ATTRIBUTES = re.compile(r"""[ \t,;|]*"?\{(.*)\}"?\s*$""")
ATTRIBUTE = re.compile(r"""['"]([^'"]+)['"]+: *(?:np\.\w+\()?['"]*([^,)'"]+)""")
TUPLE = r"\((?:[^()]|\([^()]*\))*\)"
TWO_TUPLES = re.compile(rf"({TUPLE})([ \t,;])\s*({TUPLE})(.*)")
KONECT_HEADER = re.compile(r"%\s*(sym|asym|bip)\s+\w+\s*")


class Lines(NamedTuple):
    rows: list[list[str]]  # The cells of the lines that have any.
    numbers: list[int]  # Those lines' numbers, from 1.
    texts: list[str]  # All lines.

    @property
    def first_line(self) -> str:
        """SNAP and KONECT say there what kind of graph follows."""
        return self.texts[0] if self.texts else ""

    def attributes(self, number: int) -> dict[str, str]:
        """Those that networkx has written at the end of the line with this number."""
        found = ATTRIBUTES.search(self.texts[number - 1])
        return dict(ATTRIBUTE.findall(found[1])) if found else {}

    @property
    def konect_kind(self) -> str | None:
        """sym, asym or bip: undirected, directed or bipartite."""
        header = KONECT_HEADER.fullmatch(self.first_line)
        return header[1] if header else None


def split_lines(path: str, text: str) -> Lines:
    if "\0" in text:
        raise UnicodeError
    lines, rows, numbers = unicodedata.normalize("NFC", text).rstrip("\x1a").splitlines(), [], []
    for number, line in enumerate(lines, 1):
        try:
            cells = line.split() if ONLY_NUMBERS.fullmatch(line) else _cells(line)
        except (csv.Error, ValueError) as error:
            raise InputError(f"{path}, line {number}: {error}") from error
        if any(cells):
            rows.append(cells)
            numbers.append(number)
    return Lines(rows, numbers, lines)


def _cells(line: str) -> list[str]:
    attributes = None if line.lstrip().startswith(("#", "%")) else ATTRIBUTES.search(line)
    line = COMMENT.sub("", line[: attributes.start()] if attributes else line).strip(" ")
    if attributes is None and (attributes := ATTRIBUTES.search(line)):
        line = line[: attributes.start()]
    if tuples := TWO_TUPLES.fullmatch(line):
        cells = [tuples[1], tuples[3], *filter(None, map(str.strip, tuples[4].split(tuples[2])))]
    elif DECIMAL_COMMA.fullmatch(line):
        cells = line.split()
    else:
        unquoted = re.sub(r'"[^"]*"', "", line)
        if re.search(r'(^|[;\t,])"', unquoted):
            raise ValueError("a quote is opened and not closed")
        delimiter = next((mark for mark in ";\t, |" if mark in unquoted), " ")
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    if attributes is None:
        return cells
    if len(cells) != 2:
        raise ValueError(f"cannot tell two names apart in {line!r}; if they hold spaces, separate them by a tab")
    weights = [value.strip() for title, value in ATTRIBUTE.findall(attributes[1]) if title.lower() == "weight"]
    return cells + weights[:1]


def is_number(cell: str) -> bool:
    return cell.isdecimal() or bool(NUMBER.fullmatch(cell))
