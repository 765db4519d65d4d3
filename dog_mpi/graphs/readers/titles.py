"""What stands above the edges of a list: its titles and its header, and which columns that names as the ends."""

import re
from collections.abc import Mapping, Sequence

from dog_mpi.errors import listing
from dog_mpi.graphs.readers.lines import MOST_TITLES, Lines, is_missing, is_number, is_quantity
from dog_mpi.support.delimited import TELLING_LINES, is_title, usual_length

PLAIN_ENDS = (("source", "target"), ("from", "to"), ("src", "dst"), ("node1", "node2"), ("sender", "receiver"))
# The words that mark a column as the sender's, with 0, or as the receiver's, with 1.
DIRECTIONS = {
    **dict.fromkeys(("source", "src", "from", "origin", "sender", "sending"), 0),
    **dict.fromkeys(("target", "destination", "dest", "dst", "to", "receiver", "receiving"), 1),
}
ORDINALS = {"1": 0, "a": 0, "2": 1, "b": 1}
TIME_TITLE = re.compile(r"date|time|\bday\b")
ROW_NUMBER_TITLE = re.compile(r"|id|index|edge(.?id)?|unnamed: 0")


def spaced(title: str) -> str:
    """With a space between the words of AvgLatency, but none in a unit such as MiB or kB."""
    return re.sub(r"(?<=[A-Za-z][a-z]{2})(?=[A-Z])|(?<=\b[Tt]o)(?=[A-Z])", " ", title)


def _plain_ends(row: list[str]) -> tuple[int, int] | None:
    """The places of titles such as `source` and `target`."""
    titles = [cell.casefold() for cell in row]
    pairs = ((titles.index(one), titles.index(other)) for one, other in PLAIN_ENDS if {one, other} <= {*titles})
    return next(pairs, None)


def _paired_titles(row: list[str], marks: Mapping[str, int]) -> list[tuple[int, int]]:
    """The places of titles that differ only in a mark of their end, as src_region and dst_region do."""
    sides: tuple[dict[str, int], dict[str, int]] = {}, {}
    for place, title in enumerate(row):
        words = re.findall(r"[^\W\d_]+|\d+", spaced(title).casefold())
        if len(own := [word for word in words if word in marks]) == 1:
            sides[marks[own[0]]].setdefault(" ".join(word for word in words if word not in own), place)
    return [(place, sides[1][rest]) for rest, place in sides[0].items() if rest in sides[1]]


def count_header_rows(
    path: str, lines: Lines, stated: bool | None, nodes: int | None, notes: list[str]
) -> tuple[int, bool]:
    """How many rows stand above the edges, and whether the last of them names the columns."""
    if stated is not False and (place := row_that_names_ends(lines)) is not None:
        return place + 1, True
    if titles := _count_titles(lines):
        notes.append(f"{path}: line {lines.numbers[0]} ({listing(filter(None, lines.rows[0]))}) was taken for a title")
    below = lines._replace(rows=lines.rows[titles:], numbers=lines.numbers[titles:])
    count = _count_other_header_rows(path, below, nodes, notes) if stated is None else int(stated)
    return titles + count, count > 0


def row_that_names_ends(lines: Lines) -> int | None:
    rows, titles = lines.rows, _count_titles(lines)
    for place, row in enumerate(rows[:MOST_TITLES]):
        if row[1:] and all(map(is_number, row[:2])):  # The edges have begun.
            break
        ends = _plain_ends(row) or (_ends_by_direction(row, rows[place + 1 :]) if place <= titles else None)
        is_spaced = lines.delimiter == " " or lines.is_apart(place)
        # Such as "Times from Oslo to Bern".
        is_sentence = ends and is_spaced and row[ends[0]].casefold() == "from" and abs(ends[0] - ends[1]) > 1
        if ends and not is_sentence:
            return place
    return None


def _ends_by_direction(row: list[str], below: list[list[str]]) -> tuple[int, int] | None:
    """Nodes too may be called source_1 and dest_1, but titles have no digits and do not come again among the edges."""
    pairs = _paired_titles(row, DIRECTIONS)
    titles = {row[place] for pair in pairs for place in pair}
    are_words = pairs and below and not (re.search(r"\d", "".join(titles)) or any(map(is_quantity, row)))
    return pairs[0] if are_words and all(other == row or titles.isdisjoint(other) for other in below) else None


def _count_titles(lines: Lines) -> int:
    """The rows at the top that neither fit the table nor name any of its nodes."""
    rows = lines.rows
    columns, count = usual_length(rows[:TELLING_LINES]), 0
    while count < min(MOST_TITLES, len(rows) - 1):
        row, below = rows[count], rows[count + 1 :]
        is_unlike = lines.is_apart(count) or is_title(row, columns, is_number)
        if (place := _column_of_values(below)) is not None and not _has_value(row, place):
            is_too_wide = sum(map(bool, row)) + any(map(is_number, row)) > max(map(len, below)) + 1
            is_unlike |= is_too_wide or not _has_word(row, place) or _has_word(below[0], place)
        words = {cell for cell in row[:2] if cell and not is_number(cell)}
        if not (is_unlike and words) or is_number(row[0]) or not words.isdisjoint(_names(below, (0, 1))):
            break
        count += 1
    return count


def _column_of_values(rows: list[list[str]]) -> int | None:
    """The first after the two ends in which most of the first rows have a number."""
    first = rows[:TELLING_LINES]
    places = range(2, max(map(len, first)))
    return next((place for place in places if 2 * sum(_has_value(row, place) for row in first) > len(first)), None)


def _has_value(row: list[str], place: int) -> bool:
    return place < len(row) and is_quantity(row[place])


def _has_word(row: list[str], place: int) -> bool:
    return place < len(row) and not (is_quantity(row[place]) or is_missing(row[place]))


def _count_other_header_rows(path: str, lines: Lines, nodes: int | None, notes: list[str]) -> int:
    """For a header with titles of its own, which only the rows below it can show to be one."""
    rows = lines.rows
    words = next((place for place, row in enumerate(rows) if any(map(is_number, row[:2]))), len(rows))
    if 0 < words <= min(MOST_TITLES, len(rows) - 1) and all(
        is_number(cell) for row in rows[words:] for cell in row[:2]
    ):
        return words
    first, *others = rows
    if not others or words == 0:
        return 0
    if (place := _column_of_values(others)) is not None and [row for row in rows if _has_word(row, place)] == [first]:
        return 1
    # The nodes have names. A header would then be an edge apart from a graph whose other edges meet.
    if any(len(row) < 2 for row in rows) or _has_value(first, 2):
        return 0
    names, pairs = {cell.casefold() for row in others for cell in row[:2]}, {frozenset(row[:2]) for row in others}
    if len(names) >= 2 * len(pairs) or {cell.casefold() for cell in first[:2]} & names or nodes == len(names) + 2:
        return 0
    notes.append(f"{path}: line {lines.numbers[0]} ({listing(first)}) was taken for a header; see topology.header")
    return 1


def settle_ends(
    path: str, header: list[str], rows: list[list[str]], nodes: int | None
) -> tuple[tuple[int, int], str | None]:
    """The places of the sender and the receiver, with a doubt if only the first two columns give so many `nodes`."""
    if plain := _plain_ends(header):
        return plain, None
    first_two = first_two_columns(header, rows[0])
    ends = _choose_ends(header, rows, first_two)
    if len(_names(rows, first_two)) == nodes != (count := len(_names(rows, ends))):
        titles = " and ".join(header[place] for place in ends)
        doubt = f"{path} has {count} nodes in its columns {titles}, and the run has {nodes}; set nodes={count}"
        return first_two, doubt
    return ends, None


def first_two_columns(header: list[str], first_row: list[str]) -> tuple[int, int]:
    """After any that numbers the rows."""
    start = int(len(first_row) > 2 and bool(ROW_NUMBER_TITLE.fullmatch(header[0].casefold())))
    return start, start + 1


def _choose_ends(header: list[str], rows: list[list[str]], first_two: tuple[int, int]) -> tuple[int, int]:
    """Paired titles may also be those of the ends' coordinates, ports or providers."""
    pairs = _paired_titles(header, DIRECTIONS) or _paired_titles(header, ORDINALS)
    pairs = [pair for pair in pairs if first_two[0] in pair or not all(map(is_number, _names(rows, pair)))]
    senders, receivers = (_names(rows, [place]) for place in first_two)
    if not pairs and not senders & receivers and first_two[1] + 1 < len(header):
        thirds, title = _names(rows, [first_two[1] + 1]), header[first_two[0]].casefold()
        if not any(map(is_quantity, thirds)) and (receivers & thirds or TIME_TITLE.search(title)):
            return first_two[1], first_two[1] + 1  # The first column is of dates, say.
    if not pairs or (senders & receivers and not any(first_two[0] in pair for pair in pairs)):
        return first_two
    return max(pairs, key=lambda pair: len(_names(rows, pair)))


def _names(rows: list[list[str]], places: Sequence[int]) -> set[str]:
    return {row[place] for row in rows for place in places if place < len(row)}
