"""The count of bytes and messages handed to MPI, by purpose and pair of ranks.

Each rank counts what it sends to its neighbours, and keeps those counts, so that no rank holds all pairs. Rank 0 roots
every other operation, and counts those. A rooted collective counts as one message between each rank and rank 0,
whichever route the library takes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from dog_mpi.arrays import Array

# Checkpoints hold a purpose as its place in this list, so a new one goes at the end.
Purpose = Literal["models", "headers", "reports", "evaluation", "setup", "simulation"]
PURPOSES: tuple[Purpose, ...] = get_args(Purpose)

# Entries are the rows of an array of integers, with these columns. The first four tell an entry from all others.
SENDER, PURPOSE, RECEIVER, WITHIN_HOST, BYTES, MESSAGES = range(6)
NO_ENTRIES = np.empty((0, 6), dtype=np.int64)


class Sent(NamedTuple):
    """From the rank that holds this record."""

    purpose: Purpose
    receiver: int
    bytes: int
    messages: int


class Ledger:
    """One rank's part of it. `hosts` is a number for each rank, which those on one host share."""

    def __init__(self, ranks: int) -> None:
        self.purpose: Purpose = "setup"  # Of whatever is sent now.
        self.rooted_bytes = Counter[str]()  # For each purpose, with those before a resume.
        self._others = ranks - 1
        # The bytes and messages between rank 0 and each other rank. The bytes are one number while all are equal.
        self._rooted: dict[tuple[Purpose, bool], list[Any]] = defaultdict(lambda: [0, 0])
        self._pairs: list[tuple[int, Sent]] = []

    def count_rooted(self, size: int | Array, *, inward: bool) -> None:
        """One message of `size` bytes, or of each rank's own size, between rank 0 and each other rank."""
        counts = self._rooted[self.purpose, inward]
        counts[:] = counts[0] + size, counts[1] + 1
        self.rooted_bytes[self.purpose] += int(size.sum() if isinstance(size, np.ndarray) else size * self._others)

    def count_pair(self, sender: int, receiver: int, size: int, messages: int = 1) -> None:
        """The sender calls it or, if there are no more such pairs than a few for each rank, rank 0."""
        self._pairs.append((sender, Sent(self.purpose, receiver, size, messages)))

    def bytes_for(self, purpose: Purpose) -> int:
        """On rank 0: those of the rooted collectives so far."""
        return self.rooted_bytes[purpose]

    def entries(self, rank: int, hosts: Array, on_channels: Iterable[Sent]) -> Array:
        """What this rank has counted in this job, given what its channels have sent."""
        pairs = [*self._pairs, *((rank, sent) for sent in on_channels)]
        rows = [(sender, PURPOSES.index(one.purpose), one.receiver, 0, *one[2:]) for sender, one in pairs]
        entries = np.vstack(
            [np.array(rows or NO_ENTRIES, dtype=np.int64), *(self._rooted_entries() if rank == 0 else [])]
        )
        entries[:, WITHIN_HOST] = hosts[entries[:, SENDER]] == hosts[entries[:, RECEIVER]]
        return entries

    def _rooted_entries(self) -> Iterable[Array]:
        for (purpose, inward), (size, messages) in self._rooted.items():
            entries = np.zeros((self._others, 6), dtype=np.int64)
            entries[:, SENDER if inward else RECEIVER] = np.arange(1, self._others + 1)
            entries[:, PURPOSE], entries[:, BYTES], entries[:, MESSAGES] = PURPOSES.index(purpose), size, messages
            yield entries


def merged(*parts: Array) -> Array:
    """The entries in order, with those of one purpose and pair added up, and without those of no message."""
    entries = np.vstack(parts)
    entries = entries[entries[:, MESSAGES] > 0]
    entries = entries[np.lexsort(entries[:, :BYTES].T[::-1])]
    firsts = np.flatnonzero(np.diff(entries[:, :BYTES], axis=0, prepend=-1).any(axis=1))
    return np.hstack([entries[firsts, :BYTES], np.add.reduceat(entries[:, BYTES:], firsts)])


def totals(entries: Array) -> Array:
    """The bytes and messages of each purpose, between hosts and within them: (purposes, 2, 2)."""
    sums = np.zeros((len(PURPOSES), 2, 2), dtype=np.int64)
    np.add.at(sums, (entries[:, PURPOSE], entries[:, WITHIN_HOST]), entries[:, BYTES:])
    return sums


def keepers(entries: Array, ranks: int) -> Array:
    """The rank that keeps each entry. It is the sender, unless that was a rank of an earlier, larger job."""
    return entries[:, SENDER] % ranks
