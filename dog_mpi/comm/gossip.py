"""The handle through which an algorithm talks to its neighbours."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.codecs import Codec
from dog_mpi.comm.exchange import Exchange, Neighbourhood
from dog_mpi.kernels import Mixer
from dog_mpi.network.links import Links


class Gossip:
    """`send` values, do other work while they travel, then `mix`. Arrays have one row for each hosted node.

    This base class has no neighbours: W is the identity.
    """

    talks = False  # Whether anything travels in this round.
    is_persistent = False

    def send(self, values: Array) -> Array:
        """Start the exchange. Returns the values as neighbours will decode them. Leave them unchanged until `mix`."""
        self._values = values
        return values

    def mix(self, out: Array, gradient: Array | None = None, step: float = 0.0) -> None:
        """Set `out` to W @ values - step * gradient. It may be the array that was sent."""
        out[:] = self._values if gradient is None else self._values - step * gradient

    def mean(self, values: Array) -> Array:
        """The mean of all nodes' rows, for algorithms that talk to everyone."""
        raise TypeError("only an algorithm with talks_to = 'everyone' can take a mean over all nodes")

    def seek(self, rounds_done: int) -> None:
        """Go on from a checkpoint."""

    def close(self) -> None:
        pass


class GraphGossip(Gossip):
    """Over one graph. Without a neighbourhood, all neighbours are on this rank."""

    talks = True

    def __init__(self, links: Links, width: int) -> None:
        hosted = len(links.starts) - 1
        self._table = np.zeros((hosted + sum(links.received_counts), width))
        self.own, self._received = self._table[:hosted], self._table[hosted:]
        self._exchange: Exchange | None = None

    def _connect(self, neighbourhood: Neighbourhood | None, outbox: Array, inbox: Array) -> None:
        if neighbourhood:
            self._exchange = Exchange(neighbourhood, outbox, inbox)
            self.is_persistent = self._exchange.is_persistent

    def close(self) -> None:
        if self._exchange:
            self._exchange.close()


class ExactGossip(GraphGossip):
    """A rank's only row goes out from `own`, and is not even copied if it lives there."""

    def __init__(self, links: Links, width: int, neighbourhood: Neighbourhood | None) -> None:
        super().__init__(links, width)
        is_lone = len(self.own) == 1
        sent = links.sent[:0] if is_lone else links.sent
        outbox = np.zeros((len(sent), width))
        self._connect(neighbourhood, self.own if is_lone else outbox, self._received)
        mixer = Mixer(self._table, links.starts, links.slots, links.weights, outbox, sent)
        if exchange := self._exchange:
            mixer.connect(exchange.stopwatch, exchange.start, exchange.wait)
        # The kernel's own methods: two more Python calls would add a tenth to a short round.
        self.send, self.mix = mixer.send, mixer.mix  # type: ignore[method-assign]


class CodedGossip(GraphGossip):
    """Encoded values, also between nodes on one rank.

    With q the decoded values, `mix` gives values + (W - I) q: rounding then changes neither the nodes' mean nor a
    node's own precision.
    """

    def __init__(self, links: Links, width: int, neighbourhood: Neighbourhood | None, codec: Codec) -> None:
        super().__init__(links, width)
        self._codec, self._round = codec, 0
        self._sent = np.zeros(1, dtype=np.int32) if len(self.own) == 1 else links.sent
        self._outbox = np.zeros((len(self._sent), codec.row_bytes), dtype=np.uint8)
        self._inbox = np.zeros((len(self._received), codec.row_bytes), dtype=np.uint8)
        self._connect(neighbourhood, self._outbox, self._inbox)
        self._mixer = Mixer(self._table, links.starts, links.slots, links.weights, self.own[:0], self._sent[:0])

    def send(self, values: Array) -> Array:
        encoded = self._codec.encode(values, self._round)
        if exchange := self._exchange:
            self._outbox[:] = encoded[self._sent]
            exchange.stopwatch.wait_for(exchange.start)
        self.own[:] = self._codec.decode(encoded)
        self._rounding = values - self.own
        return self.own

    def mix(self, out: Array, gradient: Array | None = None, step: float = 0.0) -> None:
        if exchange := self._exchange:
            exchange.stopwatch.wait_for(exchange.wait)
            self._received[:] = self._codec.decode(self._inbox)
        self._mixer.mix(out, gradient, step)
        out += self._rounding
        self._round += 1

    def seek(self, rounds_done: int) -> None:
        self._round = rounds_done


class ScheduledGossip(Gossip):
    """Talks in every k-th round, over graphs that take turns."""

    def __init__(self, turns: list[Gossip], silence: Gossip, every: int) -> None:
        self._turns, self._silence, self._every = turns, silence, every
        self.is_persistent = turns[0].is_persistent
        self.seek(0)

    def seek(self, rounds_done: int) -> None:
        self._rounds_done = rounds_done
        exchanges, remainder = divmod(rounds_done + 1, self._every)
        self.talks = remainder == 0
        self._current = self._turns[(exchanges - 1) % len(self._turns)] if self.talks else self._silence
        self._current.seek(rounds_done)

    def send(self, values: Array) -> Array:
        return self._current.send(values)

    def mix(self, out: Array, gradient: Array | None = None, step: float = 0.0) -> None:
        self._current.mix(out, gradient, step)
        self.seek(self._rounds_done + 1)

    def close(self) -> None:
        for turn in self._turns:
            turn.close()
