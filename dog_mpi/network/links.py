"""One rank's share of a mixing matrix. Workers import this, and nothing else of `network`."""

from typing import NamedTuple

from dog_mpi.arrays import Array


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
