"""The rows of an exchange in which not every row need travel."""

from itertools import accumulate, pairwise

import numpy as np

from dog_mpi.arrays import Array, widened
from dog_mpi.kernels.definitions.codecs import Codec
from dog_mpi.kernels.definitions.mixing import MixingRows


def are_far(values: Array, others: Array, squared_limit: float) -> Array:
    """For each row, whether its squared distance from that of `others` is above the limit."""
    differences = widened(values) - others
    return np.einsum("nj,nj->n", differences, differences) > squared_limit


class Parcel:
    """The encoded rows of one exchange on one rank, and flags for those that take part. At first all do.

    The rows that travel stand at the start of the outbox and the inbox, rank by rank.
    """

    def __init__(self, links: MixingRows, codec: Codec) -> None:
        hosted, (sent, received) = len(links.starts) - 1, links.most_rows
        self.links, self._codec = links, codec  # Other links may take their place, if they fit the buffers.
        self.encoded, self.outbox, self.inbox = (
            np.zeros((rows, codec.row_bytes), dtype=np.uint8) for rows in (hosted, sent, received)
        )
        self.present = np.ones(hosted + received, dtype=bool)  # For each row of the rank's table.
        self.senders, self.arriving = self.present[:hosted], self.present[hosted:]
        self.leaving = np.ones(sent, dtype=bool)  # For each row of `links.sent`.

    def choose(self, senders: Array | None) -> None:
        """Only the flagged hosted nodes send, or else all."""
        self.senders[:] = True if senders is None else senders
        self.leaving[: len(self.links.sent)] = self.senders[self.links.sent]

    def is_empty(self) -> bool:
        return not self.present.any()

    def pack(self) -> tuple[int, ...]:
        """Fill the outbox from `encoded`. Returns how many rows leave for each destination."""
        chosen = self.links.sent[self.leaving[: len(self.links.sent)]]
        self.outbox[: len(chosen)] = self.encoded[chosen]
        return _flagged_in_each(self.leaving, self.links.sent_counts)

    def expected(self) -> tuple[int, ...]:
        """How many rows arrive from each source."""
        return _flagged_in_each(self.arriving, self.links.received_counts)

    def messages(self, readers: Array) -> int:
        """That the hosted nodes get, if so many of them read each row of the table."""
        return int(readers @ self.present)

    def unpack_own(self, out: Array, encoded: Array) -> None:
        """Set the senders' rows of `out`. Both arrays have a row for each hosted node."""
        self._codec.decode(encoded, decoded := np.empty_like(out))
        out[self.senders] = decoded[self.senders]

    def unpack_inbox(self, out: Array) -> None:
        """Set the arriving rows of `out`, which is as long as the inbox."""
        self._codec.decode(self.inbox, decoded := np.empty_like(out))
        out[self.arriving] = decoded[: self.arriving.sum()]


def _flagged_in_each(flags: Array, lengths: list[int]) -> tuple[int, ...]:
    return tuple(int(flags[first:end].sum()) for first, end in pairwise(accumulate(lengths, initial=0)))
