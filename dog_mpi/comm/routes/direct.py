"""The fast route, for exchanges in which every node sends and everything arrives at once."""

from collections.abc import Iterator

from dog_mpi.arrays import Array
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
        self.in_turn, self._codec = list(self._mixers), codec
        # For each graph: the exchanges before the first round, and those that were made again after a checkpoint.
        self._early, self._repeated = [0] * len(graphs), [0] * len(graphs)

    def connect(self, neighbourhoods: list[Neighbourhood]) -> None:
        for mixer, neighbourhood in zip(self._mixers, neighbourhoods, strict=True):
            self._exchanges.append(exchange := Exchange(neighbourhood, mixer.outbox, mixer.inbox))
            mixer.connect(exchange.start, exchange.test)
            self.is_persistent = exchange.is_persistent

    def record_in(self, trace: Trace, channel: int) -> None:
        self.in_turn = [TracedRoute(mixer, trace, channel, mixer.encoded.shape[1]) for mixer in self._mixers]

    def end_setup(self) -> None:
        self._early = [mixer.exchanges for mixer in self._mixers]

    def sent(self) -> Iterator[Sent]:
        for links, mixer, early, repeated in zip(self._graphs, self._mixers, self._early, self._repeated, strict=True):
            for rank, rows in zip(links.destinations, links.sent_counts, strict=True):
                size, in_rounds = rows * mixer.outbox.shape[1], mixer.exchanges - early
                yield Sent("models", rank, in_rounds * size, in_rounds)
                yield Sent("setup", rank, (early + repeated) * size, early + repeated)

    def wait(self) -> None:
        """Until no exchange is under way, so that the buffers may be written."""
        for exchange in self._exchanges:
            exchange.wait()

    def last_sent(self, graph: int) -> dict[str, Array]:
        """What the hosted nodes last sent over this graph."""
        mixer = self._mixers[graph]
        return {"encoded": mixer.encoded} | ({"rounding": mixer.rounding} if self._codec else {})

    def send_again(self, graph: int, rows: dict[str, Array]) -> None:
        """What `last_sent` gave, to whichever ranks now need it. All ranks call it together."""
        mixer = self._mixers[graph]
        self.wait()
        for name, array in self.last_sent(graph).items():
            array[:] = rows[name]
        if self._codec:
            self._codec.decode(mixer.encoded, mixer.own)
        if len(mixer.own) > 1:
            mixer.outbox[:] = mixer.encoded[self._graphs[graph].sent]
        if self._exchanges:
            self._exchanges[graph].start()
            self.wait()
        self._repeated[graph] += 1

    def close(self) -> None:
        for exchange in self._exchanges:
            exchange.close()
