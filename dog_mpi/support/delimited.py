"""The layout of a table in text: its delimiter, the lines above it, and the words for a missing cell.

Files of data, of graphs and of physical networks are all read by these rules.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

DELIMITERS = ("\t", ";", "|", ",", " ")  # In order of trust: a comma may be a decimal mark, a space anything.
TELLING_LINES = 50
# "None" is not among them: it is too often a category.
MISSING_WORDS = ("", "?", "na", "n/a", "nan", "null", "#n/a", "<na>")
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}(?!\d)")
PREAMBLE = re.compile(r'#\s|"?sep=|[\s,;"]*$')  # A comment, Excel's hint at the delimiter, or a blank row.


class SplitError(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


def split_rows(lines: Sequence[str], delimiter: str) -> list[tuple[list[str], int]]:
    """The rows that are not blank, each with the number of its last line."""
    texts = [single_spaced(line) for line in lines] if delimiter == " " else lines
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    try:
        return [(cells, reader.line_num) for cells in reader if any(map(str.strip, cells))]
    except csv.Error as error:
        raise SplitError(reader.line_num, f"{error}; is a quote open?") from error


def possible_delimiters(lines: Sequence[str]) -> Iterator[str]:
    """Those that split most of the first rows, with the most trusted one first."""
    first = lines[:TELLING_LINES]
    for delimiter in DELIMITERS:
        if delimiter in "".join(first) and usual_length([row for row, _ in split_rows(first, delimiter)]) > 1:
            yield delimiter


def usual_length(rows: Sequence[Sequence[str]]) -> int:
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))[0]


def is_title(cells: Sequence[str], columns: int, is_value: Callable[[str], object]) -> bool:
    """Whether a row at the top fills too few of the table's columns to belong to it."""
    filled = [cell for cell in cells if cell.strip()]
    return len(cells) < columns - 1 or (2 * len(filled) < columns and not all(map(is_value, filled)))


def single_spaced(text: str) -> str:
    return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
