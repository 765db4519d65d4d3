"""What a route needs to know of the liars."""

from collections.abc import Callable
from typing import Protocol

from dog_mpi.arrays import Array
from dog_mpi.graphs.links import Links
from dog_mpi.kernels.definitions.rules import Heard


class Lie(Protocol):
    """Each channel has its own, and so have the means over all nodes."""

    is_aimed: bool  # Whether each receiver gets another row.
    replaces_sent: bool  # Whether `as_sent` may change a row, on any rank.

    def as_sent(self, rows: Array) -> Array:
        """The hosted nodes' rows, with the liars' replaced. `rows` stays as it is."""

    def as_heard(self, heard: Heard, graph: int, links: Links, coded: Callable[[Array], Array] | None) -> Heard:
        """With the rows that the liars aim at each honest node. `coded` takes hosted rows through the codec."""
