"""Matrices in text: finds the square of values under its titles and names, and tells it from a list of edges."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Topology
from dog_mpi.errors import InputError
from dog_mpi.graphs.readers.base import UNNAMED, GraphFile
from dog_mpi.graphs.readers.lines import MOST_TITLES, QUANTITY, Lines, is_missing, is_number, is_quantity, to_number
from dog_mpi.graphs.readers.matrices import graph_of_matrix
from dog_mpi.graphs.readers.titles import row_that_names_ends

TOTALS = ("total", "sum", "average", "avg", "mean", "median", "min", "max")


class Square(NamedTuple):
    cells: list[list[str]]
    top: int  # The place of the matrix's first row in the file, which may be that of the names.
    names: list[str] | None = None
    has_row_names: bool = False
    corner: str = ""


def read_text_matrix(path: str, lines: Lines, topology: Topology, nodes: int | None) -> GraphFile | None:
    """None if the table is a list of edges."""
    square = None if lines.konect_kind else next(_squares(path, lines, topology, nodes), None)
    if square is None:
        if topology.format:
            raise InputError(f"{path} is not a square table of numbers, as topology.format=matrix says")
        return None
    numbers = {cell: _number(cell) for cell in set().union(*square.cells)}
    values = np.array([[numbers[cell] for cell in row] for row in square.cells])
    if not (topology.format or square.has_row_names or _is_matrix(path, square, values)):
        return None
    has_units = any(value and not is_number(cell) for cell, value in numbers.items())
    if has_units and topology.weights == "file":
        raise InputError(f"topology.weights=file is set, but the entries of {path} have units")
    graph = graph_of_matrix(path, values, square.names, topology, may_be_weights=not has_units)
    graph.attributes = lambda: {UNNAMED: [square.cells[row][column] for row, column in graph.ends.tolist()]}
    graph.delimiter, graph.caption, graph.corner = lines.delimiter, lines.above(square.top), square.corner
    return graph


def _number(cell: str) -> float:
    """It is 0, which means no edge, for a missing cell."""
    parts = QUANTITY.fullmatch(cell)
    return to_number(parts[1]) if parts else 0.0


def _is_matrix(path: str, square: Square, values: Array) -> bool:
    """Three weighted edges are a square table too."""
    if len(values) < 2:
        return False
    if (values[:, :2] % 1).any() or not all(is_number(cell) for row in square.cells for cell in row[:2]):
        return True
    if len(values) == 2:
        return False
    if np.array_equal(values, values.T) or np.isin(values, (0, 1)).all():
        return True
    is_hollow = not values.diagonal().any() and len(np.unique(values[:, :2])) > len(values)
    if is_hollow or (len(values) > 3 and square.names is None and not square.top):
        raise InputError(f"{path} may be a matrix or a list of edges; set topology.format to matrix or edges")
    return False


def _squares(path: str, lines: Lines, topology: Topology, nodes: int | None) -> Iterator[Square]:
    """The readings as a matrix, with more and more of the first rows taken for titles."""
    ends_row = None if topology.format else row_that_names_ends(lines)  # It may still be a matrix's corner.
    may_be_named, lists_edges = topology.header is not False, ends_row is not None
    for top, first in enumerate(lines.rows[: 1 + (MOST_TITLES if ends_row is None else ends_row)]):
        rows = lines.rows[top:]
        if may_be_named and (square := _with_names(path, lines, top, nodes)):
            yield square
        if may_be_named and not (lists_edges or lines.is_apart(top)) and (square := _with_column_names(rows, top)):
            yield square
        if not lists_edges and (square := _without_names(rows, top) or _with_row_names(rows, top)):
            yield square
        has_values = all(map(_is_entry, first[1:])) and any(map(is_quantity, first[1:]))
        if is_quantity(first[0]) or (has_values and len(first) >= len(rows[-1])):  # It is no title.
            return


def _is_entry(cell: str) -> bool:
    return is_quantity(cell) or is_missing(cell)


def _cut(row: list[str], size: int) -> list[str]:
    """Without the empty cells that a spreadsheet adds after so many."""
    return row if any(row[size:]) else row[:size]


def _is_square(rows: list[list[str]], is_hollow: bool = False) -> bool:
    """Gaps need an empty diagonal, since a triangle whose blank row is lost would pass for a smaller matrix."""
    if not all(len(row) == len(rows) and all(map(_is_entry, row)) for row in rows):
        return False
    is_hollow = is_hollow or not all(all(map(is_number, row)) for row in rows)
    return not (is_hollow and any(_number(row[place]) for place, row in enumerate(rows)))


def _without_names(rows: list[list[str]], top: int) -> Square | None:
    size = len(rows)
    is_square = len(_cut(rows[0], size)) == size and _is_square(cells := [_cut(row, size) for row in rows])
    return Square(cells, top) if is_square else None


def _with_column_names(rows: list[list[str]], top: int) -> Square | None:
    names, size = _cut(rows[0], len(rows) - 1), len(rows) - 1
    are_names = all(name and not is_quantity(name) for name in names) or names == list(map(str, range(len(names))))
    square = are_names and len(set(names)) == len(names) == size > 0 and _without_names(rows[1:], top)
    return square._replace(names=names) if square else None


def _with_row_names(rows: list[list[str]], top: int) -> Square | None:
    if not 2 < len(rows) == len(_cut(rows[0], len(rows) + 1)) - 1:
        return None
    names, cells = [row[0] for row in rows], [_cut(row[1:], len(rows)) for row in rows]
    is_named = len(set(names)) == len(names) and not any(map(_is_entry, names))
    return Square(cells, top, names, True) if is_named and _is_square(cells, is_hollow=True) else None


def _with_names(path: str, lines: Lines, top: int, nodes: int | None) -> Square | None:
    """Names above the columns and before the rows. Published tables differ in their order, or lack some on one side."""
    header = lines.rows[top]
    if not 0 < len(lines.rows) - top - 1 <= 2 * len(header):
        return None
    body = lines.rows[top + 1 :]
    labels, width = [row[0] for row in body], max(len(_cut(row, len(header))) for row in body)
    key = str.casefold if len({label.casefold() for label in labels}) == len(labels) else str
    has_corner = len(header) >= width and key(header[0]) not in map(key, labels)
    columns = list(filter(None, header[has_corner:]))
    names = {key(name): name for name in [*columns, *labels][::-1]}
    shared = {*map(key, columns)} & {*map(key, labels)}
    if 2 * len(shared) <= len(names) or len(names) + len(shared) < len(columns) + len(labels) or not all(labels):
        return None
    if 2 * sum(all(map(_is_entry, row[1:2])) for row in body) <= len(body):  # These are the receivers of edges.
        return None
    if labels != columns and any(map(is_quantity, columns)) and not all(map(is_quantity, columns)):
        return None
    if all(map(_is_entry, header)) and not _are_numbered(header, body, labels == columns, nodes):
        return None
    for label, column in zip(labels, columns, strict=False):
        if shared.isdisjoint((key(label), key(column))):
            raise InputError(f"{path}: the matrix has the row {label!r} for the column {column!r}; give them one name")
    if totals := [name for folded, name in names.items() if folded not in shared and name.casefold() in TOTALS]:
        raise InputError(f"{path}: {totals[0]!r} sums the matrix up, and is no node; remove it")
    places = {name: place for place, name in enumerate(dict.fromkeys(map(key, [*columns, *labels])))}
    in_order, cells = [places[key(column)] for column in columns], [[""] * len(places) for _ in places]
    for (label, *entries), number in zip(body, lines.numbers[top + 1 :], strict=True):
        own, entries = places[key(label)], _cut(entries, len(columns))
        _check_entries(f"{path}, line {number}", entries, len(columns), own)
        for place, entry in zip(in_order, entries, strict=False):
            cells[own][place] = entry
    return Square(cells, top, [names[name] for name in places], True, header[0] * has_corner)


def _are_numbered(header: list[str], body: list[list[str]], match: bool, nodes: int | None) -> bool:
    """Whether a first row and column of numbers are names. Those of any symmetric matrix match too."""
    if not match or is_quantity(header[0]):
        return match and len(_cut(header, len(body))) == len(body) < len(body[0])
    if not all(is_missing(cell) for place, row in enumerate(body) for cell in row[place + 1 : place + 2]):
        return True
    count_up = any([row[0] for row in body] == [str(first + place) for place in range(len(body))] for first in (0, 1))
    return nodes == len(body) or (count_up and nodes != len(body) + 1)


def _check_entries(where: str, entries: list[str], columns: int, diagonal: int) -> None:
    """A row may end at the diagonal, as in a triangle."""
    if len(entries) > columns or len(entries) not in (columns, diagonal, diagonal + 1):
        raise InputError(
            f"{where}: the matrix has {columns} columns, and this row has {len(entries)} cells after its name; "
            "separate the cells by commas or tabs, and keep the empty ones"
        )
    if wrong := [entry for entry in entries if not _is_entry(entry)]:
        raise InputError(f"{where}: the matrix has {wrong[0]!r}, which is no number; mend it, or leave the cell empty")
