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


class NeighbourGossip(Gossip):
    """Exact values over one graph. Without a neighbourhood, all neighbours are on this rank."""

    talks = True

    def __init__(self, links: Links, width: int, neighbourhood: Neighbourhood | None) -> None:
        hosted = len(links.starts) - 1
        table = np.zeros((hosted + sum(links.received_counts), width))
        self._own, self._received = table[:hosted], table[hosted:]
        self._sent = links.sent if hosted > 1 else links.sent[:0]  # A single row goes out from where it is.
        self._exchange: Exchange | None = None
        outbox = self._connect(neighbourhood)
        mixer = Mixer(table, links.starts, links.slots, links.weights, outbox, self._sent[: len(outbox)])
        self.is_persistent = self._exchange is not None and self._exchange.is_persistent
        self._publish, self._mix = mixer.publish, mixer.mix
        self._start, self._wait = (self._exchange.start, self._exchange.wait) if self._exchange else (_nothing,) * 2

    def _connect(self, neighbourhood: Neighbourhood | None) -> Array:
        """Set up the exchange. Returns the outbox for the mixer to fill."""
        outbox = np.zeros((len(self._sent), self._own.shape[1]))
        if neighbourhood:
            self._exchange = Exchange(neighbourhood, self._own if len(self._own) == 1 else outbox, self._received)
        return outbox

    def send(self, values: Array) -> Array:
        self._publish(values)
        self._start()
        return values

    def mix(self, out: Array, gradient: Array | None = None, step: float = 0.0) -> None:
        self._wait()
        self._mix(out, gradient, step)

    def close(self) -> None:
        if self._exchange:
            self._exchange.close()


class SingleNodeGossip(NeighbourGossip):
    """For a rank's only node, when nothing but `model` is ever sent: it lives in the table and goes out uncopied."""

    @property
    def model(self) -> Array:
        return self._own

    def send(self, values: Array) -> Array:
        self._start()
        return values


class CodedGossip(NeighbourGossip):
    """Encoded values, also between nodes on one rank.

    With q the decoded values, `mix` gives values + (W - I) q: rounding then changes neither the nodes' mean nor a
    node's own precision.
    """

    def __init__(self, links: Links, width: int, neighbourhood: Neighbourhood | None, codec: Codec) -> None:
        self._codec = codec
        self.round = 0
        super().__init__(links, width, neighbourhood)

    def _connect(self, neighbourhood: Neighbourhood | None) -> Array:
        if len(self._own) == 1:
            self._sent = np.zeros(1, dtype=np.int32)
        self._outbox = np.zeros((len(self._sent), self._codec.row_bytes), dtype=np.uint8)
        self._inbox = np.zeros((len(self._received), self._codec.row_bytes), dtype=np.uint8)
        if neighbourhood:
            self._exchange = Exchange(neighbourhood, self._outbox, self._inbox)
        return self._own[:0]

    def send(self, values: Array) -> Array:
        encoded = self._codec.encode(values, self.round)
        self._outbox[:] = encoded[self._sent]
        self._start()
        self._own[:] = self._codec.decode(encoded)
        self._rounding = values - self._own
        return self._own

    def mix(self, out: Array, gradient: Array | None = None, step: float = 0.0) -> None:
        self._wait()
        self._received[:] = self._codec.decode(self._inbox)
        self._mix(out, gradient, step)
        out += self._rounding
        self.round += 1

    def seek(self, rounds_done: int) -> None:
        self.round = rounds_done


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


def _nothing() -> None:
    pass
