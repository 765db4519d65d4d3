"""Finds a quote in CSV that was left open. Arrow would take the rows after it for part of one value."""

import re
from collections.abc import Callable


def find_open_quote(text: str, delimiter: str, is_row: Callable[[str], bool]) -> int | None:
    """The number of rows before the one with the open quote. `text` is whole lines, and begins with a line break.

    A value that spans lines is sound if it is closed at the end of a field, unless each of its lines is a row.
    """
    separator = re.escape(delimiter)
    field_end = re.compile(rf"[ \t]*[\n{separator}]")
    breaks_in_values = 0
    for value in re.finditer(rf'(?<=[\n{separator}])"((?:[^"]++|"")*+)("?)', text):
        if "\n" not in value[1]:
            continue
        start = text.rfind("\n", 0, value.start())
        is_closed = value[2] and field_end.match(text, value.end())
        if not is_closed or all(map(is_row, text[start + 1 : text.find("\n", value.end())].split("\n"))):
            return text.count("\n", 0, start) - breaks_in_values
        breaks_in_values += value[1].count("\n")
    return None
