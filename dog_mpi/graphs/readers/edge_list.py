"""Edge lists: a sender, a receiver and perhaps more on each line.

networkx's reader is not used, since it takes a header for an edge and fails on its own output under NumPy 2.
"""

import re
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Topology
from dog_mpi.errors import InputError, listing
from dog_mpi.graphs.readers.base import UNNAMED, USE_DISCONNECTED, GraphFile, by_title
from dog_mpi.graphs.readers.lines import Lines, is_missing, is_number, is_quantity, to_number
from dog_mpi.graphs.readers.titles import ROW_NUMBER_TITLE, count_header_rows, first_two_columns, settle_ends

WEIGHT_TITLE = re.compile(r"w|wt|w_?ij|.*weights?")


class EdgeColumns(NamedTuple):
    """The places of a line's cells."""

    sender: int = 0
    receiver: int = 1
    weight: int | None = 2
    unused: tuple[str, ...] = ()  # The titles of other columns of numbers.


def read_edge_list(path: str, lines: Lines, topology: Topology, nodes: int | None) -> GraphFile:
    notes: list[str] = []
    start, has_header = count_header_rows(path, lines, topology.header, nodes, notes)
    header, rows, numbers = lines.rows[start - 1] if has_header else None, lines.rows[start:], lines.numbers[start:]
    if header and header in rows:  # Files that were joined repeat it.
        numbers = [number for number, row in zip(numbers, rows, strict=True) if row != header]
        rows = [row for row in rows if row != header]
    if not rows:
        raise InputError(f"the graph {path} has no edges{USE_DISCONNECTED}")
    if header:
        ends, doubt = settle_ends(path, header, rows, nodes)
        columns = _choose_columns(header, rows[0], ends, topology.weights)
        notes += filter(None, [doubt])
    else:
        columns, doubt = EdgeColumns(), None
        rows = [row if all(row) else list(filter(None, row)) for row in rows]
    if topology.format is None and lines.delimiter == " ":
        _refuse_matrix_with_gaps(path, rows, [lines.texts[number - 1] for number in numbers], nodes)
    _check_rows(path, rows, numbers, columns, has_header)
    if header is None and topology.format is None:
        _refuse_adjacency_list(path, rows)
    if topology.format is None and columns.sender == 0 and not lines.konect_kind:
        _refuse_faulty_matrix(path, rows)

    pairs = [(row[columns.sender], row[columns.receiver]) for row in rows]
    if lines.konect_kind == "bip":  # Each side counts its nodes from 1.
        pairs = [(f"left {sender}", f"right {receiver}") for sender, receiver in pairs]
    if lines.konect_kind == "sym" and topology.directed:
        raise InputError(f"topology.directed is set, but {path} declares its edges undirected")
    says_directed = lines.konect_kind == "asym" or lines.texts[0].startswith("# Directed graph")  # As SNAP does.
    if seems_directed := says_directed and not topology.directed:
        notes.append(f"{path} calls itself directed, but each edge was taken both ways; see topology.directed")
    graph = GraphFile(path, *_index(pairs), directed=topology.directed, notes=notes, seems_directed=seems_directed)
    graph.doubt, graph.delimiter, graph.caption = doubt, lines.delimiter, lines.above(start - has_header)
    if header and lines.delimiter == " ":
        short = (number for row, number in zip(rows, numbers, strict=True) if 2 < len(row) < len(header))
        graph.shifted_line = next((number for number in short if "  " in lines.texts[number - 1].strip()), None)
    graph.attributes = lambda: by_title(
        [
            lines.attributes(number) or _other_cells(row, header, columns)
            for row, number in zip(rows, numbers, strict=True)
        ]
    )

    cells = [row[columns.weight] if columns.weight is not None and columns.weight < len(row) else "" for row in rows]
    cells = ["" if is_missing(cell) else cell for cell in cells]
    is_wide = header is None and len(rows[0]) > 3
    if topology.weights is None and any(cells) and (lines.konect_kind or is_wide):
        graph.leave_weights("the columns after the first two were not used")
    elif topology.weights is None and columns.weight is None and columns.unused:
        graph.leave_weights(f"no column is named weight (it has {listing(columns.unused)})")
    else:
        graph.take_weights(cells, topology.weights, numbers)
    return graph


def _other_cells(row: list[str], header: list[str] | None, columns: EdgeColumns) -> dict[str, str]:
    """By title, the cells that are neither a node nor the row's number. A third and last cell needs no title."""
    titles, ends = dict(enumerate(header or [])), (columns.sender, columns.receiver)
    return {
        titles.get(place) or (UNNAMED if len(row) == 3 else f"column {place + 1}"): cell
        for place, cell in enumerate(row)
        if place not in ends and not (place == 0 and ROW_NUMBER_TITLE.fullmatch(titles.get(place, "-").casefold()))
    }


def _index(pairs: list[tuple[str, str]]) -> tuple[list[str], Array]:
    """The distinct names, and each edge's places among them."""
    places: dict[str, int] = {}
    ends = np.array([places.setdefault(cell, len(places)) for pair in pairs for cell in pair]).reshape(-1, 2)
    return [_plain_name(cell) for cell in places], ends


def _plain_name(cell: str) -> str:
    """NumPy and spreadsheets write node 3 as 3.0 or 3.000e+00."""
    is_whole = re.fullmatch(r"\d+\.\d*(e\+\d\d)?", cell, re.IGNORECASE) and float(cell).is_integer()
    return str(int(float(cell))) if is_whole else cell


def _choose_columns(header: list[str], first_row: list[str], ends: tuple[int, int], choice: str | None) -> EdgeColumns:
    titles, start = [cell.casefold() for cell in header], first_two_columns(header, first_row)[0]
    others = [place for place in range(start, len(titles)) if place not in ends]
    numeric = [place for place in others if place < len(first_row) and is_number(first_row[place])]
    weights = sorted((at for at in others if WEIGHT_TITLE.fullmatch(titles[at])), key=lambda at: titles[at] != "weight")
    if not weights and choice == "file" and len(numeric) == 1:
        weights = numeric
    if not weights and len(titles) < len(first_row) == 3:
        weights = [2]
    return EdgeColumns(*ends, weights[0] if weights else None, tuple(header[place] for place in numeric))


def _check_rows(path: str, rows: list[list[str]], numbers: list[int], columns: EdgeColumns, has_header: bool) -> None:
    other_formats = "for an adjacency list or a matrix, set topology.format"
    last, width = max(columns.sender, columns.receiver), len(rows[0])
    for row, number in zip(rows, numbers, strict=True):
        is_short = len(row) <= last or not (row[columns.sender] and row[columns.receiver])
        is_uneven = not has_header and len(row) != width and max(len(row), width) > 3
        has_words = not has_header and len(row) > 3 and not is_number(row[2])
        if is_short or is_uneven or has_words:
            raise InputError(
                f"{path}, line {number}: expected two nodes and perhaps a weight, not {listing(row)}; {other_formats}"
            )


def _refuse_matrix_with_gaps(path: str, rows: list[list[str]], texts: list[str], nodes: int | None) -> None:
    """Spaces cannot show where a matrix has an empty cell, so its first values would pass for two nodes."""
    if len(rows) != nodes or max(map(len, rows)) < nodes / 2 or not any("  " in f" {text}" for text in texts):
        return
    ends = {cell for row in rows for cell in row[:2]}
    if all(map(is_quantity, ends)) and (len(ends) > nodes or min(map(len, rows)) < 2 or not all(map(is_number, ends))):
        raise InputError(f"{path} looks like a matrix with empty cells, which spaces cannot show; use commas or tabs")


def _refuse_faulty_matrix(path: str, rows: list[list[str]]) -> None:
    """A matrix with a title, a gap or a word in it is not square, and its first columns would pass for two nodes."""
    starts = (cell for row in rows for cell in row[:2] if is_number(cell))
    if min(len(rows), len(rows[-1])) < 3 or not all(0 <= to_number(cell) <= 1 for cell in starts):
        return
    are_two_nodes = len(rows) <= 4 and len(rows[-1]) == 3 and {cell for row in rows for cell in row[:2]} <= {"0", "1"}
    if is_number(rows[-1][0]) and not (are_two_nodes and any(row[2:] not in (["0"], ["1"]) for row in rows)):
        raise InputError(f"{path} looks like a matrix, but is not a square of numbers; mend it, or set topology.format")


def _refuse_adjacency_list(path: str, rows: list[list[str]]) -> None:
    """That of a regular graph has rows of one length, as a list of weighted edges has."""
    if 2 < len(rows[0]) < len(rows) == len({row[0] for row in rows}):
        links = {(row[0], cell) for row in rows for cell in row[1:]}
        if all((second, first) in links for first, second in links):
            raise InputError(f"{path} may list each node's neighbours; set topology.format to adjacency-list or edges")
