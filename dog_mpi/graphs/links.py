"""One rank's share of a mixing matrix. Workers import only this, `layout` and `matching`, which need no SciPy."""

from collections.abc import Callable
from typing import NamedTuple, cast

from dog_mpi.arrays import Array


class EdgeEnds(NamedTuple):
    """The nodes at the ends of the edges that touch a rank, by which their faults are drawn."""

    senders: Array  # For each of the hosted nodes' weights,
    receivers: Array
    own_senders: Array  # and for each edge to a node on another rank,
    far_receivers: Array
    outbox_rows: Array  # with the place in `sent` of the row that serves it.


class Links(NamedTuple):
    """A rank's table has its hosted nodes' rows first, then the rows that it receives, source by source."""

    starts: Array  # The hosted nodes' rows of W in CSR form, whose columns
    slots: Array  # are rows of the table.
    weights: Array
    sources: list[int]
    received_counts: list[int]
    destinations: list[int]
    sent_counts: list[int]
    sent: Array  # Hosted rows to send, destination by destination.
    messages: int  # That the hosted nodes receive when all nodes send.
    ends: EdgeEnds | None = None  # Only where there may be faults, or a rule or an attack needs them.
    of_exchange: Callable[[int], "Links"] | None = None  # Where each exchange has links of its own: finds them,
    most_far: int = 0  # and the most rows that those send, and receive. A later exchange may have more.
    surplus: Array | None = None  # For each hosted node, by how much its row of W sums to more than 1, if any do.

    @property
    def senders(self) -> Array:
        """For each of the hosted nodes' weights. Ask only where there are `ends`."""
        return cast(EdgeEnds, self.ends).senders

    @property
    def most_rows(self) -> tuple[int, int]:
        """The most that the rank sends, and the most that it receives, in an exchange."""
        return (self.most_far,) * 2 if self.of_exchange else (len(self.sent), sum(self.received_counts))
