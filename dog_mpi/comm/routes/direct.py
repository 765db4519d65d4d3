"""The ways in which a channel's values reach the neighbours."""

from collections.abc import Iterator

from dog_mpi.arrays import Array
from dog_mpi.comm.exchange import Exchange, Neighbourhood
from dog_mpi.comm.ledger import Sent
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import Meter, Mixer
from dog_mpi.kernels.definitions.channel import Route
from dog_mpi.kernels.definitions.codecs import Codec


class Routes:
    """Those of one channel. This base class has none: W is the identity."""

    is_persistent = False
    lost_messages = 0

    def __init__(self) -> None:
        self.in_turn: list[Route] = []

    def connect(self, neighbourhoods: list[Neighbourhood]) -> None:
        """One for each graph. It is not called where all nodes are on one rank."""

    def sent(self) -> Iterator[Sent]:
        """What this rank has handed to MPI."""
        return iter(())

    def save(self) -> dict[str, Array]:
        """What the routes hold between rounds, with one row for each hosted node."""
        return {}

    def restore(self, saved: dict[str, Array]) -> None:
        """All ranks call it together."""

    def close(self) -> None:
        pass


class DirectRoutes(Routes):
    """Every node sends, and everything arrives at once: a compiled mixer for each graph does all the work."""

    def __init__(self, graphs: list[Links], width: int, meter: Meter, codec: Codec | None) -> None:
        self._graphs, self._mixers = graphs, [Mixer(links, width, meter, codec) for links in graphs]
        self._exchanges: list[Exchange] = []
        self.in_turn = list(self._mixers)

    def connect(self, neighbourhoods: list[Neighbourhood]) -> None:
        for mixer, neighbourhood in zip(self._mixers, neighbourhoods, strict=True):
            self._exchanges.append(exchange := Exchange(neighbourhood, mixer.outbox, mixer.inbox))
            mixer.connect(exchange.start, exchange.test)
            self.is_persistent = exchange.is_persistent

    def sent(self) -> Iterator[Sent]:
        for links, mixer in zip(self._graphs, self._mixers, strict=True):
            for rank, rows in zip(links.destinations, links.sent_counts, strict=True):
                yield Sent("models", rank, mixer.exchanges * rows * mixer.outbox.shape[1], mixer.exchanges)

    def close(self) -> None:
        for exchange in self._exchanges:
            exchange.close()
