"""The handle through which an algorithm talks."""

from typing import TYPE_CHECKING

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.codecs import CodecChoice
from dog_mpi.kernels import Channel

if TYPE_CHECKING:
    from dog_mpi.comm.channels import Channels
    from dog_mpi.comm.routes.edges import EdgeRoutes


class EdgeChannel:
    """`send` a row over each edge, do other work while they travel, then `receive`. Arrays have a row for each edge."""

    def __init__(self, channel: Channel, routes: "EdgeRoutes", row_bytes: int) -> None:
        self._channel, self._routes = channel, routes
        self.width, self.row_bytes = channel.width, row_bytes

    @property
    def talks(self) -> bool:
        """Whether anything travels in this round."""
        return self._channel.talks

    def send(self, rows: Array) -> Array:
        """Start an exchange. Returns the rows as the neighbours will decode them, which last until the next send."""
        return self._channel.send(rows)

    def receive(self, out: Array) -> Array:
        """Set `out` to the rows that the neighbours sent, and return each edge's weight in W.

        An edge over which nothing arrived gets the row that `send` returned for it, and the weight 0.
        """
        self._channel.mix(out)
        return self._routes.links.weights if self._channel.talks else np.zeros(len(out))


class Gossip:
    """`send`, `mix`, `adopt` and `talks` are those of the first channel, which is open from the start."""

    def __init__(self, channels: "Channels", width: int) -> None:
        self._channels, self._first = channels, channels.open(width)
        # The channel's own methods: two more Python calls would add a tenth to a short round.
        self.send, self.mix, self.adopt = self._first.send, self._first.mix, self._first.adopt

    @property
    def talks(self) -> bool:
        """Whether anything travels in this round."""
        return self._first.talks or self._channels.takes_only_means

    def open(
        self, width: int, *, partial: bool = False, codec: CodecChoice = None, start: Array | None = None
    ) -> Channel:
        """A further channel, for rows of `width` numbers. Open it in the algorithm's `__init__`.

        A `partial` channel can send for only some nodes. Until a node first sends on it, its neighbours take its row
        to be `start`, or else 0. `codec`, a name or a `Codec` class, replaces gossip.codec on this channel.
        """
        return self._channels.open(width, partial, codec, start)

    def open_edges(self, width: int, *, codec: CodecChoice = None) -> EdgeChannel:
        """A further channel, on which each of `context.edges` carries a row of its own. Open it in `__init__`."""
        return EdgeChannel(*self._channels.open_edges(width, codec))

    def mean(self, values: Array, out: Array | None = None) -> Array:
        """The mean of all nodes' rows, for algorithms that talk to everyone, or to both. `out` may take it."""
        return self._channels.mean(values, None, out)
