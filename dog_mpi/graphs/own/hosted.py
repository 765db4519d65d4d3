"""One rank's links in the graphs of the user's function. Every rank calls the function, and they compare."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.errors import ContractError, InputError
from dog_mpi.graphs.balance import Balance, refined
from dog_mpi.graphs.links import EdgeEnds, Links
from dog_mpi.graphs.own.function import ADVICE, GraphFunction, checksum
from dog_mpi.graphs.own.objects import as_matrix
from dog_mpi.kernels.definitions.mixing import Weights
from dog_mpi.kernels.definitions.rules import edge_owners
from dog_mpi.support.memory import keep_freed_memory

KEPT_BATCHES = 8  # Each channel is at its own place in the sequence.
MESSAGE_BYTES = 2000
REPEATED_EVERY = 64  # The function is called twice for one in so many graphs.


class HostedFunction:
    """All ranks must ask for the same exchanges in the same order, as channels do.

    Ranks with different graphs would wait for each other for ever. So they make a batch of graphs ahead, and meet once
    to compare their checksums. A graph that fails on all of them is no error until it is needed.
    """

    def __init__(
        self,
        function: GraphFunction,
        refusals: dict[Balance, str],
        batch: int,
        needs_ends: bool,
        owners: Array,
        rank: int,
        take_largest: Callable[[Array], None] | None,
    ) -> None:
        """`take_largest` replaces numbers by their maxima over the ranks. A lone rank has none."""
        self._function, self._refusals, self._take_largest = function, refusals, take_largest
        self._owners, self._rank, self._nodes = owners.astype(np.int64), rank, np.flatnonzero(owners == rank)
        self._needs_ends, self._length = needs_ends, batch if take_largest else 1
        self._batch = lru_cache(KEPT_BATCHES)(self._make_batch)
        keep_freed_memory()

    def links(self, exchange: int) -> Links:
        number, place = divmod(exchange, self._length)
        if isinstance(found := self._batch(number)[place], InputError):
            raise found
        return found

    def _make_batch(self, number: int) -> list[Links | InputError]:
        first, batch = number * self._length, list[Links | InputError]()
        facts = np.zeros((self._length, 3), dtype=np.int64)  # A checksum, its negative, and the rows between ranks.
        for place in range(self._length):
            try:
                found, links = self._made(first + place)
            except InputError as error:
                batch.append(error)
                continue
            batch.append(links)
            if self._take_largest:
                facts[place] = (own := checksum(found)), -own, max(len(links.sent), sum(links.received_counts))
        if not self._take_largest:
            return batch
        self._take_largest(facts)
        if len(differing := np.flatnonzero(facts[:, 0] + facts[:, 1])):
            about = self._function.about(first + int(differing[0]))
            failure = self._failure_of_any_rank(batch[differing[0]], self._take_largest)
            raise ContractError(failure or f"{about}, differs between the ranks; {ADVICE}")
        most = int(facts[:, 2].max())  # The same on all ranks, so that they make larger buffers together.
        return [one if isinstance(one, InputError) else one._replace(most_far=most) for one in batch]

    def _failure_of_any_rank(self, own: Links | InputError, take_largest: Callable[[Array], None]) -> str:
        """Whichever rank ends the job can then say why. It is empty if the function failed on none."""
        take_largest(last := np.array([self._rank if isinstance(own, InputError) else -1]))
        text = f"{own} (on rank {self._rank})".encode() if last[0] == self._rank else b""
        take_largest(shared := np.frombuffer(text[:MESSAGE_BYTES].ljust(MESSAGE_BYTES, b"\0"), np.uint8).copy())
        return shared.tobytes().rstrip(b"\0").decode(errors="ignore")

    def _made(self, exchange: int) -> tuple[Weights, Links]:
        found, balance = self._function.graph(exchange)
        if exchange % REPEATED_EVERY == 0:
            self._function.check_repeats(exchange, found)
        if balance in self._refusals and (refusal := self._refusals.get(refined(as_matrix(found), balance))):
            raise InputError(f"{self._function.about(exchange)}: {refusal}")
        links = self._own_part(found) if self._take_largest else self._whole(found)
        surplus = found.sums[0, self._nodes] - 1 if balance == "column-stochastic" else None
        return found, links._replace(of_exchange=self.links, surplus=surplus)

    def _whole(self, found: Weights) -> Links:
        none, ends = np.zeros(0, dtype=np.int64), None
        if self._needs_ends:
            ends = EdgeEnds(found.senders.astype(np.int64), edge_owners(found.starts), none, none, none)
        return Links(*found[:3], [], [], [], [], none.astype(np.int32), len(found.senders), ends)

    def _own_part(self, found: Weights) -> Links:
        """Rows go from rank to rank in the order of their senders.

        The sources and the destinations are the same ranks, some of them with no row.
        """
        owners, nodes, count = self._owners, self._nodes, len(self._owners)
        senders, receivers = found.senders.astype(np.int64), edge_owners(found.starts)
        sent_by, heard_by = owners.take(senders), owners.take(receivers)
        heard = np.flatnonzero(heard_by == self._rank)
        leaves = np.flatnonzero((sent_by == self._rank) & (heard_by != self._rank))
        far = heard[sent_by[heard] != self._rank]
        arriving = np.unique(sent_by[far] * count + senders[far])
        leaving, outbox_rows = np.unique(heard_by[leaves] * count + senders[leaves], return_inverse=True)
        slots = np.empty(count, dtype=np.int32)
        slots[np.append(nodes, arriving % count)] = np.arange(len(nodes) + len(arriving))
        peers = np.union1d(arriving // count, leaving // count)
        received, sent = (np.diff(rows.searchsorted((peers + 1) * count), prepend=0) for rows in (arriving, leaving))
        ends = EdgeEnds(senders[heard], receivers[heard], senders[leaves], receivers[leaves], outbox_rows)
        return Links(
            np.append(0, np.diff(found.starts)[nodes].cumsum()),
            slots.take(ends.senders),
            found.weights[heard],
            peers.tolist(),
            received.tolist(),
            peers.tolist(),
            sent.tolist(),
            slots.take(leaving % count),
            len(heard),
            ends,
        )
