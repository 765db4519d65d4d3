"""What every reader of graph files returns."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dog_mpi.arrays import Array, Sparse
from dog_mpi.errors import InputError
from dog_mpi.graphs.balance import Balance
from dog_mpi.graphs.readers.lines import to_number

USE_METROPOLIS = "to use only the edges, set topology.weights=metropolis"
USE_DISCONNECTED = "; for none, use topology.name=disconnected"
UNNAMED = ""  # The title of the numbers that a file gives its edges without a title.


@dataclass
class GraphFile:
    """A graph as its file gives it, before its nodes are numbered."""

    path: str
    names: list[str]
    ends: Array  # (edges, 2): the sender's and the receiver's places in `names`.
    weights: Array | None = None  # Mixing weights, if the file has any and they are wanted.
    directed: bool = False
    declares_nodes: bool = False  # The file lists its nodes, and not only its edges.
    is_ordered: bool = False  # The order of `names` means something, as that of a matrix's rows does.
    notes: list[str] = field(default_factory=list)
    seems_directed: bool = False  # Though each edge was taken both ways.
    labels: list[str] | None = None  # What people call the nodes, where `names` are only their ids.
    doubt: str | None = None  # Why a new run must not take the file in this way. It is among the notes too.
    mixing: tuple[Sparse, Balance] | None = None  # W itself, if the file holds that and it is wanted.
    # Only a physical network asks for the rest. Attributes are by title, with a text for each edge or node.
    attributes: Callable[[], dict[str, list[str]]] = dict
    node_attributes: Callable[[], dict[str, list[str]]] = dict
    shifted_line: int | None = None  # One with a gap between spaces, whose cells may stand under the wrong titles.
    delimiter: str = ""
    caption: str = ""  # The titles and comments above a table,
    corner: str = ""  # and the cell where a matrix's names meet.

    def called(self, node: int) -> str:
        return (self.labels or self.names)[node]

    def take_weights(self, cells: Sequence[str], choice: str | None, lines: Sequence[int] | None = None) -> None:
        """`cells` has a text for each edge, empty where it has no weight. `choice` is topology.weights."""
        given = sum(map(bool, cells))
        if choice == "metropolis" or (choice is None and not given):
            return
        weights = np.array([to_number(cell) for cell in cells])  # None reaches 1,000, so no comma marks thousands.
        wrong = ~((weights >= 0) & (weights < math.inf)) & np.array([bool(cell) for cell in cells], dtype=bool)
        if wrong.any():
            edge = int(wrong.argmax())
            where = self.path if lines is None else f"{self.path}, line {lines[edge]}"
            raise InputError(f"{where}: the weight {cells[edge]!r} is not a number of at least 0; {USE_METROPOLIS}")
        if choice is None and self._are_counts_or_lengths(weights):
            self.leave_weights("its weights are too large to be mixing weights")
        elif given < len(cells):
            raise InputError(f"{self.path}: only {given} of {len(cells)} edges have a weight; {USE_METROPOLIS}")
        else:
            self.weights = weights

    def leave_weights(self, reason: str) -> None:
        self.notes.append(f"{self.path}: {reason}, so its edges have Metropolis weights; see topology.weights")

    def _are_counts_or_lengths(self, weights: Array) -> bool:
        """Most must be 1 or more, so that one mistyped mixing weight is still refused."""
        if 2 * np.count_nonzero(weights >= 1) <= np.count_nonzero(weights > 0):
            return False
        pairs = self.ends[weights > 0]
        senders = np.unique(pairs if self.directed else np.vstack([pairs, pairs[:, ::-1]]), axis=0)[:, 0]
        return bool(np.nanmax(weights) > 1 or np.bincount(senders).max() > 1)


def by_title(edges: Sequence[Mapping[str, object]]) -> dict[str, list[str]]:
    """From each edge's or node's attributes to columns, whose text is empty where it has none."""
    titles = dict.fromkeys(title for edge in edges for title in edge)
    return {title: [str(edge.get(title, "")).strip() for edge in edges] for title in titles}
