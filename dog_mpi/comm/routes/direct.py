"""The fast route, for exchanges in which every node sends and everything arrives at once."""

from collections.abc import Iterator

from dog_mpi.comm.exchange import Exchange, Neighbourhood
from dog_mpi.comm.ledger import Sent
from dog_mpi.comm.routes.base import Routes
from dog_mpi.comm.trace import Trace, TracedRoute
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import Meter, Mixer
from dog_mpi.kernels.definitions.codecs import Codec


class DirectRoutes(Routes):
    """A compiled mixer for each graph does all the work."""

    def __init__(self, graphs: list[Links], width: int, meter: Meter, codec: Codec | None) -> None:
        self._graphs, self._mixers = graphs, [Mixer(links, width, meter, codec) for links in graphs]
        self._exchanges: list[Exchange] = []
        self.in_turn = list(self._mixers)

    def connect(self, neighbourhoods: list[Neighbourhood]) -> None:
        for mixer, neighbourhood in zip(self._mixers, neighbourhoods, strict=True):
            self._exchanges.append(exchange := Exchange(neighbourhood, mixer.outbox, mixer.inbox))
            mixer.connect(exchange.transfer)
            self.is_persistent = exchange.is_persistent

    def record_in(self, trace: Trace, channel: int) -> None:
        self.in_turn = [TracedRoute(mixer, trace, channel, mixer.encoded.shape[1]) for mixer in self._mixers]

    def sent(self) -> Iterator[Sent]:
        for links, mixer in zip(self._graphs, self._mixers, strict=True):
            for rank, rows in zip(links.destinations, links.sent_counts, strict=True):
                yield Sent("models", rank, mixer.exchanges * rows * mixer.outbox.shape[1], mixer.exchanges)

    def close(self) -> None:
        for exchange in self._exchanges:
            exchange.close()
