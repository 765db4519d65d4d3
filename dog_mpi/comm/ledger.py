"""The count of bytes and messages handed to MPI, by purpose and pair of ranks.

Channels count what they send, and rank 0 gathers those counts. It roots every other operation, and counts those.
A rooted collective counts as one message between each rank and rank 0, whichever route the library takes.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

import numpy as np

from dog_mpi.arrays import Array

Purpose = Literal["models", "headers", "reports", "evaluation", "setup", "simulation"]
PURPOSES: tuple[Purpose, ...] = get_args(Purpose)


class Sent(NamedTuple):
    """From the rank that holds this record."""

    purpose: Purpose
    receiver: int
    bytes: int
    messages: int


class Entry(NamedTuple):
    purpose: Purpose
    sender: int
    receiver: int
    within_host: bool
    bytes: int
    messages: int


class Ledger:
    def __init__(self, ranks: int) -> None:
        self.purpose: Purpose = "setup"  # Of whatever is sent now.
        # Bytes and messages of each rank but 0, to it or from it.
        self._rooted: dict[tuple[Purpose, bool], Array] = defaultdict(lambda: np.zeros((2, ranks - 1), dtype=np.int64))
        self._pairs: dict[tuple[Purpose, int, int], Array] = defaultdict(lambda: np.zeros(2, dtype=np.int64))
        self.earlier: list[Entry] = []  # From before a checkpoint.

    def count_rooted(self, size: int | Array, *, inward: bool) -> None:
        """One message of `size` bytes, or of each rank's own size, between rank 0 and each other rank."""
        sizes, messages = self._rooted[self.purpose, inward]
        sizes += size
        messages += 1

    def count_pair(self, sender: int, receiver: int, size: int, messages: int = 1) -> None:
        self._pairs[self.purpose, sender, receiver] += size, messages

    def bytes_for(self, purpose: Purpose) -> int:
        """So far, without the pairs counted singly."""
        rooted = sum(int(counts[0].sum()) for (own, _), counts in self._rooted.items() if own == purpose)
        return rooted + sum(entry.bytes for entry in self.earlier if entry.purpose == purpose)

    def entries(self, hosts: list[str], gossip: Iterable[list[Sent]]) -> list[Entry]:
        """The whole ledger, given what each rank's channels have sent."""
        rows: list[tuple] = [(sent.purpose, rank, *sent[1:]) for rank, own in enumerate(gossip) for sent in own]
        rows += [(*pair, *counts.tolist()) for pair, counts in self._pairs.items()]
        for (purpose, inward), counts in self._rooted.items():
            for rank, amounts in enumerate(counts.T.tolist(), 1):
                rows.append((purpose, *((rank, 0) if inward else (0, rank)), *amounts))
        totals: dict[tuple, Array] = defaultdict(lambda: np.zeros(2, dtype=np.int64))
        for purpose, sender, receiver, *amounts in rows:
            totals[purpose, sender, receiver, hosts[sender] == hosts[receiver]] += amounts
        for entry in self.earlier:
            totals[entry[:4]] += entry[4:]
        return [Entry(*key, *amounts.tolist()) for key, amounts in sorted(totals.items()) if amounts[1]]
